//! Turns the outcome of a reconcile into a Shoot's status.

use std::time::Duration;

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use serde_json::{Value, json};

use super::{
    credentials::whole_seconds,
    plan::{Problem, Stage},
};
use crate::api::{
    Condition, ExtendedShoot, LastError, LastOperation, OperationState, OperationType, ShootStatus, TurnState,
    extended::ShootStatusExtensions,
};
use crate::updates::UP_TO_DATE;

const API_SERVER_AVAILABLE: &str = "APIServerAvailable";
const CONTROL_PLANE_HEALTHY: &str = "ControlPlaneHealthy";
const HIBERNATION_POSSIBLE: &str = "HibernationPossible";
pub(super) const BACKUP_READY: &str = "BackupReady";
pub(super) const ETCD_MAINTAINED: &str = "EtcdMaintained";
/// The length limit of a status message, which may quote a tenant's webhook and so be arbitrarily long.
pub(super) const LONGEST_MESSAGE: usize = 4000;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Outcome {
    /// All is as the spec says, and the API server has just answered.
    Running,
    Asleep,
    /// An operation is under way.
    Working(Stage),
    /// An operation may not begin yet.
    Pending(Problem),
    Failed(Problem),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Health {
    Unchecked,
    /// The Seed could not be read. The outcome has the reason.
    Unknown,
    /// What is wrong with the API server, and with the workloads.
    Checked {
        api_server: Option<String>,
        workloads: Option<String>,
    },
}

/// An informational condition. It is present only while it applies and could be checked, and does not affect `Ready`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Insight {
    Access,
    Nodes,
    AddOns,
    Rotation,
}

impl Insight {
    /// Each insight, with its condition type and its reason when True.
    const ALL: [(Self, &str, &str); 4] = [
        (Self::Access, "AccessGranted", "RolesBound"),
        (Self::Nodes, "EveryNodeReady", "NodesReady"),
        (Self::AddOns, "SystemComponentsHealthy", "AddOnsReady"),
        (Self::Rotation, "EveryNodeRotated", "NodesRotated"),
    ];
}

/// Whether a Shoot should sleep, and whether its programs have all stopped.
#[derive(Clone, Copy)]
pub(super) struct Rest {
    pub(super) is_wanted: bool,
    pub(super) is_reached: bool,
}

/// The status that a reconcile is building.
pub(super) struct Report<'a> {
    shoot: &'a ExtendedShoot,
    pub(super) status: ShootStatus,
    pub(super) extended: ShootStatusExtensions,
    pub(super) health: Health,
    /// What keeps the control plane from working though its programs run.
    pub(super) obstacle: Option<Problem>,
    pub(super) insights: Vec<(Insight, Option<Problem>)>,
    pub(super) is_upgrade: bool,
    /// Known once the Seed has been read.
    pub(super) rest: Option<Rest>,
    pub(super) now: Timestamp,
}

impl<'a> Report<'a> {
    pub(super) fn new(shoot: &'a ExtendedShoot, now: Timestamp) -> Self {
        Self {
            shoot,
            status: shoot.status.clone().unwrap_or_default(),
            extended: shoot.status_extensions.clone(),
            health: Health::Unchecked,
            obstacle: None,
            insights: Vec::new(),
            is_upgrade: false,
            rest: None,
            now,
        }
    }

    /// The whole status to write, or `None` if it has not changed.
    pub(super) fn to_write(&self) -> Option<Value> {
        if self.shoot.status.as_ref() == Some(&self.status) && self.shoot.status_extensions == self.extended {
            return None;
        }
        let mut status = json!(self.status);
        json_patch::merge(&mut status, &without_blanks(json!(self.extended)));
        Some(status)
    }

    /// Whether the last check found all of the present spec in place.
    pub(super) fn was_running(&self) -> bool {
        let is_ready = |it: &Condition| it.type_ == Condition::READY && it.status == "True";
        let is_running = |it: &ShootStatus| {
            it.observed_generation == self.shoot.metadata.generation && it.conditions.iter().any(is_ready)
        };
        self.shoot.status.as_ref().is_some_and(is_running)
    }

    pub(super) fn holds_turn(&self) -> bool {
        self.status.turn.as_ref().is_some_and(|turn| turn.state == TurnState::Held)
    }

