//! Starts an agent Pod and follows it to its result.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use super::{Action, Check, Problem, Stage, Step, build::Situation, causes::why_waiting, change, missing};
use crate::{
    agent::FAILED,
    controllers::shoot::{
        blueprint::{AGENT_IMAGE, Blueprint, Home},
        manifests::{Addresses, Agent, Slot, TASK},
        members::Members,
        object::{Inventory, Kind, Manifest, annotation, is_deleting, items},
    },
};

/// The retry backoff. A failed Pod is kept, with its error, for four times as long as it ran, within these limits.
const SHORTEST_PAUSE: Duration = Duration::from_secs(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(5 * 60);
const LONGEST_START: Duration = Duration::from_secs(10 * 60);
/// The time limit of a task. Its signed URLs are valid for twice as long.
const LONGEST_RUN: Duration = Duration::from_secs(60 * 60);

/// The task in a slot.
pub(crate) struct Run<'a> {
    pub(crate) name: &'a str,
    pub(crate) began: Timestamp,
    pub(crate) state: RunState,
}

#[derive(Debug, PartialEq)]
pub(crate) enum RunState {
    /// Pending or running, with the reason if the Pod cannot start.
    Active(Option<String>),
    Succeeded,
    Failed {
        why: String,
        may_retry: bool,
    },
}

impl<'a> Run<'a> {
    pub(crate) fn of(slot: Slot, home: &Home, seed: &'a Inventory, now: Timestamp) -> Option<Self> {
        let pod = seed.get(&slot.id(Kind::Pod, home))?;
        let began = time(&pod["metadata"]["creationTimestamp"]).unwrap_or(now);
        let status = &pod["status"];
        let mut containers = items(&status["initContainerStatuses"]).iter().chain(items(&status["containerStatuses"]));
        let obstacle = why_waiting(pod);
        let state = match status["phase"].as_str() {
            _ if is_deleting(pod) => RunState::Active(None),
            Some("Succeeded") => RunState::Succeeded,
            Some("Failed") => {
                let end = containers
                    .find_map(|it| Some(&it["state"]["terminated"]).filter(|end| end["exitCode"].as_i64() > Some(0)));
                let ended = end.and_then(|end| time(&end["finishedAt"])).unwrap_or(began);
                let pause = (ended.duration_since(began).unsigned_abs() * 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
                RunState::Failed { why: last_words(end, status), may_retry: now >= ended + pause }
            }
            _ if now > began + if obstacle.is_some() { LONGEST_START } else { LONGEST_RUN } => {
                RunState::Failed { why: obstacle.unwrap_or_else(|| "it took too long".into()), may_retry: true }
            }
            _ => RunState::Active(obstacle),
        };
        Some(Self { name: annotation(pod, TASK).unwrap_or_default(), began, state })
    }

    pub(crate) fn is_active(&self) -> bool {
        matches!(self.state, RunState::Active(_))
    }
}

/// Removes a task's Pod, and its Secret with the keys.
pub(crate) fn clear(slot: Slot, home: &Home, seed: &Inventory) -> Vec<Action> {
    let objects = [Kind::Secret, Kind::Pod].map(|kind| slot.id(kind, home));
    objects.into_iter().filter(|id| seed.get(id).is_some_and(|live| !is_deleting(live))).map(Action::Delete).collect()
}

pub(crate) fn start(seed: &Inventory, objects: Vec<Manifest>) -> Vec<Action> {
    missing(seed, objects).collect()
}

pub(crate) fn agent<'a>(
    slot: Slot,
    blueprint: &'a Blueprint,
    addresses: &'a Addresses,
    members: &'a Members,
) -> Result<Agent<'a>, Problem> {
    let lacking =
        || format!("This operation runs Troupe's own image on the Seed, but the manager has no --{AGENT_IMAGE}");
    let image = blueprint.agent_image.as_deref().ok_or_else(|| Problem::new("NoAgentImage", lacking()))?;
    Ok(Agent { blueprint, addresses, members, image, slot })
}

impl Situation<'_> {
    /// Runs the named task, and passes once it has succeeded. Its Pod stays as the proof until the next task replaces
    /// it.
    pub(super) fn task(
        self,
        stage: Stage,
        (name, failure): (&str, &'static str),
        addresses: &Addresses,
        objects: impl FnOnce(Agent) -> Vec<Manifest>,
    ) -> Check {
        let Self { blueprint, seed, record, now, .. } = self;
        let agent = agent(Slot::Step, blueprint, addresses, &record.members).map_err(Step::Blocked)?;
        match Run::of(Slot::Step, &blueprint.home, seed, now) {
            None => change(stage.clone(), start(seed, objects(agent)))?,
            Some(Run { name: running, state, .. }) if running == name => match state {
                RunState::Succeeded => return Ok(()),
                RunState::Active(obstacle) => {
                    let subject = obstacle.map_or(stage.subject.clone(), |why| format!("{} ({why})", stage.subject));
                    return Err(Step::Wait(Stage { subject, ..stage }));
                }
                RunState::Failed { why, may_retry: false } => {
                    return Err(Step::Blocked(Problem::new(
                        failure,
                        format!("While waiting for {}: {why}", stage.subject),
                    )));
                }
                RunState::Failed { .. } => change(stage.clone(), clear(Slot::Step, &blueprint.home, seed))?,
            },
            Some(_) => change(stage.clone(), clear(Slot::Step, &blueprint.home, seed))?,
        }
        Err(Step::Wait(stage))
    }

    /// Waits for a running backup or defragmentation. A member that is being defragmented does not serve, and stopping
    /// a member would abort a backup.
    pub(super) fn await_chore(self, progress: i32) -> Check {
        match Run::of(Slot::Chore, &self.blueprint.home, self.seed, self.now).map(|run| run.state) {
            Some(RunState::Active(None)) => Err(Step::Wait(Stage::new(progress, "a backup or defragmentation to end"))),
            _ => Ok(()),
        }
    }

    /// Passes once the newest backup is one that was taken for this reason.
    pub(super) fn backup(self, progress: i32, reason: String) -> Check {
        if self.last_backup == Some(&reason) {
            Ok(())
        } else {
            Err(Step::Backup(Stage::new(progress, "a backup"), reason))
        }
    }
}

fn time(text: &Value) -> Option<Timestamp> {
    text.as_str()?.parse().ok()
}

/// Why a task failed. Of the Pod's log, only the final error line of the agent or of etcd's tool is used.
fn last_words(end: Option<&Value>, status: &Value) -> String {
    let Some(end) = end else {
        return format!("its Pod was stopped ({})", status["reason"].as_str().unwrap_or("no reason is given"));
    };
    let mut lines = end["message"].as_str().unwrap_or_default().lines().rev();
    let words = lines.find_map(|line| line.strip_prefix(FAILED).or(line.strip_prefix("Error: ")));
    words.map_or_else(|| format!("its Pod exited with status {} ({})", end["exitCode"], end["reason"]), String::from)
}
