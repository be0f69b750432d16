//! The elector: the actor that competes for the Lease, and starts and ends leadership terms.
//!
//! **Guaranteed.** A term ends at the renew deadline after the last successful renewal was *sent*. No
//! other candidate that follows the rules takes the Lease before then, unless its clock runs faster
//! than ours by more than the ratio of the lease duration to the renew deadline.
//!
//! **Not guaranteed.** Anything about a request that is already on the wire, or that the holder notices
//! at once when somebody rewrites the Lease against the rules.

mod campaign;
mod candidate;
mod leadership;
mod record;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use actix::{Actor, ActorContext, ActorFutureExt, AsyncContext, Context, Handler, WrapFuture};
use k8s_openapi::api::coordination::v1::Lease;
use tokio_util::sync::CancellationToken;
use troupe_config::Election;

use self::campaign::Campaign;
pub(crate) use self::leadership::{Announcer, Leadership};
use crate::{
    client::{Endpoint, events},
    core::{EveryWrite, Id, Kind, Metadata, Rule, Selector},
    informer::{Cache, CacheSpec},
    supervisor::Stop,
    telemetry::Telemetry,
};

/// The view of the Lease. Its watch is used only to notice that the Lease has changed.
type Watched = EveryWrite<Metadata<Lease>>;

pub(crate) struct LeaseLock {
    pub(crate) program: String,
    pub(crate) identity: String,
    pub(crate) lease: Id,
    pub(crate) election: Election,
    pub(crate) endpoint: Arc<Endpoint>,
    pub(crate) announcer: Announcer,
    pub(crate) telemetry: Telemetry,
}

impl LeaseLock {
    /// `hostname_uuid`, as client-go's users have it. Two processes with one identity would both lead.
    pub(crate) fn new_identity() -> String {
        format!("{}_{}", gethostname::gethostname().to_string_lossy(), uuid::Uuid::new_v4())
    }

    /// A cache for the Lease alone.
    pub(crate) fn cache(&self) -> Arc<Cache> {
        let namespace = self.lease.namespace().map(str::to_owned);
        let by_name = Selector::fields(format!("metadata.name={}", self.lease.name()));
        let spec = CacheSpec::new::<Watched>(Kind::of::<Watched>(), by_name, namespace.as_slice());
        Cache::new(spec, None, self.telemetry.clone())
    }

    /// The RBAC rules that leader election needs in the Lease's namespace.
    pub(crate) fn rules(lease: &str) -> [Rule; 3] {
        let [create, keep] = Rule::to_keep(&Kind::of::<Lease>(), lease);
        [create, keep, events::rule()]
    }
}

pub(crate) struct Elector {
    lock: Arc<LeaseLock>,
    /// The watch on the Lease.
    watched: Arc<Cache>,
    resign: CancellationToken,
}

impl Elector {
    /// How long a resignation may take. After that the Lease is left to expire.
    pub(crate) const ALLOWANCE: Duration = Duration::from_secs(10);

    pub(crate) fn new(lock: Arc<LeaseLock>, watched: Arc<Cache>) -> Self {
        Self { lock, watched, resign: CancellationToken::new() }
    }
}

impl Actor for Elector {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        let (mut campaign, resign) = (Campaign::new(self.lock.clone(), self.watched.clone()), self.resign.clone());
        let career = async move {
            resign.run_until_cancelled(campaign.run()).await;
            campaign.resign().await;
        };
        ctx.spawn(career.into_actor(self).map(|(), _, ctx| ctx.stop()));
    }
}

impl Handler<Stop> for Elector {
    type Result = ();

    fn handle(&mut self, Stop: Stop, _: &mut Context<Self>) {
        self.resign.cancel();
    }
}
