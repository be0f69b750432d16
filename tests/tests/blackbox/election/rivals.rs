//! A Go candidate shares the Lease.

use std::time::Duration;

use troupe_tests::kinds::LEASE;
use troupe_tests::{Cluster, Fleet, Lease};

use super::{assert_waited, last_renewal, leads, lease_spec, renewals};

#[tokio::test]
async fn the_lease_passes_to_kube_controller_manager_and_back() {
    // The Go candidate exits if it misses its deadline, so leave it room.
    let lease = Lease { duration: Duration::from_secs(5), renew_deadline: Duration::from_secs(4), ..Lease::SHORT };
    let fleet = Fleet::new(Cluster::shared().await, 1).await;
    let first = fleet.replica().elected(lease).start();
    let identity = leads(&first).await;

    let (rival, kubeconfig) = (fleet.new_admin(), fleet.scratch("kubeconfig"));
    rival.write(&kubeconfig).unwrap();
    let mut flags = lease.flags(fleet.namespace()).to_vec();
    // This controller finds nothing to do, so the cluster can be shared.
    flags.extend([format!("--kubeconfig={}", kubeconfig.display()), "--controllers=ttl-after-finished".into()]);
    let go = fleet.sandbox().add_controller_manager(flags).await.unwrap();
    let longer_than_a_lease = 24;
    renewals(&fleet, first.user(), longer_than_a_lease).await;
    assert_eq!(lease_spec(&fleet).await["holderIdentity"], identity);
    assert!(!fleet.audit().await.by(&rival.user).resource("leases").succeeded().is_empty());

    first.terminate().await;
    fleet.wait_for(LEASE, "troupe", |lease| lease["spec"]["leaseTransitions"] == 1).await;
    let second = fleet.replica().elected(Lease::SHORT).ready().await;
    renewals(&fleet, &rival.user, longer_than_a_lease).await;
    drop(go);

    fleet.roll_out().await;
    assert_waited(&fleet, &second, last_renewal(&fleet, &rival.user).await, lease.duration).await;
    assert_eq!(lease_spec(&fleet).await["leaseTransitions"], 2);
}