    /// The error of the last turn, if it is too soon to retry. The backoff grows with the error's age. The work queue's
    /// backoff does not help here: taking a turn is a successful reconcile, which resets it.
    pub(super) fn cooling_off(&self) -> Option<Problem> {
        let turn = self.status.turn.as_ref().filter(|turn| turn.state == TurnState::Failed)?;
        let error = self.status.last_errors.first().filter(|error| error.codes == [super::WRITE_FAILED])?;
        let pause =
            (self.age(error.last_update_time.as_ref()) / 2).clamp(Duration::from_secs(2), Duration::from_secs(60));
        let is_same_spec = self.status.observed_generation == self.shoot.metadata.generation;
        (is_same_spec && self.now < turn.since.0 + pause).then(|| Problem::new(super::WRITE_FAILED, &error.description))
    }

    /// The delay until the next reconcile: short after something has happened, and longer as time passes.
    pub(super) fn pause(&self, outcome: &Outcome, longest: Duration) -> Duration {
        let age = self.age(self.status.last_operation.as_ref().and_then(|it| it.last_update_time.as_ref()));
        let pause = match outcome {
            // For most waits, a watch triggers the reconcile sooner.
            Outcome::Working(_) => (age / 4).clamp(Duration::from_secs(1), Duration::from_secs(5)),
            Outcome::Failed(_) => (age / 4).max(Duration::from_secs(1)),
            Outcome::Running | Outcome::Asleep | Outcome::Pending(_) => longest,
        };
        pause.min(longest)
    }

    /// Says that the Shoot would be asleep if it did not serve as this Seed.
    pub(super) fn keep_awake_for(&mut self, seed: Option<&str>) {
        match seed {
            Some(seed) => {
                let message = format!("The Shoot serves as the Seed {seed}, so it stays awake");
                self.condition(HIBERNATION_POSSIBLE, "False", "ServesAsSeed", &message);
            }
            None => self.status.conditions.retain(|condition| condition.type_ != HIBERNATION_POSSIBLE),
        }
    }

    /// Applies the outcome to the status. A repeated outcome gives the same status, so nothing is written.
    pub(super) fn conclude(&mut self, outcome: &Outcome) {
        let progress = self.status.last_operation.as_ref().map_or(0, |operation| operation.progress);
        let (state, progress, reason, message) = match outcome {
            Outcome::Running => (OperationState::Succeeded, 100, "Running", "The control plane is running".into()),
            Outcome::Asleep => (OperationState::Succeeded, 100, "Hibernated", "The control plane is hibernated".into()),
            Outcome::Working(stage) => (
                OperationState::Processing,
                stage.progress,
                "Progressing",
                format!("Waiting for {}", clip(&stage.subject)),
            ),
            Outcome::Pending(why) => (OperationState::Pending, 0, why.reason, clip(&why.message)),
            Outcome::Failed(why) => (OperationState::Error, progress, why.reason, clip(&why.message)),
        };
        self.operation(state, progress, &message);
        match outcome {
            Outcome::Running | Outcome::Asleep => {
                self.status.hibernated = *outcome == Outcome::Asleep;
                self.status.last_errors.clear();
                self.status.end_turn(TurnState::Succeeded);
            }
            Outcome::Failed(_) => {
                // A Shoot with lost data can still hibernate, and a manual restore waits for `hibernated`.
                if let Some(rest) = self.rest.filter(|rest| rest.is_wanted == rest.is_reached) {
                    self.status.hibernated = rest.is_reached;
                }
                self.error(reason, &message);
            }
            Outcome::Working(_) | Outcome::Pending(_) => {}
        }
        if self.health != Health::Unchecked {
            self.share_insights();
        }
        match (self.health.clone(), outcome) {
            (Health::Unknown, _) => {
                for type_ in [Condition::READY, API_SERVER_AVAILABLE, CONTROL_PLANE_HEALTHY] {
                    self.condition(type_, "Unknown", reason, &message);
                }
                return;
            }
            (_, Outcome::Asleep) => {
                self.condition(API_SERVER_AVAILABLE, "False", reason, &message);
                self.condition(CONTROL_PLANE_HEALTHY, "False", reason, &message);
            }
            (Health::Checked { api_server, workloads }, _) => {
                self.check(API_SERVER_AVAILABLE, api_server, ["Answering", "NotAnswering"]);
                let (trouble, reason) = match self.obstacle.clone() {
                    Some(Problem { reason, message }) => (Some(message), reason),
                    None => (workloads, "WorkloadsNotReady"),
                };
                self.check(CONTROL_PLANE_HEALTHY, trouble, ["WorkloadsReady", reason]);
            }
            (Health::Unchecked, _) => {}
        }
        self.condition(Condition::READY, if *outcome == Outcome::Running { "True" } else { "False" }, reason, &message);
    }

