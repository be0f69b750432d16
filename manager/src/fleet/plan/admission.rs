//! Finds out by dry runs what mutating admission makes of an update, before it restarts a pod by surprise.
//!
//! | A webhook that | Would | So |
//! |---|---|---|
//! | Injects once, and leaves a marker | Not inject into new pods | Its marker is left out when they are written |
//! | Appends at each write | Append to its own work | It is sent the pods as they are rendered |
//! | Differs at each write | Restart pods at every update | No record is written, and an update takes a place |
//! | Drops what was written | Be sent that for ever | An update that would change nothing is not sent |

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
        /// Whether what the server makes of it is yet to be recorded, should that differ.
        may_record: bool,
        /// Whether admission changed the old pods, and leaves the new ones alone.
        loses_changes: bool,
    },
    /// The workload is as good as a write can make it.
    Accept(Box<LastApplied>),
    /// It would restart the pods, and may not.
    Park,
}

impl Edit {
    /// `dry_run` gives what the server would store, or `None` if it finds that invalid.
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
            // The server's refusal will say why.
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

    /// For a body that leaves the pods as they are.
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

    /// The real write may come out otherwise than the dry run. Its generation then shows that nobody else did that.
    fn expect(&mut self, admitted: &Value, may_differ: bool) {
        self.last_applied.state.expect = self.last_applied.keys.digests(admitted);
        self.last_applied.generation = admitted["metadata"]["generation"].as_i64().filter(|_| may_differ);
    }

    /// Whether all but the pod template and the record would stay as it is.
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

    /// Takes out of the body those labels and annotations of others that admission puts back when it injects.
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
        // A policy may insist on one of them, so a refusal here is not the last word.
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
