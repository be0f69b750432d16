//! Checks that the controller manager and the scheduler hold their Leases. Their probes pass even when they do not.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    Problem,
    causes::{ETCD_FULL, NO_SPACE},
};
use crate::controllers::shoot::{
    manifests::Program,
    object::{Id, Inventory, Kind, Manifest},
    rbac::SYSTEM,
};

const ELECTED: [Program; 2] = [Program::ControllerManager, Program::Scheduler];
const LEASE_DURATION: Duration = Duration::from_secs(15);
/// How long a program may go without its Lease. Far longer than an election takes, or than any likely clock skew.
const PATIENCE: Duration = Duration::from_secs(120);

/// The programs that do not hold their Lease just now, which is normal for a while after they start.
pub(crate) struct Idle {
    names: Vec<&'static str>,
    is_overdue: bool,
}

impl Idle {
    /// What [`find`](Self::find) needs to have been read from the Shoot.
    pub(crate) fn leases() -> [Id; 2] {
        ELECTED.map(|program| Kind::Lease.named(SYSTEM, program.name()))
    }

    pub(crate) fn find(leases: &Inventory, seed: &Inventory, now: Timestamp) -> Option<Self> {
        let time = |time: &Value| time.as_str()?.parse::<Timestamp>().ok();
        let mut idle = Self { names: Vec::new(), is_overdue: false };
        for (program, lease) in ELECTED.into_iter().zip(Self::leases()) {
            let renewed = leases.get(&lease).and_then(|lease| time(&lease["spec"]["renewTime"]));
            let pods = seed.all(Kind::Pod).filter(|pod| program.runs_in(pod));
            let started =
                pods.filter_map(|pod| time(&pod["status"]["containerStatuses"][0]["state"]["running"]["startedAt"]));
            let started = started.min();
            if renewed < started.max(Some(now - LEASE_DURATION)) {
                idle.names.push(program.name());
                idle.is_overdue |= started.is_some() && renewed.max(started) < Some(now - PATIENCE);
            }
        }
        (!idle.names.is_empty()).then_some(idle)
    }

    /// A Lease to write as a test. If the Shoot rejects it, the error shows why the programs cannot renew theirs.
    pub(crate) fn trial(now: Timestamp) -> Manifest {
        Kind::Lease.named(SYSTEM, "troupe-probe").with(json!({ "spec": { "holderIdentity": now } }))
    }

    pub(crate) fn problem(&self, refusal: Option<String>) -> Option<Problem> {
        // Any write can fail once. Only these are sure to fail again.
        let is_lasting = |refusal: &str| ["webhook", "forbidden"].iter().any(|word| refusal.contains(word));
        let why = match refusal.as_ref() {
            Some(refusal) if refusal.contains(NO_SPACE) => {
                return Some(Problem::new(ETCD_FULL, "etcd is full, so the Shoot refuses every write but a deletion"));
            }
            Some(refusal) if self.is_overdue || is_lasting(refusal) => {
                format!(", since no Lease can be written: {refusal}")
            }
            None if self.is_overdue => ". Look for a webhook or role that refuses their Leases".into(),
            _ => return None,
        };
        Some(Problem::new("CannotLead", format!("{} cannot lead{why}", self.names.join(" and "))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_gets_two_minutes_from_its_start_unless_a_write_is_refused() {
        let now = Timestamp::now();
        let reason = |renewed: u64, started: u64, refusal: Option<&str>| {
            let (mut seen, ago) = (Inventory::default(), |seconds| now - Duration::from_secs(seconds));
            for lease in Idle::leases() {
                let pod = json!({
                    "metadata": { "labels": { "app.kubernetes.io/name": lease.name } },
                    "status": { "containerStatuses": [{ "state": { "running": { "startedAt": ago(started) } } }] },
                });
                seen.saw(Kind::Pod.named("", &lease.name), pod);
                seen.saw(lease, json!({ "spec": { "renewTime": ago(renewed) } }));
            }
            Idle::find(&seen, &seen, now)?.problem(refusal.map(String::from)).map(|problem| problem.reason)
        };
        assert_eq!(reason(2, 9000, Some("failed calling webhook")), None);
        assert_eq!([reason(9000, 20, None), reason(9000, 20, Some("connection reset"))], [None; 2]);
        assert_eq!(reason(9000, 200, None), Some("CannotLead"));
        assert_eq!(reason(9, 3, Some("failed calling webhook")), Some("CannotLead"));
        assert_eq!(reason(20, 9000, Some("etcdserver: mvcc: database space exceeded")), Some("EtcdFull"));
    }
}
