//! Troupe as it is deployed: installed by the chart, in containers, on real kubelets. `.ci/e2e` runs these tests.

mod availability;
mod container;
mod cronjob;
mod daemons;
mod failover;
mod fleet;
mod harness;
mod network;
mod observing;
mod rollouts;
mod shoot;
mod shoots;
mod tunnel;
mod upgrading;

use std::process::ExitCode;

use harness::{Needs, Test};

macro_rules! tests {
    ($($module:ident::$test:ident needs $needs:ident,)*) => {
        [$(Test {
            name: concat!(stringify!($module), "::", stringify!($test)),
            needs: Needs::$needs,
            run: |suite| Box::pin($module::$test(suite)),
        }),*]
    };
}

fn main() -> ExitCode {
    harness::main(&tests![
        network::a_host_can_be_cut_off_and_a_route_forbidden needs Hosts,
        container::troupe_runs_unprivileged_on_a_read_only_root needs Hosts,
        daemons::pods_serve_in_each_pool_and_a_staged_rollout_stops_at_a_crash needs AnyCluster,
        daemons::a_pools_taint_evicts_what_does_not_tolerate_it needs AnyCluster,
        rollouts::waves_roll_back_from_a_crash_and_pass_a_dark_site_over needs Hosts,
        failover::the_standby_goes_on_when_the_leaders_pod_is_deleted needs AnyCluster,
        failover::the_standby_goes_on_when_the_leaders_node_is_cut_off needs Hosts,
        upgrading::the_released_chart_upgrades_and_rolls_back_without_restarting_a_daemon needs AnyCluster,
        observing::the_status_page_is_reached_by_port_forward_alone needs AnyCluster,
        observing::prometheus_scrapes_the_pods_and_evaluates_the_alerts needs AnyCluster,
        cronjob::the_example_installs_restarts_comes_back_and_uninstalls_from_its_manifests needs Hosts,
        shoots::a_shoot_keeps_its_data_on_a_volume_through_hibernation needs AnyCluster,
        shoots::workers_run_a_service_with_a_name_and_reach_the_api_throughout_an_upgrade needs Hosts,
        availability::no_write_is_lost_to_a_pod_a_node_a_volume_or_an_upgrade needs Hosts,
        tunnel::the_api_server_reaches_workers_that_the_seed_has_no_route_to needs Konnectivity,
    ])
}
