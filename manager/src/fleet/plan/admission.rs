//! Uses dry runs to learn what mutating admission does to an update, so that it restarts no pod unexpectedly.
//!
//! | A webhook that | Would | So |
//! |---|---|---|
//! | Injects once, and leaves a marker | Not inject into new pods | The marker is omitted when new pods are written |
//! | Appends at each write | Append to its earlier output | The freshly rendered pod template is sent |
//! | Differs at each write | Restart pods at every update | No record is written, and an update takes a rollout place |
//! | Drops what was written | Be sent the same update for ever | An update that would change nothing is not sent |

use std::collections::BTreeSet;

use serde_json::Value;

use super::body::{Edit, Effect};
use super::tasks::Restarts;
use crate::fleet::json::{self, ANNOTATIONS, LABELS, POD_SPEC};
use crate::fleet::render::last_applied::{self, LastApplied};
use crate::fleet::template::defaults;

pub enum Verdict {
    Send {
        edit: Box<Edit>,
        /// Whether to record the server's result with another write, if it differs from what was sent.
        may_record: bool,
        /// Whether admission mutated the old pod template but does not mutate the new one.
        loses_changes: bool,
    },
    /// No write is needed, because none would bring the workload closer to the desired state.
    Accept(Box<LastApplied>),
    /// The update would restart the pods, so it must wait for a place in the rollout.
    Park,
}

impl Edit {
    /// Decides whether to send the update. `dry_run` returns what the server would store, or `None` if it is invalid.
    pub async fn vet<E>(
        mut self: Box<Self>,
        dry_run: impl AsyncFn(Value) -> Result<Option<Value>, E>,
    ) -> Result<Verdict, E> {
        if self.is_idle() {
            return Ok(Verdict::Accept(self.last_applied.into()));
        }
        if !self.is_doubtful {
            return Ok(self.send(true, false));
        }
        let kind = self.workload.kind;
        let admit = async |body| {
            let mut admitted = dry_run(body).await?;
            admitted.iter_mut().for_each(|admitted| defaults::of_workload(kind, admitted));
            Ok(admitted)
        };

        if matches!(self.effect, Effect::Record | Effect::KeepPods) {
            let admitted = admit(self.body()).await?;
            if let Some(admitted) = admitted.filter(|admitted| pods(admitted) == pods(&self.live)) {
                return Ok(self.keep_pods(&admitted));
            }
            self.rendered_pods.take().into_iter().for_each(|it| json::set(&mut self.body, &["spec"], "template", it));
        }
        let Some(admitted) = self.admit_without_markers(&admit).await? else {
            // The update is invalid. Send it anyway, to get the server's error message.
            return Ok(self.send(true, false));
        };
        if pods(&admitted) == pods(&self.live) {
            return Ok(self.keep_pods(&admitted));
        }
        let is_altered = json::at(&admitted, POD_SPEC) != json::at(&self.body, POD_SPEC)
            || self.last_applied.keys.digests(&admitted).pods != self.last_applied.keys.digests(&self.body).pods;
        let mut is_unsteady = pods(&admitted) != pods(&self.body) && self.effect != Effect::RepairPods;
        if self.effect != Effect::RestartPods && self.changes_only_pods(&admitted) {
            let mut is_admissions_work = self.effect != Effect::RepairPods;
            if !is_admissions_work && is_altered {
                let again =
                    admit(self.live.clone()).await?.map(|again| changes(&self.live, &again)).unwrap_or_default();
                is_unsteady = !again.is_empty();
                is_admissions_work = changes(&self.live, &admitted).is_subset(&again);
            }
            if is_admissions_work {
                self.last_applied.state.expect = self.last_applied.keys.digests(&self.live);
                return Ok(Verdict::Accept(self.last_applied.into()));
            }
        }

        let loses_changes = self.has_admitted_pods && pods(&admitted) == pods(&self.body);
        self.expect(&admitted, is_unsteady);
        if self.effect != Effect::RestartPods {
            self.effect = Effect::RepairPods;
        }
        Ok(self.send(false, loses_changes))
    }

