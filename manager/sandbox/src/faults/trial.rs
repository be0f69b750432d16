//! Playing a scenario once, with one fault or with none.

use std::cell::RefCell;
use std::future::pending;
use std::iter;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use futures::FutureExt;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{Api, ListParams, ObjectMeta, PostParams};
use serde_json::Value;
use similar::TextDiff;
use tokio::time::sleep;

use super::case::{Case, Disturbance, describe, fault_points};
use super::instance::{Instance, Selections, selection, succeeded};
use super::scenario::{Run, Scenario};
use crate::proxy::{Fault, FaultRule, Match, Proxy, Request};
use crate::sandbox::Sandbox;

/// How long an operator must write nothing to count as finished.
const QUIET: Duration = Duration::from_secs(1);
const LONGEST_POLL: Duration = Duration::from_millis(250);
/// Like `QUIET`, for the undisturbed run, which has no end state to compare with yet.
const SETTLED: Duration = Duration::from_secs(2);
/// An operator may retry without end while its caches are stale, so they catch up after this long at the latest.
const LONGEST_STALENESS: Duration = Duration::from_secs(3);

/// What the undisturbed run showed.
pub(super) struct Baseline {
    pub(super) writes: Vec<Request>,
    state: Value,
    /// What an operator watches in the end state.
    watches: Selections,
    /// What it watched at any time.
    caches: Selections,
}

pub(super) struct Trial<'a, S> {
    sandbox: &'a Sandbox,
    scenario: &'a S,
    patience: Duration,
    /// The write that the present run's fault has struck.
    struck: RefCell<Option<Request>>,
}

impl<'a, S: Scenario> Trial<'a, S> {
    pub(super) fn new(sandbox: &'a Sandbox, scenario: &'a S, patience: Duration) -> Self {
        Self { sandbox, scenario, patience, struck: RefCell::default() }
    }

    pub(super) async fn undisturbed(&self, may_write_on_restart: bool) -> Result<Baseline> {
        self.in_new_run(async |run| {
            let first = self.start(run, self.proxy()?)?;
            self.scenario.play(run).await?;
            self.wait_until_settled(run, &first).await?;
            let (writes, caches) = (first.proxy.requests(fault_points()), first.watches(run));
            let state = self.scenario.observe(run).await?;
            drop(first);

            let successor = self.start(run, self.proxy()?)?;
            self.wait_until_settled(run, &successor).await?;
            compare(&state, &self.scenario.observe(run).await?).context("a restart changed the end state")?;
            let idle = successor.proxy.requests(fault_points().and(succeeded));
            let idle: Vec<_> = idle.iter().map(describe).collect();
            ensure!(may_write_on_restart || idle.is_empty(), "after a restart the operator wrote: {}", idle.join(", "));
            Ok(Baseline { writes, state, watches: successor.watches(run), caches })
        })
        .await
    }

    /// Runs one case. Also returns the write at which the fault was injected, if the run made it.
    pub(super) async fn disturbed(&self, case: &Case, baseline: &Baseline) -> (Option<Request>, Result<()>) {
        let result = self.in_new_run(async |run| {
            let proxy = self.proxy()?;
            let fault = match case.disturbance {
                Disturbance::CrashBefore | Disturbance::StaleCaches => Fault::Hold,
                Disturbance::CrashAfter => Fault::HoldReply,
                Disturbance::LostReply => Fault::LoseReply,
            };
            let trap = proxy.inject(case.write(), fault);
            let first = self.start(run, proxy)?;
            match case.disturbance {
                Disturbance::CrashBefore | Disturbance::CrashAfter => self.crash(run, first, &trap, baseline).await,
                Disturbance::LostReply => {
                    self.finish(run, &first, baseline, async {
                        self.sprung(&trap).await;
                        Ok(())
                    })
                    .await
                }
                Disturbance::StaleCaches => self.hand_over(run, first, trap, baseline).await,
            }
        });
        let result = result.await;
        (self.struck.take(), result)
    }

    async fn crash(
        &self,
        run: &Run,
        first: Instance<S::Operator>,
        trap: &FaultRule,
        baseline: &Baseline,
    ) -> Result<()> {
        let (mut play, mut played) = (pin!(self.scenario.play(run)), false);
        let story = async {
            play.as_mut().await?;
            played = true;
            self.settle(run, &first, baseline).await
        };
        tokio::select! {
            biased;
            () = self.sprung(trap) => drop(first),
            ended = story => return ended,
        }
        let successor = self.start(run, self.proxy()?)?;
        if !played {
            play.await?;
        }
        successor.wait_until_watching(run, &baseline.watches, self.patience).await?;
        self.settle(run, &successor, baseline).await
    }