    fn operation(&mut self, state: OperationState, progress: i32, description: &str) {
        let last = self.status.last_operation.take();
        let is_same_spec = self.status.observed_generation == self.shoot.metadata.generation;
        let type_ = match &last {
            _ if self.shoot.metadata.deletion_timestamp.is_some() => OperationType::Delete,
            None => OperationType::Create,
            Some(last) if last.state != OperationState::Succeeded || (state == last.state && is_same_spec) => {
                last.type_
            }
            Some(_) => OperationType::Reconcile,
        };
        let last_update_time = last.as_ref().and_then(|last| last.last_update_time.clone());
        let mut operation = LastOperation { type_, state, progress, description: description.into(), last_update_time };
        if last.as_ref() != Some(&operation) {
            operation.last_update_time = Some(self.time());
        }
        self.status.last_operation = Some(operation);
        self.status.observed_generation = self.shoot.metadata.generation;
    }

    fn error(&mut self, reason: &str, message: &str) {
        let same = self.status.last_errors.iter().find(|error| error.codes == [reason]);
        let since = same.and_then(|error| error.last_update_time.clone()).unwrap_or(self.time());
        let error = LastError {
            description: message.into(),
            task_id: None,
            codes: vec![reason.into()],
            last_update_time: Some(since),
        };
        self.status.last_errors = vec![error];
        if self.holds_turn() {
            self.status.end_turn(TurnState::Failed);
        }
    }

    fn share_insights(&mut self) {
        for (insight, type_, good) in Insight::ALL {
            match self.insights.iter().find(|(checked, _)| *checked == insight).map(|(_, problem)| problem.clone()) {
                Some(Some(problem)) => self.condition(type_, "False", problem.reason, &clip(&problem.message)),
                Some(None) => self.condition(type_, "True", good, ""),
                None => self.status.conditions.retain(|condition| condition.type_ != type_),
            }
        }
    }

    fn check(&mut self, type_: &str, trouble: Option<String>, [good, bad]: [&str; 2]) {
        match trouble {
            None => self.condition(type_, "True", good, ""),
            Some(trouble) => self.condition(type_, "False", bad, &clip(&trouble)),
        }
    }

    /// Sets a condition to False while there is a problem. Otherwise removes it, unless `keeps` is set.
    pub(super) fn warn_of(&mut self, type_: &str, problem: Option<Problem>, keeps: bool) {
        match problem {
            Some(problem) => self.condition(type_, "False", problem.reason, &clip(&problem.message)),
            None => self.status.conditions.retain(|condition| keeps || condition.type_ != type_),
        }
    }

    pub(super) fn has_reason(&self, type_: &str, reason: &str) -> bool {
        self.status.conditions.iter().any(|condition| condition.type_ == type_ && condition.reason == reason)
    }

    pub(super) fn condition(&mut self, type_: &str, status: &str, reason: &str, message: &str) {
        let now = self.time();
        let conditions = &mut self.status.conditions;
        let same = conditions.iter().find(|old| old.type_ == type_ && old.status == status);
        let last_transition_time = same.map_or(Some(now), |old| old.last_transition_time.clone());
        conditions.retain(|old| old.type_ != type_);
        conditions.push(Condition {
            type_: type_.into(),
            status: status.into(),
            reason: reason.into(),
            message: message.into(),
            last_transition_time,
        });
        conditions.sort_by(|a, b| a.type_.cmp(&b.type_));
    }

    pub(super) fn time(&self) -> Time {
        Time(whole_seconds(self.now))
    }

    fn age(&self, time: Option<&Time>) -> Duration {
        time.and_then(|time| self.now.duration_since(time.0).try_into().ok()).unwrap_or_default()
    }
}

/// Removes nulls and empty objects, so that the status has no field for a feature that the Shoot does not use.
fn without_blanks(value: Value) -> Value {
    let Value::Object(fields) = value else { return value };
    let fields = fields.into_iter().map(|(name, field)| (name, without_blanks(field)));
    fields.filter(|(_, field)| !field.is_null() && *field != json!({})).collect()
}