    fn send(mut self: Box<Self>, may_record: bool, loses_changes: bool) -> Verdict {
        if self.effect == Effect::RepairPods {
            if self.restarts == Restarts::Never {
                return Verdict::Park;
            }
            self.last_applied.state.is_repair = self.restarts == Restarts::InItsPlace;
        }
        Verdict::Send { may_record: may_record && self.effect != Effect::Record, edit: self, loses_changes }
    }

    /// The verdict for an update that leaves the pod template unchanged.
    fn keep_pods(mut self: Box<Self>, admitted: &Value) -> Verdict {
        self.expect(admitted, self.has_admitted_pods);
        let recorded = |workload| LastApplied::read(workload).map(|it| LastApplied { generation: None, ..it });
        let is_recorded = recorded(&self.live) == Some(LastApplied { generation: None, ..self.last_applied.clone() });
        if self.changes_only_pods(admitted) && (is_recorded || recorded(admitted).is_none()) {
            return Verdict::Accept(self.last_applied.into());
        }
        if self.effect != Effect::Record {
            self.effect = Effect::KeepPods;
        }
        self.send(false, false)
    }

    /// Records the dry run's result as the expected state. If the real write may differ, its generation is recorded
    /// too, so that the difference is not mistaken for someone's edit.
    fn expect(&mut self, admitted: &Value, may_differ: bool) {
        self.last_applied.state.expect = self.last_applied.keys.digests(admitted);
        self.last_applied.generation = admitted["metadata"]["generation"].as_i64().filter(|_| may_differ);
    }

    /// Whether the update would change nothing except the pod template and the `LastApplied` annotation.
    fn changes_only_pods(&self, admitted: &Value) -> bool {
        let same = |path: &[&str], but: &str| {
            let others = |workload| json::fields(json::at(workload, path)).filter(|(name, _)| *name != but);
            others(&self.live).eq(others(admitted))
        };
        same(LABELS, "")
            && same(ANNOTATIONS, last_applied::ANNOTATION)
            && same(&["spec"], "template")
            && self.live["metadata"]["ownerReferences"] == admitted["metadata"]["ownerReferences"]
    }

    /// Dry-runs the update without injection markers: the labels and annotations that are not ours, and that admission
    /// adds again when it injects.
    async fn admit_without_markers<E>(
        &mut self,
        admit: impl AsyncFn(Value) -> Result<Option<Value>, E>,
    ) -> Result<Option<Value>, E> {
        let (mut bare, mut foreign) = (self.body(), Vec::new());
        for (path, own) in self.last_applied.keys.by_path() {
            let keys = json::fields(json::at(&self.body, path)).map(|(key, _)| key);
            for key in keys.filter(|key| !own.contains(key) && !last_applied::is_bookkeeping(key)) {
                json::remove(&mut bare, path, key);
                foreign.push((path, key.clone()));
            }
        }
        // An admission policy may require one of these keys, so if this dry run is rejected, continue with them.
        if !foreign.is_empty()
            && let Ok(Some(admitted)) = admit(bare).await
            && json::at(&admitted, POD_SPEC) != json::at(&self.body, POD_SPEC)
        {
            for (path, key) in foreign.into_iter().filter(|(path, key)| !json::at(&admitted, path)[key].is_null()) {
                json::remove(&mut self.body, path, &key);
            }
        }
        admit(self.body()).await
    }
}

fn pods(workload: &Value) -> &Value {
    &workload["spec"]["template"]
}

/// The JSON pointers at which two pod templates differ.
fn changes(before: &Value, after: &Value) -> BTreeSet<String> {
    json_patch::diff(pods(before), pods(after)).iter().map(|change| change.path().to_string()).collect()
}
