//! The published fault tests find planted bugs, and pass the same operator without them.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use troupe_sandbox::faults::{Failure, FaultTest, Run, Scenario};

use super::*;

/// A guest gets a room and leaves, and may come back.
struct Stay {
    cluster: Cluster,
    bug: &'static str,
    comes_back: bool,
}

impl Scenario for Stay {
    type Operator = Manager;

    fn start(&self, run: &Run, kubeconfig: &Path) -> Result<Manager> {
        let flags = [format!("--bug={}", self.bug), format!("--kubeconfig={}", kubeconfig.display())];
        Ok(rehearsal(&self.cluster.in_namespace(&run.namespace)).controllers("innkeeper").flags(flags).start())
    }

    async fn play(&self, run: &Run) -> Result<()> {
        let inn = self.cluster.in_namespace(&run.namespace);
        let arrive = async || {
            inn.create(CONFIG_MAP.object("ann", json!({}))).await;
            inn.wait_for(CONFIG_MAP, "ann", |guest| guest["metadata"]["annotations"]["room"].is_string()).await;
        };
        arrive().await;
        inn.delete(CONFIG_MAP, "ann").await;
        inn.wait_until_gone(CONFIG_MAP, "ann").await;
        if self.comes_back {
            arrive().await;
        }
        Ok(())
    }

    async fn observe(&self, run: &Run) -> Result<Value> {
        let inn = self.cluster.in_namespace(&run.namespace);
        Ok(json!({ "guests": inn.list(CONFIG_MAP).await.len(), "rooms": inn.list(SECRET).await.len() }))
    }
}

impl Stay {
    async fn new(bug: &'static str, comes_back: bool) -> Self {
        Self { cluster: Cluster::shared().await, bug, comes_back }
    }

    fn test(&self) -> FaultTest<'_> {
        FaultTest::new(self.cluster.sandbox())
    }

    /// A wrong end state stays wrong, so there is no need to wait long.
    async fn failure(&self, test: FaultTest<'_>) -> Failure {
        test.patience(Duration::from_secs(5)).run(self).await.unwrap_err()
    }
}

#[track_caller]
fn assert_says(failure: &Failure, case: &str, parts: &[&str]) {
    assert_eq!(failure.case(), Some(case), "{failure}");
    let replay = format!("TROUPE_FAULTS={case}");
    assert!(parts.iter().chain([&&*replay]).all(|part| failure.to_string().contains(part)), "{failure}");
}

#[tokio::test]
async fn the_operator_passes_without_its_bugs() {
    for (comes_back, writes) in [(false, 5), (true, 8)] {
        let stay = Stay::new("none", comes_back).await;
        let report = stay.test().sample(1).run(&stay).await.unwrap();
        let faults: BTreeSet<_> = report.cases.iter().filter_map(|case| case.split(':').next()).collect();
        assert!(report.writes >= writes && faults.len() == 4, "{report:?}");
    }
}

/// The first run alone has the guest stay twice, so no other makes the second half of its writes.
struct Premiere(Stay, Cell<bool>);

impl Scenario for Premiere {
    type Operator = Manager;

    fn start(&self, run: &Run, kubeconfig: &Path) -> Result<Manager> {
        self.0.start(run, kubeconfig)
    }

    async fn play(&self, run: &Run) -> Result<()> {
        if self.1.take() {
            self.0.play(run).await?;
        }
        self.0.play(run).await
    }

    async fn observe(&self, run: &Run) -> Result<Value> {
        self.0.observe(run).await
    }
}

#[tokio::test]
async fn a_sampled_fault_whose_write_does_not_come_is_reported_and_tried_at_another() {
    let premiere = Premiere(Stay::new("none", false).await, true.into());
    let report = premiere.0.test().sample(1).run(&premiere).await.unwrap();
    assert!(!report.skipped.is_empty() && report.cases.len() == 4, "{report:?}");
}

#[tokio::test]
async fn a_generated_name_is_found_by_a_crash_and_by_a_lost_reply() {
    let stay = Stay::new("generated-name", false).await;
    let twin = ["-  \"rooms\": 0", "+  \"rooms\": 1"];
    let failure = stay.failure(stay.test()).await;
    assert_says(&failure, "crash-before:patch:configmaps:2", &["killed before the server saw `patch configmaps ann`"]);
    for case in ["crash-after:create:secrets:1", "lost-reply:create:secrets:1"] {
        assert_says(&stay.failure(stay.test().only(case)).await, case, &twin);
    }
}

#[tokio::test]
async fn a_missing_finalizer_is_found() {
    let stay = Stay::new("no-finalizer", false).await;
    let says = ["`delete secrets ann`", "the end state is not the undisturbed one", "+  \"rooms\": 1"];
    assert_says(&stay.failure(stay.test()).await, "crash-before:delete:secrets:1", &says);
}

#[tokio::test]
async fn a_delete_from_a_stale_read_is_found_and_the_cure_passes_the_replay() {
    let stay = Stay::new("stale-delete", true).await;
    let failure = stay.test().run(&stay).await.unwrap_err();
    let case = failure.case().unwrap();
    assert!(case.starts_with("stale-caches:"), "{failure}");
    assert_says(&failure, case, &["a successor took over", "`delete secrets ann` succeeded"]);

    let cured = Stay::new("none", true).await;
    let case = "stale-caches:delete:secrets:1";
    assert_says(&stay.test().only(case).run(&stay).await.unwrap_err(), case, &["`delete secrets ann` succeeded"]);
    assert_eq!(cured.test().only(case).run(&cured).await.unwrap().cases, [case]);
}

#[tokio::test]
async fn a_case_that_is_malformed_or_never_comes_is_no_pass() {
    let stay = Stay::new("none", false).await;
    for (case, complaint) in [("crash", "is not a case"), ("lost-reply:create:pods:1", "nothing was tested")] {
        let failure = stay.test().only(case).run(&stay).await.unwrap_err();
        assert!(failure.case().is_none() && failure.to_string().contains(complaint), "{failure}");
    }
}
