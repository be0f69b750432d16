//! The rules of the election, as client-go has them. No I/O and no clock: callers say what time it is.

use std::time::Duration;

use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
    jiff::Timestamp,
};
use kube::core::ObjectMeta;
use tokio::time::Instant;

use crate::core::Id;

/// A recorded lease duration above this is treated as a mistake, and ours is used instead. Trusting it could leave no
/// leader for 68 years.
const LONGEST_BELIEVED: Duration = Duration::from_secs(60 * 60);

pub(super) struct Candidate {
    identity: String,
    id: Id,
    duration: Duration,
    /// The Lease as it was last seen, if it existed.
    lease: Option<Lease>,
    /// When its holder's claim runs out, counted on our clock from when the record was seen to change.
    /// The times in the record are other machines', and are never compared with ours.
    held_until: Option<Instant>,
    /// Whether a record that names us is one that we wrote, and not a relic of an earlier term.
    claimed: bool,
}

impl Candidate {
    pub(super) fn new(identity: String, id: Id, duration: Duration) -> Self {
        Self { identity, id, duration, lease: None, held_until: None, claimed: false }
    }

    pub(super) fn lease(&self) -> Option<&Lease> {
        self.lease.as_ref()
    }

    pub(super) fn holder(&self) -> Option<&str> {
        self.spec()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
    }

    pub(super) fn holds(&self) -> bool {
        self.claimed && self.holder() == Some(&self.identity)
    }

    /// Whether the Lease is ours, or may have become so by a write that got no reply.
    pub(super) fn has_claim(&self) -> bool {
        self.claimed
    }

    /// When we may try to acquire the Lease, or `None` if we may now.
    pub(super) fn must_wait_until(&self, now: Instant) -> Option<Instant> {
        self.held_until.filter(|&until| now < until && !self.holds())
    }

    /// Records the latest state of the Lease. `leading` says whether our term is certainly still open.
    pub(super) fn observe(&mut self, lease: Option<Lease>, leading: bool, now: Instant) {
        let record = |lease: &Lease| (lease.metadata.uid.clone(), lease.spec.clone());
        let changed = lease.as_ref().map(record) != self.lease.as_ref().map(record);
        let last_duration = self.recorded_duration();
        self.lease = lease;
        if !changed {
            return;
        }
        self.claimed &= self.holder() == Some(&self.identity);
        self.held_until = match (&self.lease, self.holder()) {
            (Some(_), Some(_)) => Some(now + self.recorded_duration()),
            (Some(_), None) => None,
            // The Lease was deleted. Its holder may not have noticed, so wait out its duration unless we were the
            // holder.
            (None, _) => (!leading).then(|| now + last_duration),
        };
    }

    /// The record that takes or renews the Lease. Without a resource version, it is to be created.
    pub(super) fn bid(&mut self, wall_clock: Timestamp) -> Lease {
        let (renewing, now) = (self.holds(), Some(MicroTime(wall_clock)));
        // The reply may be lost and the write land all the same.
        self.claimed = true;
        let transitions =
            self.spec().map(|spec| spec.lease_transitions.unwrap_or(0).saturating_add((!renewing).into()));
        let mut lease = self.lease.clone().unwrap_or_else(|| Lease {
            metadata: ObjectMeta {
                namespace: self.id.namespace().map(Into::into),
                name: Some(self.id.name().into()),
                ..ObjectMeta::default()
            },
            spec: None,
        });
        let spec = lease.spec.get_or_insert_default();
        spec.holder_identity = Some(self.identity.clone());
        // Rounded up: the others must never wait less than we assume.
        spec.lease_duration_seconds = Some(self.duration.as_secs_f64().ceil() as i32);
        spec.lease_transitions = Some(transitions.unwrap_or(0));
        if !renewing {
            spec.acquire_time.clone_from(&now);
        }
        spec.renew_time = now;
        lease
    }

    /// The record that frees the Lease, if it is ours to free.
    pub(super) fn release(&self, wall_clock: Timestamp) -> Option<Lease> {
        let mut lease = self.lease.clone().filter(|_| self.holds())?;
        let spec = lease.spec.get_or_insert_default();
        spec.holder_identity = Some(String::new());
        spec.lease_duration_seconds = Some(1);
        spec.acquire_time = Some(MicroTime(wall_clock));
        spec.renew_time = Some(MicroTime(wall_clock));
        Some(lease)
    }

    fn spec(&self) -> Option<&LeaseSpec> {
        self.lease.as_ref()?.spec.as_ref()
    }

    fn recorded_duration(&self) -> Duration {
        let seconds = self.spec().and_then(|spec| u64::try_from(spec.lease_duration_seconds?).ok());
        let claimed = seconds.filter(|_| self.holder().is_some()).map(Duration::from_secs);
        claimed.filter(|&claimed| claimed <= LONGEST_BELIEVED).unwrap_or(self.duration)
    }
}
