//! One measurement: a leader with a backlog, a standby, and one event.

use std::time::Duration;

use anyhow::Context;
use k8s_openapi::jiff::Timestamp;
use tokio::time::sleep;
use troupe_tests::{Audit, Lease, Signal, eventually};

use super::contender::{BACKLOG, Contender};

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(crate) enum Row {
    Sigterm,
    Sigkill,
    Freeze,
    Outage,
}

impl Row {
    pub(crate) fn title(self, lease: Lease) -> String {
        match self {
            Self::Sigterm => "SIGTERM to the successor's first write, with a backlog".to_owned(),
            Self::Sigkill => "SIGKILL to the successor's first write".to_owned(),
            Self::Freeze => "Writes sent by a leader frozen past its lease, once thawed".to_owned(),
            Self::Outage => format!("API server ready after {:?} away, to the first write", outage(lease)),
        }
    }
}

fn outage(lease: Lease) -> Duration {
    2 * lease.duration
}

#[derive(Debug)]
pub(crate) struct Outcome {
    /// Seconds, or a count of writes.
    pub(crate) value: f64,
    pub(crate) leader_exited: bool,
}

pub(crate) async fn run(contender: &Contender, row: Row) -> Outcome {
    let Contender { cluster, lease, .. } = contender;
    contender.reset().await;
    let mut leader = contender.start().await;
    first_write(contender, &[leader.user()], Timestamp::MIN).await;
    let standby = contender.start().await;
    // The event falls anywhere in the cycle of renewals.
    sleep(Duration::from_secs(1) + lease.retry_period.mul_f64(fastrand::f64())).await;
    let done = cluster.audit().await.by(leader.user()).resource(contender.children()).verb("create").len();
    assert!(done < BACKLOG / 2, "the standby took so long to start that the backlog is nearly gone");

    let start = Audit::now();
    let value = match row {
        Row::Sigterm | Row::Sigkill => {
            leader.signal(if matches!(row, Row::Sigterm) { Signal::Terminate } else { Signal::Kill });
            first_write(contender, &[standby.user()], start).await.duration_since(start).as_secs_f64()
        }
        Row::Freeze => {
            leader.signal(Signal::Stop);
            first_write(contender, &[standby.user()], start).await;
            let thawed = Audit::now();
            leader.signal(Signal::Continue);
            sleep(lease.renew_deadline + lease.retry_period).await;
            cluster.audit().await.since(thawed).by(leader.user()).writes().len() as f64
        }
        Row::Outage => {
            cluster.sandbox().api_server().stop().await;
            sleep(outage(*lease)).await;
            let restarted = Audit::now();
            cluster.sandbox().api_server().start().await.unwrap_or_else(|error| panic!("{error}"));
            // The server takes requests a little before it reports ready, so this can be negative.
            let ready = Audit::now();
            first_write(contender, &[leader.user(), standby.user()], restarted)
                .await
                .duration_since(ready)
                .as_secs_f64()
        }
    };
    Outcome { value, leader_exited: leader.has_exited() }
}

/// When the first child that one of these users created since then arrived.
async fn first_write(contender: &Contender, users: &[&str], since: Timestamp) -> Timestamp {
    eventually("a first write", async || {
        // Looking seldom keeps the benchmark's own work out of what it measures.
        sleep(Duration::from_secs(1)).await;
        let writes = contender.cluster.audit().await.since(since).writes().resource(contender.children()).succeeded();
        writes.iter().find(|write| users.contains(&write.user.as_str())).map(|write| write.received).context("none yet")
    })
    .await
}