    async fn hand_over(
        &self,
        run: &Run,
        first: Instance<S::Operator>,
        trap: FaultRule,
        baseline: &Baseline,
    ) -> Result<()> {
        let mut past = None;
        let note_the_version = async {
            self.sprung(&trap).await;
            let any = Api::<Namespace>::all(run.client.clone()).list_metadata(&ListParams::default().limit(1)).await?;
            past = any.metadata.resource_version;
            trap.lift();
            Ok(())
        };
        self.finish(run, &first, baseline, note_the_version).await?;
        drop(first);
        let Some(past) = past else {
            self.struck.take();
            return Ok(());
        };

        let (proxy, caches, namespace) = (self.proxy()?, baseline.caches.clone(), run.namespace.clone());
        proxy.rewind(past, Match::any().and(move |list| caches.contains(&selection(list, &namespace))));
        let stall = proxy.inject(Match::verb("watch"), Fault::Stall);
        let successor = self.start(run, proxy)?;
        successor.wait_until_watching(run, &baseline.watches, self.patience).await?;
        ensure!(
            successor.proxy.has_rewound(),
            "its caches could not be made stale, since it filled none with a list; turn streaming lists off for this test"
        );
        _ = retry(LONGEST_STALENESS, async || successor.stays_quiet(successor.writes().len(), QUIET / 2).await).await;
        successor.destroyed_nothing()?;
        stall.lift();
        self.settle(run, &successor, baseline).await?;
        successor.destroyed_nothing()
    }

    /// Plays the scenario to its end state with one operator, while `meanwhile` runs for as far as it gets.
    async fn finish(
        &self,
        run: &Run,
        operator: &Instance<S::Operator>,
        baseline: &Baseline,
        meanwhile: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        tokio::select! {
            biased;
            failed = async { meanwhile.await?; pending().await } => failed,
            ended = async { self.scenario.play(run).await?; self.settle(run, operator, baseline).await } => ended,
        }
    }

    async fn sprung(&self, trap: &FaultRule) {
        while trap.hits().is_empty() {
            sleep(Duration::from_millis(2)).await;
        }
        self.struck.replace(trap.hits().pop());
    }

    async fn settle(&self, run: &Run, operator: &Instance<S::Operator>, baseline: &Baseline) -> Result<()> {
        retry(self.patience, async || {
            let earlier = operator.writes().len();
            compare(&baseline.state, &self.scenario.observe(run).await?)
                .context("the end state is not the undisturbed one")?;
            operator.stays_quiet(earlier, QUIET).await
        })
        .await
    }

    async fn wait_until_settled(&self, run: &Run, operator: &Instance<S::Operator>) -> Result<()> {
        operator.wait_until_watching(run, &Selections::new(), self.patience).await?;
        retry(self.patience, async || operator.stays_quiet(operator.writes().len(), SETTLED).await).await
    }

    /// Turns a panic, as of an assertion or of `eventually`, into an error. A run that failed is not cleaned up.
    async fn in_new_run<T>(&self, body: impl AsyncFnOnce(&Run) -> Result<T>) -> Result<T> {
        let suffix: String = iter::repeat_with(fastrand::lowercase).take(6).collect();
        let run = Run { client: self.sandbox.client().await?, namespace: format!("run-{suffix}") };
        let metadata = ObjectMeta { name: Some(run.namespace.clone()), ..ObjectMeta::default() };
        Api::all(run.client.clone())
            .create(&PostParams::default(), &Namespace { metadata, ..Namespace::default() })
            .await?;
        let whole = async {
            self.scenario.arrange(&run).await?;
            let result = body(&run).await?;
            self.scenario.clean_up(&run).await.map(|()| result)
        };
        AssertUnwindSafe(whole).catch_unwind().await.unwrap_or_else(|panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied());
            Err(anyhow!("the scenario panicked: {}", text.unwrap_or("with no message")))
        })
    }

    fn proxy(&self) -> Result<Proxy> {
        Ok(self.sandbox.proxy(self.sandbox.api_server())?)
    }

    fn start(&self, run: &Run, proxy: Proxy) -> Result<Instance<S::Operator>> {
        Instance::start(self.sandbox, self.scenario, run, proxy).context("cannot start the operator")
    }
}

/// Repeats `check` until it succeeds, or fails when it was begun after `patience` had passed.
async fn retry(patience: Duration, mut check: impl AsyncFnMut() -> Result<()>) -> Result<()> {
    let began = Instant::now();
    loop {
        let is_last = began.elapsed() >= patience;
        match check().await {
            Err(_) if !is_last => sleep((began.elapsed() / 8).clamp(Duration::from_millis(10), LONGEST_POLL)).await,
            result => return result,
        }
    }
}

fn compare(expected: &Value, found: &Value) -> Result<()> {
    let difference = || {
        let [expected, found] = [expected, found].map(|state| format!("{state:#}\n"));
        TextDiff::from_lines(&expected, &found).unified_diff().header("expected", "found").to_string()
    };
    ensure!(expected == found, "\n{}", difference().trim_end());
    Ok(())
}