fn clip(text: &str) -> String {
    text.chars().take(LONGEST_MESSAGE).map(|c| if c.is_control() { ' ' } else { c }).collect()
}

/// The conditions of a paused Shoot, whose health is not checked. `None` if it already has them.
pub(super) fn paused(shoot: &ExtendedShoot) -> Option<Vec<Condition>> {
    let old = shoot.status.as_ref().map_or(&[][..], |status| &status.conditions);
    let mut conditions = old.to_vec();
    conditions.retain(|condition| Insight::ALL.iter().all(|(_, type_, _)| condition.type_ != *type_));
    // Pausing a Shoot whose update failed must let the other Shoots on its Seed be updated.
    conditions.retain(|condition| condition.type_ != UP_TO_DATE);
    for type_ in [Condition::READY, API_SERVER_AVAILABLE, CONTROL_PLANE_HEALTHY] {
        let was_unknown = old.iter().find(|it| it.type_ == type_ && it.status == "Unknown");
        let paused = Condition {
            type_: type_.into(),
            status: "Unknown".into(),
            reason: "Paused".into(),
            message: format!("The annotation {} stops all changes and checks", troupe_actors::PAUSED_ANNOTATION),
            last_transition_time: was_unknown
                .map_or(Some(Time(whole_seconds(Timestamp::now()))), |it| it.last_transition_time.clone()),
        };
        match conditions.iter_mut().find(|condition| condition.type_ == type_) {
            Some(condition) => *condition = paused,
            None => conditions.push(paused),
        }
    }
    (conditions != old).then_some(conditions)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::controllers::shoot::{WRITE_FAILED, blueprint::tests::shoot};

    const SECOND: Duration = Duration::from_secs(1);

    fn after(shoot: &mut ExtendedShoot, outcome: &Outcome, now: Timestamp) -> ShootStatus {
        let mut report = Report::new(shoot, now);
        report.conclude(outcome);
        let status = report.status;
        shoot.base.status.insert(status).clone()
    }

    #[test]
    fn an_operation_is_a_creation_until_one_has_succeeded_and_a_repeat_changes_nothing() {
        let (mut shoot, now) = (shoot(json!({})), Timestamp::now());
        let failed = Outcome::Failed(Problem::new("Broken", "broken"));
        let types = [&failed, &Outcome::Running, &failed, &Outcome::Running].map(|outcome| {
            let status = after(&mut shoot, outcome, now);
            assert_eq!(status, after(&mut shoot, outcome, now + SECOND * 60));
            assert_eq!(status.last_errors.is_empty(), *outcome == Outcome::Running);
            status.last_operation.unwrap().type_
        });
        assert_eq!(
            types,
            [OperationType::Create, OperationType::Create, OperationType::Reconcile, OperationType::Reconcile]
        );
    }

    #[test]
    fn a_shoot_in_error_is_hibernated_from_when_it_has_stopped_until_it_starts() {
        let mut shoot = shoot(json!({}));
        let hibernated = [(true, false), (true, true), (false, true), (false, false)].map(|(is_wanted, is_reached)| {
            let mut report = Report::new(&shoot, Timestamp::now());
            report.rest = Some(Rest { is_wanted, is_reached });
            report.conclude(&Outcome::Failed(Problem::new("VolumeLost", "lost")));
            let status = report.status;
            shoot.base.status.insert(status).hibernated
        });
        assert_eq!(hibernated, [false, true, true, false]);
    }

    #[test]
    fn a_failed_write_gives_up_the_turn_and_the_next_waits_unless_the_spec_changes() {
        let now = Timestamp::now();
        let mut shoot = shoot(json!({ "status": { "turn": { "state": "Held", "since": now } } }));
        let status = after(&mut shoot, &Outcome::Failed(Problem::new(WRITE_FAILED, "quota\n".repeat(999))), now);
        assert_eq!(status.turn.unwrap().state, TurnState::Failed);
        assert_eq!(status.last_errors[0].description.len(), LONGEST_MESSAGE);
        assert!(Report::new(&shoot, now + SECOND).cooling_off().is_some());
        assert!(Report::new(&shoot, now + SECOND * 3).cooling_off().is_none());
        shoot.base.metadata.generation = Some(2);
        assert!(Report::new(&shoot, now + SECOND).cooling_off().is_none());
    }
}
