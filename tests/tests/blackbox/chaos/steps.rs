//! The faults.

use k8s_openapi::jiff::SignedDuration;
use serde_json::json;
use troupe_tests::kinds::{self, CRD, DAEMON, DEPLOYMENT, NAMESPACE};
use troupe_tests::{Audit, Fault, Match, Signal, eventually};

use super::{Chaos, LEASE, replica};

#[derive(Clone, Copy, Debug)]
enum Step {
    Restart(Signal),
    Freeze,
    Partition,
    LeaseRequests(Fault),
    Writes(Fault),
    Watches(Fault),
    DeleteLease,
    OverwriteLease { hours_off: i64 },
    WithdrawRights,
    RotateToken,
    RestartApiServer,
    Compact,
    Restore,
    ReinstallCrd,
    TerminateNamespace,
}

const STEPS: &[Step] = &[
    Step::Restart(Signal::Kill),
    Step::Restart(Signal::Terminate),
    Step::Freeze,
    Step::Partition,
    Step::LeaseRequests(Fault::Hang),
    Step::LeaseRequests(Fault::Status(500)),
    Step::LeaseRequests(Fault::Status(429)),
    Step::LeaseRequests(Fault::LoseReply),
    Step::Writes(Fault::LoseReply),
    Step::Writes(Fault::Status(500)),
    Step::Watches(Fault::Expire),
    Step::Watches(Fault::Status(429)),
    Step::Watches(Fault::Stall),
    Step::DeleteLease,
    Step::OverwriteLease { hours_off: 24 },
    Step::OverwriteLease { hours_off: -24 },
    Step::WithdrawRights,
    Step::RotateToken,
    Step::RestartApiServer,
    Step::Compact,
    Step::Restore,
    Step::ReinstallCrd,
    Step::TerminateNamespace,
];

impl Chaos {
    pub(super) async fn step(&mut self) {
        let step = STEPS[self.random.usize(..STEPS.len())];
        let (anyone, at_the_leader) = (self.random.usize(..self.seats.len()), self.random.u8(..4) > 0);
        let seat = if at_the_leader { self.leader().await.unwrap_or(anyone) } else { anyone };
        println!("{step:?}, replica {seat}, at {:.3}", Audit::now());
        self.edit().await;
        match step {
            Step::Restart(signal) => self.restart(seat.max(1), signal).await,
            Step::Freeze => {
                self.seats[seat].manager.signal(Signal::Stop);
                self.edit_for_a_while().await;
                self.thaws.push((self.seats[seat].user.user.clone(), Audit::now()));
                self.seats[seat].manager.signal(Signal::Continue);
            }
            Step::Partition => self.suffer(seat, Match::any(), Fault::Partition).await,
            Step::LeaseRequests(fault) => self.suffer(seat, Match::any().resource("leases"), fault).await,
            Step::Writes(fault) => {
                self.suffer(seat, Match::writes().and(|write| write.resource != "leases"), fault).await
            }
            Step::Watches(fault) => {
                let _rule = self.seats[seat].proxy.inject(Match::verb("watch"), fault);
                self.seats[seat].proxy.cut(Match::verb("watch"));
                self.edit_for_a_while().await;
            }
            Step::DeleteLease => drop(self.fleet.try_delete(kinds::LEASE, LEASE.name).await),
            Step::OverwriteLease { hours_off } => {
                let time = Audit::now() + SignedDuration::from_hours(hours_off);
                let spec = json!({ "holderIdentity": "stranger", "renewTime": format!("{time:.6}"), "leaseDurationSeconds": 4 });
                self.fleet.apply(kinds::LEASE.object(LEASE.name, json!({ "spec": spec }))).await;
            }
            Step::WithdrawRights => {
                self.fleet.grant(&self.seats[seat].user.user, json!([])).await;
                self.edit_for_a_while().await;
                self.fleet.grant_everything(&self.seats[seat].user.user).await;
            }
            Step::RotateToken => {
                drop(self.fleet.token_file_user(&format!("replica-{seat}"), &self.seats[seat].token_file).await)
            }
            Step::RestartApiServer => {
                self.fleet.sandbox().api_server().stop().await;
                self.fleet.sandbox().api_server().start().await.unwrap();
            }
            Step::Compact => self.fleet.sandbox().compact().await.unwrap(),
            Step::Restore => {
                let older = std::mem::replace(&mut self.snapshot, self.fleet.sandbox().snapshot().await.unwrap());
                self.fleet.sandbox().restore(&older).await.unwrap();
            }
            Step::ReinstallCrd => self.reinstall_crd().await,
            Step::TerminateNamespace => self.terminate_namespace().await,
        }
        self.edit().await;
    }

    /// The seat of the replica that holds the Lease, if one does.
    async fn leader(&self) -> Option<usize> {
        let lease = self.fleet.get(kinds::LEASE, LEASE.name).await?;
        let is_holder = |entry: &serde_json::Value| entry["identity"] == lease["spec"]["holderIdentity"];
        self.seats.iter().position(|seat| seat.manager.logged("became leader").iter().any(is_holder))
    }

    async fn suffer(&mut self, seat: usize, wanted: Match, fault: Fault) {
        let _rule = self.seats[seat].proxy.inject(wanted, fault);
        self.edit_for_a_while().await;
    }

    async fn restart(&mut self, seat: usize, signal: Signal) {
        let seat = &mut self.seats[seat];
        assert_eq!(seat.manager.exit_status(), None, "a replica ended by itself");
        seat.manager.signal(signal);
        seat.manager.wait_for_exit().await;
        seat.manager = replica(&self.fleet, &seat.user, &seat.proxy).ready().await;
    }

    async fn reinstall_crd(&self) {
        const NAME: &str = "yurtappdaemons.apps.openyurt.io";
        let crd = self.fleet.get(CRD, NAME).await.unwrap();
        self.fleet.delete(CRD, NAME).await;
        self.fleet.wait_until_gone(CRD, NAME).await;
        self.fleet.install(CRD.object(NAME, json!({ "spec": crd["spec"] }))).await;
        eventually("daemons to be served", async || Ok(self.fleet.try_list(DAEMON).await?)).await;
    }

    /// The fleet's neighbour is deleted and emptied, in the order that is hardest on the leader.
    async fn terminate_namespace(&mut self) {
        let neighbour = self.fleet.in_new_namespace().await;
        neighbour.create(self.fleet.daemon("doomed", "doomed:0")).await;
        neighbour.delete(NAMESPACE, neighbour.namespace()).await;
        neighbour.delete_all(DEPLOYMENT).await;
        self.edit_for_a_while().await;
        neighbour.delete_all(DAEMON).await;
        neighbour.delete_all(DEPLOYMENT).await;
    }
}
