//! Why each pool is not ready, and which pools need their Pods read to find out.

use kube::core::Selector;

use super::{Fleet, Need, Slot, Standing};
use crate::api::keys;
use crate::fleet::causes::Cause;
use crate::fleet::template::selector;
use crate::fleet::view::SharedWorkload;

impl Fleet {
    /// Why the pool does not have the newest pods available, if that is known.
    pub fn cause(&self, slot: &Slot) -> Option<Cause> {
        let Slot { standing, site } = slot;
        match self.failure(slot) {
            Some((_, why)) if standing.need == Need::Failed => Some(Cause::new("Invalid", why)),
            Some((_, why)) => Some(Cause::refusal(why)),
            None if standing.is_offline && !(standing.need == Need::Nothing && standing.is_done()) => {
                Some(Cause::offline())
            }
            None if standing.is_done() => None,
            None => {
                site.workload.as_ref()?.replica_failure.as_deref().map(Cause::refusal).or_else(|| site.cause.clone())
            }
        }
    }

    /// Whether any pool is a suspect (its Pods may explain why it is not ready), and whether any suspect's Pods have
    /// not been read since it changed.
    pub fn has_suspects(&self) -> (bool, bool) {
        (self.counts.suspect > 0, self.counts.undiagnosed > 0)
    }

    /// The workloads of up to `most` suspects, least recently diagnosed first.
    pub fn suspects(&self, most: usize) -> Vec<SharedWorkload> {
        let mut suspects: Vec<_> = self.selected().filter(|slot| slot.standing.is_suspect).collect();
        suspects.sort_by_key(|slot| slot.standing.diagnosed);
        suspects.into_iter().filter_map(|slot| slot.site.workload.clone()).take(most).collect()
    }

    /// A label selector for the Pods of these workloads.
    pub fn pods_of(&self, workloads: &[SharedWorkload]) -> String {
        let own = serde_json::from_value(self.target.template.json["spec"]["selector"].clone()).ok();
        let mut pods: Selector = selector::parse("", own.as_ref()).unwrap_or_default();
        let pools = workloads.iter().filter_map(|workload| workload.pool.clone());
        pods.extend([kube::core::Expression::In(keys::POOL_NAME.into(), pools.collect())]);
        pods.to_string()
    }

    /// Records the cause found for a workload, unless the workload has changed meanwhile.
    pub fn diagnose(&mut self, workload: &SharedWorkload, cause: Option<Cause>) {
        let Some(Ok(index)) = workload.pool.as_deref().map(|pool| self.position(pool)) else { return };
        let Slot { standing, site } = &mut self.slots[index];
        if site.workload.as_ref().is_some_and(|it| it.fingerprint == workload.fingerprint) && standing.is_suspect {
            self.diagnoses += 1;
            self.counts.set(standing, Standing { diagnosed: self.diagnoses, ..*standing });
            // The kubelet alternates between ErrImagePull and ImagePullBackOff, which is not worth a status write.
            let is_same = |(old, new): (&Cause, &Cause)| old.reason == new.reason && new.reason == "CannotPull";
            if site.cause != cause && !site.cause.as_ref().zip(cause.as_ref()).is_some_and(is_same) {
                site.cause = cause;
                self.version += 1;
            }
        }
    }
}
