//! A fleet as `troupe rollout` shows and steers it.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::causes::{self, Cause, Pod};
use super::json::{self, POD_SPEC};
use super::offline::Offline;
use super::plan::{Need, Phase, Slot};
use super::status::conditions::{self, is_current, is_done};
use super::status::rollout;
use super::template::Template;
use super::{Flavor, mistakes};
use crate::api::{Condition, keys};

/// How long writes may be rejected before a rollout without a policy counts as failed. It equals the default progress
/// deadline of a policy and of a Deployment.
const PATIENCE_WITH_REFUSALS: Duration = Duration::from_mins(10);

/// Its JSON is the output of `troupe rollout status -o json`.
#[derive(PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    pub kind: &'static str,
    pub namespace: String,
    pub name: String,
    pub revision: String,
    pub release: String,
    pub complete: bool,
    /// Whether the rollout cannot complete without a spec change or a user's action.
    pub failed: bool,
    pub reason: String,
    pub message: String,
    pub wave: Option<String>,
    pub waves: Vec<WaveRow>,
    pub pools: Vec<PoolRow>,
    pub warnings: Vec<String>,
}

#[derive(PartialEq, Serialize)]
pub struct WaveRow {
    pub name: String,
    pub pools: usize,
    /// Whether every pool in this and earlier waves has the new pods available, or is passed over.
    pub done: bool,
}

#[derive(PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PoolRow {
    pub pool: String,
    pub wave: Option<String>,
    pub state: &'static str,
    pub workload: Option<String>,
    pub revision: Option<String>,
    pub images: Vec<String>,
    pub ready_replicas: i32,
    pub replicas: i32,
    /// The cause in one word.
    pub reason: Option<String>,
    pub cause: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RevisionRow {
    pub revision: i64,
    pub name: String,
    pub created: Option<String>,
    pub images: Vec<String>,
    pub pools: usize,
    pub current: bool,
    pub last_good: bool,
    pub change_cause: Option<String>,
    #[serde(skip)]
    pub template: Value,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Done,
    Waiting,
    Failed,
}

impl Overview {
    /// The verdict for the whole rollout, or up to and including `wave`. The error is a message for the user.
    pub fn verdict(&self, wave: Option<&str>) -> Result<Verdict, String> {
        let find = |name| self.waves.iter().find(|wave| wave.name == name).ok_or_else(|| self.no_such_wave(name));
        let is_done = wave.map(find).transpose()?.map_or(self.complete, |wave| wave.done);
        Ok(match (self.failed, is_done) {
            (true, _) => Verdict::Failed,
            (_, true) => Verdict::Done,
            _ => Verdict::Waiting,
        })
    }

    fn no_such_wave(&self, name: &str) -> String {
        match self.waves.iter().map(|wave| &*wave.name).collect::<Vec<_>>().join(", ") {
            _ if self.failed => self.message.clone(),
            none if none.is_empty() => format!("there is no wave {name:?}, since no RolloutPolicy is named"),
            all => format!("there is no wave {name:?}; the policy has {all}"),
        }
    }
}

