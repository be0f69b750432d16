//! The settings of leader election, and the rules between them.

use std::time::Duration;

use crate::error::Source;
use crate::settings::{
    LEADER_ELECT_LEASE_DURATION as LEASE, LEADER_ELECT_RENEW_DEADLINE as RENEW, LEADER_ELECT_RESOURCE_NAME as NAME,
    LEADER_ELECT_RESOURCE_NAMESPACE as NAMESPACE, LEADER_ELECT_RETRY_PERIOD as RETRY,
};
use crate::{AnySetting, Config, Error, names};

/// How to elect a leader. As in client-go, lease duration > renew deadline > 1.2 × retry period > 0.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Election {
    /// How long a standby waits after the last renewal before it takes the Lease. At least a second.
    pub lease_duration: Duration,
    /// How long a leader that cannot renew the Lease goes on writing.
    pub renew_deadline: Duration,
    /// The time between attempts to take or renew the Lease.
    pub retry_period: Duration,
    /// The name of the Lease.
    pub name: String,
    /// The namespace of the Lease, or `None` for the Pod's.
    pub namespace: Option<String>,
}

impl Election {
    pub(crate) fn new(config: &Config) -> Result<Self, Error> {
        let election = Self {
            lease_duration: config.get(&LEASE),
            renew_deadline: config.get(&RENEW),
            retry_period: config.get(&RETRY),
            name: config.get(&NAME),
            namespace: config.get(&NAMESPACE),
        };
        election.check_times(config)?;
        names::check_lease(&election.name).map_err(|why| config.invalid(&NAME, why))?;
        if let Some(namespace) = &election.namespace {
            names::check_namespace(namespace).map_err(|why| config.invalid(&NAMESPACE, why))?;
        }
        Ok(election)
    }

    fn check_times(&self, config: &Config) -> Result<(), Error> {
        let (lease, renew, retry) = (self.lease_duration, self.renew_deadline, self.retry_period);
        // Of two values that do not fit together, blame one that the user set.
        let blame = |first: &dyn AnySetting, second: &dyn AnySetting, why: String| {
            let is_set = *config.source(first) != Source::Default;
            Err(config.invalid(if is_set { first } else { second }, why))
        };
        if lease < Duration::from_secs(1) {
            let why = format!("{lease:?} is under 1s, the least that a Lease can record");
            return Err(config.invalid(&LEASE, why));
        }
        if retry.is_zero() {
            return Err(config.invalid(&RETRY, "must be above zero"));
        }
        if lease <= renew {
            let why = format!("the lease duration ({lease:?}) must be longer than the renew deadline ({renew:?})");
            return blame(&LEASE, &RENEW, why);
        }
        if renew * 5 <= retry * 6 {
            let why =
                format!("the renew deadline ({renew:?}) must be longer than 1.2 times the retry period ({retry:?})");
            return blame(&RENEW, &RETRY, why);
        }
        Ok(())
    }
}
