//! The limit on how many pools may lose their workloads at once.

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::{Fleet, Need};
use crate::fleet::digest::Digest;
use crate::fleet::status::{Status, conditions};

/// Pool deletions this close together count as one batch, because `kubectl delete nodepools --all` deletes one at a
/// time.
const GATHERING: SignedDuration = SignedDuration::from_secs(2);

#[derive(Default)]
pub struct Deletions {
    /// How many pools were waiting to lose their workloads at the last review. `None` before the first.
    pending: Option<usize>,
    pub(super) gathering_until: Option<Timestamp>,
    /// Set while more deletions are pending than the limit allows.
    pub batch: Option<Batch>,
}

#[derive(Clone, PartialEq)]
pub struct Batch {
    /// Identifies exactly these workloads, so that an approval covers no others.
    pub token: String,
    pub limit: usize,
    pub is_approved: bool,
}

impl Deletions {
    /// The condition that reports a batch. It also persists the approval while the approved batch shrinks.
    pub const CONDITION: &str = "DeletionsHeld";

    pub fn held(&self) -> Option<&Batch> {
        self.batch.as_ref().filter(|batch| !batch.is_approved)
    }

    pub(super) fn may_go(&self) -> bool {
        self.held().is_none() && self.gathering_until.is_none()
    }
}

impl Fleet {
    pub(super) fn review_deletions(&mut self, status: Option<&Status>, now: Timestamp) {
        let Some(limit) = self.spec.pace.policy().and_then(|policy| policy.max_deletions) else {
            self.deletions = Deletions::default();
            return;
        };
        let going = || self.slots.iter().filter(|slot| slot.standing.need == Need::Retire);
        let (pending, old) = (going().count(), &self.deletions);
        let limit = limit.of(pending + self.selected().filter(|slot| slot.standing.has_workload).count());
        let has_grown = old.pending.is_some_and(|before| pending > before);
        let approval = self.spec.orders.approved_deletions.as_ref();

        let under_way = approval.filter(|token| match old.pending {
            Some(_) => {
                !has_grown && old.batch.as_ref().is_some_and(|batch| batch.is_approved && batch.token == **token)
            }
            None => {
                let reported = status.and_then(|status| conditions::find(status, Deletions::CONDITION));
                let count = token.split_once('-').and_then(|(count, _)| count.parse().ok());
                reported.is_some_and(|it| it.message.contains(*token)) && count >= Some(pending)
            }
        });
        let batch = (pending > limit).then(|| {
            let token = under_way.cloned().unwrap_or_else(|| {
                let workloads: Vec<_> = going().flat_map(|slot| &slot.site.workloads).map(|it| it.uid()).collect();
                format!("{pending}-{}", &Digest::of(&workloads).to_string()[8..])
            });
            Batch { is_approved: approval == Some(&token), token, limit }
        });
        let gathering_until =
            if has_grown { now.checked_add(GATHERING).ok() } else { old.gathering_until.filter(|it| *it > now) };
        self.epoch += u64::from(has_grown);
        self.version += u64::from(batch != self.deletions.batch);
        self.deletions = Deletions { pending: Some(pending), gathering_until, batch };
    }
}