impl Offline<'_> {
    /// A label selector for the Pods of the first `most` pools that are slow to become ready, if there are any.
    pub fn pods_of_interest(&self, most: usize) -> Option<String> {
        Some(self.fleet.suspects(most)).filter(|it| !it.is_empty()).map(|suspects| self.fleet.pods_of(&suspects))
    }

    pub fn overview(&mut self, pods: &[Value]) -> Overview {
        let (pods, now): (Vec<_>, _) =
            (pods.iter().filter_map(|pod| Pod::deserialize(pod).ok()).collect(), Timestamp::now());
        for workload in self.fleet.suspects(usize::MAX) {
            self.fleet.diagnose(&workload, causes::of_pods(&workload, &pods, now));
        }
        self.fleet.review(self.status.as_ref(), now);

        let (fleet, spec) = (&self.fleet, &self.fleet.spec);
        let own = conditions::of(fleet).swap_remove(0);
        // Only the controller knows which writes were rejected and whether OpenYurt is active, so read those from the
        // status.
        let is_observed =
            |it: &&super::status::Status| it.observed_generation == self.owner["metadata"]["generation"].as_i64();
        let reported = self.status.as_ref().filter(is_observed).and_then(|it| conditions::find(it, Condition::READY));
        let known_there = [
            "WorkloadFailed",
            "OpenYurtActive",
            "FailedRevisionProvision",
            "Forbidden",
            "Paused",
            conditions::VANISHED,
        ];
        let reported = reported
            .filter(|it| known_there.contains(&&*it.reason) && (own.status != "True" || it.reason != "WorkloadFailed"));
        let is_held = fleet.overriding.hold().is_some() || rollout::obstacle(fleet).is_some();
        let headline = match reported {
            _ if is_held => own.clone(),
            Some(reported) => reported.clone(),
            None if own.reason == "WorkloadFailed" => own.clone(),
            None => rollout::rolled_out(fleet),
        };
        let has_invalid_pool =
            fleet.selected().any(|it| it.standing.need == Need::Failed && !it.standing.is_passed_over);
        // For a pool that has had no turn, as in the first release, only its Deployment's progress deadline applies.
        let has_given_up = fleet.selected().any(|it| {
            let has_deadline = spec.pace.policy().is_some() && it.standing.had_turn(fleet.history.rollout());
            is_current(it) && it.standing.is_past_deadline && !it.standing.is_passed_over && !has_deadline
        });
        let patience = spec.pace.policy().map_or(PATIENCE_WITH_REFUSALS, |policy| policy.progress_deadline);
        let refused = reported.and(self.status.as_ref()).and_then(|it| conditions::find(it, conditions::FAILURE));
        let refused_since = refused.and_then(|it| it.last_transition_time.as_ref());
        let stays_refused = refused_since.is_some_and(|since| since.0.checked_add(patience).is_ok_and(|end| end < now));
        let complete = !is_held && rollout::is_complete(fleet);
        let waves = spec.pace.policy().into_iter().flat_map(|policy| &policy.waves).zip(&fleet.stage.waves);
        let mut is_through = true;
        let waves = waves.enumerate().map(|(index, (wave, tally))| {
            let mut pools = fleet.selected().filter(|slot| usize::from(slot.standing.wave) == index);
            is_through &= pools.clone().all(|it| it.standing.is_passed_over || is_done(it));
            // A wave whose pools were all passed over has not tested the release, so it is not done.
            let has_proved = tally.pools == 0 || pools.any(is_done);
            WaveRow { name: wave.name.clone(), pools: tally.pools, done: complete || (is_through && has_proved) }
        });
        let waves = waves.collect();
        let mut slots: Vec<_> =
            fleet.slots.iter().filter(|it| it.standing.is_selected || it.standing.need != Need::Nothing).collect();
        slots.sort_by_key(|slot| (!slot.standing.is_selected, slot.standing.wave));
        Overview {
            kind: spec.flavor.kind(),
            namespace: spec.namespace.clone(),
            name: spec.name().into(),
            revision: fleet.history.name.clone(),
            release: fleet.release(),
            complete,
            failed: is_held || has_invalid_pool || has_given_up || stays_refused,
            reason: headline.reason,
            message: headline.message,
            wave: rollout::wave(fleet).map(String::from),
            waves,
            pools: slots.into_iter().map(|slot| self.row(slot)).collect(),
            warnings: mistakes::all(fleet),
        }
    }

    fn row(&self, slot: &Slot) -> PoolRow {
        let (Slot { standing, site }, spec) = (slot, &self.fleet.spec);
        let workload = site.workload.as_ref().or(site.workloads.first());
        let whole = workload.and_then(|workload| self.near.workload(workload)).unwrap_or(&Value::Null);
        let mut reported = self.status.iter().flat_map(|status| &status.troubled_pools).filter(|_| !is_done(slot));
        let reported = reported.find(|it| it.name == *site.name && ["Refused", "Quota"].contains(&&*it.reason));
        let cause = self.fleet.cause(slot).map(|Cause { reason, message }| (reason.into(), message));
        let (reason, cause) = cause.or_else(|| reported.map(|it| (it.reason.clone(), it.message.clone()))).unzip();
        PoolRow {
            pool: site.name.to_string(),
            wave: spec
                .pace
                .policy()
                .filter(|_| standing.is_selected)
                .map(|it| it.waves[usize::from(standing.wave)].name.clone()),
            state: match standing.need {
                _ if !standing.is_selected => "Leaving",
                _ if is_done(slot) => "Done",
                _ if standing.is_passed_over => "PassedOver",
                Need::Failed => "Failed",
                Need::Nothing => "Updating",
                _ => "Waiting",
            },
            workload: workload.map(|workload| workload.name().into()),
            revision: site.state().map(|state| state.revision.clone()).filter(|revision| !revision.is_empty()),
            images: images(whole),
            ready_replicas: workload.map_or(0, |workload| workload.health.ready),
            replicas: workload.map_or(0, |workload| workload.health.wanted),
            reason,
            cause,
        }
    }

    /// The fleet's revisions, oldest first.
    pub fn history(&self) -> Vec<RevisionRow> {
        let history = &self.fleet.history;
        let rows = history.revisions.iter().map(|revision| {
            let (name, whole) = (revision.name(), self.near.revision(revision.name()).unwrap_or(&Value::Null));
            let template = self.near.template(name).map(|it| it.to_revision()["spec"].take()).unwrap_or_default();
            RevisionRow {
                revision: revision.number,
                name: name.into(),
                created: whole["metadata"]["creationTimestamp"].as_str().map(String::from),
                images: self.near.template(name).map(|template| images(&template.json)).unwrap_or_default(),
                pools: self.fleet.slots.iter().filter(|slot| slot.site.runs(name)).count(),
                current: name == history.name,
                last_good: history.marked().is_some_and(|(marked, _)| marked.name() == name),
                change_cause: whole["metadata"]["annotations"][keys::CHANGE_CAUSE].as_str().map(String::from),
                template,
            }
        });
        rows.collect()
    }

    /// Returns the number of the revision to roll back to (`number`, or else the previous one) and the JSON patch that
    /// does it. The patch is `None` if the owner is already at that revision.
    pub fn undo(&self, number: Option<i64>) -> Result<(i64, Option<Value>), String> {
        let (history, flavor) = (&self.fleet.history, self.fleet.spec.flavor);
        let is_rolled_out = history.marked().is_some_and(|(marked, _)| marked.name() == history.name);
        if number.is_none() && is_rolled_out && self.fleet.marked_entries().is_some() {
            return Err(self
                .fleet
                .spec
                .blame("the overrider changed, not the template; to undo that, apply its earlier version"));
        }
        let mut revisions = history.revisions.iter().rev();
        let revision = match number {
            Some(number) => revisions.find(|it| it.number == number).ok_or(format!("there is no revision {number}"))?,
            None => revisions.find(|it| it.name() != history.name).ok_or("there is no earlier revision")?,
        };
        let Template { mut json, tweaks, id } =
            self.near.template(revision.name()).ok_or("the revision has no template")?;
        let path = Template::path(flavor);
        let present = &json::at(self.owner, path)[id.kind.field()]["spec"];
        // The CRD makes some fields immutable, including their spelling, so keep their current values.
        let may_change = |field: &str| {
            flavor == Flavor::Set && field != "selector"
                || ["template", "replicas", id.kind.strategy()].contains(&field)
        };
        if !present.is_null() {
            let fixed = json::fields(present).filter(|(field, _)| !may_change(field));
            let spec = json::object(&mut json, &["spec"]);
            spec.retain(|field, _| may_change(field));
            spec.extend(fixed.map(|(field, value)| (field.clone(), value.clone())));
        }
        let mut patch = vec![
            json!({"op": "test", "path": "/metadata/generation", "value": self.owner["metadata"]["generation"]}),
            json!({"op": "replace", "path": format!("/{}", path.join("/")), "value": {id.kind.field(): json}}),
        ];
        patch.extend(
            (flavor == Flavor::Set)
                .then(|| json!({"op": "add", "path": "/spec/workload/workloadTweaks", "value": tweaks})),
        );
        if self.fleet.spec.change_cause.is_some() {
            let whole = self.near.revision(revision.name()).unwrap_or(&Value::Null);
            let path = format!("/metadata/annotations/{}", keys::CHANGE_CAUSE.replace('/', "~1"));
            patch.push(match &whole["metadata"]["annotations"][keys::CHANGE_CAUSE] {
                Value::Null => json!({"op": "remove", "path": path}),
                cause => json!({"op": "add", "path": path, "value": cause}),
            });
        }
        Ok((revision.number, (revision.name() != history.name).then(|| patch.into())))
    }

    /// The wave to promote, and the annotation value that promotes it.
    pub fn promotion(&self) -> Result<(String, String), String> {
        let (fleet, stage) = (&self.fleet, &self.fleet.stage);
        let policy = fleet.spec.pace.policy().ok_or("it has no RolloutPolicy in force")?;
        let wave = policy.waves.get(stage.wave).ok_or("no rollout is under way")?;
        match rollout::failure(fleet) {
            Some((_, why)) => Err(why),
            None if !wave.is_manual => {
                Err(format!("the rollout is at the wave {}, which needs no promotion", wave.name))
            }
            None if stage.phase == Phase::Rolling => Err(format!("the wave {} is not done yet", wave.name)),
            None => Ok((wave.name.clone(), format!("{}@{}", wave.name, fleet.release()))),
        }
    }

    /// The annotation value that adds `pool` to the pools skipped in this release.
    pub fn skipping(&self, pool: &str) -> Result<String, String> {
        let (spec, release) = (&self.fleet.spec, self.fleet.release());
        spec.pace.policy().ok_or("it has no RolloutPolicy in force")?;
        self.fleet
            .slot(pool)
            .filter(|slot| slot.standing.is_selected)
            .ok_or(format!("it does not select a pool {pool:?}"))?;
        let mut pools = spec.orders.skipped(&release);
        pools.insert(pool);
        Ok(format!("{}@{release}", Vec::from_iter(pools).join(",")))
    }

    /// The pools whose deletion is held, and the value of the annotation that approves it.
    pub fn approval(&self) -> Result<(Vec<&str>, String), String> {
        let batch = self.fleet.deletions.held().ok_or("no deletion is held")?;
        let going = self.fleet.slots.iter().filter(|slot| slot.standing.need == Need::Retire);
        Ok((going.map(|slot| &*slot.site.name).collect(), batch.token.clone()))
    }
}

fn images(workload: &Value) -> Vec<String> {
    json::items(&json::at(workload, POD_SPEC)["containers"]).iter().map(|it| json::text(&it["image"]).into()).collect()
}
