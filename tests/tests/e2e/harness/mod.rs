//! Finds or starts the cluster, and runs the tests on it, one at a time.

mod hosts;
mod own_cluster;
mod programs;
mod release;
mod suite;
mod sweep;

use std::env;
use std::panic::{AssertUnwindSafe, resume_unwind};
use std::process::ExitCode;
use std::time::Instant;

use futures::FutureExt;
use futures::future::LocalBoxFuture;
pub use hosts::{BARE_HOSTS, Hosts, TUNNEL_HOSTS};
use libtest_mimic::{Arguments, Completion, Trial};
pub use programs::output;
pub use release::{CHART, Release};
use serde_json::Value;
pub use suite::{BUSYBOX, Suite, fetch, is_ready, running_pods};

/// Names the cluster. `KUBECONFIG` is never read.
const NAMED_CLUSTER: &str = "TROUPE_E2E_KUBECONFIG";

#[derive(Clone, Copy, PartialEq)]
pub enum Needs {
    AnyCluster,
    /// The suite's own cluster, whose hosts and network it controls.
    Hosts,
    /// That, with Konnectivity's programs.
    Konnectivity,
}

#[derive(Clone, Copy)]
pub struct Test {
    pub name: &'static str,
    pub needs: Needs,
    pub run: fn(&Suite) -> LocalBoxFuture<'_, ()>,
}

pub fn main(tests: &[Test]) -> ExitCode {
    let arguments = Arguments { test_threads: Some(1), ..Arguments::from_args() };
    let trials = |obstacle: Option<&str>| tests.iter().map(|test| trial(*test, obstacle)).collect::<Vec<_>>();
    if arguments.list || trials(None).iter().all(|trial| arguments.is_filtered_out(trial)) {
        return libtest_mimic::run(&arguments, trials(None)).exit_code();
    }
    if env::var_os(NAMED_CLUSTER).is_none() {
        return match block_on(own_cluster::run_this_program()) {
            Ok(code) => code,
            Err(obstacle) => libtest_mimic::run(&arguments, trials(Some(&obstacle))).exit_code(),
        };
    }

    block_on(async { sweep::claim(&Suite::connect().await).await });
    let conclusion = libtest_mimic::run(&arguments, trials(None));
    block_on(async { sweep::give_back(&Suite::connect().await).await });
    conclusion.exit_code()
}

fn trial(test: Test, obstacle: Option<&str>) -> Trial {
    let lack = match test.needs {
        Needs::Hosts | Needs::Konnectivity if Hosts::find().is_none() => Some("needs the suite's own cluster"),
        Needs::Konnectivity if own_cluster::konnectivity().is_none() => {
            Some("needs proxy-server and proxy-agent on PATH")
        }
        _ => None,
    };
    let obstacle = obstacle.or(lack).map(String::from);
    Trial::ignorable_test(test.name, move || match obstacle {
        Some(obstacle) => Ok(Completion::ignored_with(obstacle)),
        None => {
            block_on(run(test));
            Ok(Completion::Completed)
        }
    })
}

async fn run(test: Test) {
    let (started, suite) = (Instant::now(), Suite::connect().await);
    let outcome = AssertUnwindSafe((test.run)(&suite)).catch_unwind().await;
    if outcome.is_err() {
        suite.describe().await;
    }
    sweep::sweep(&suite).await;
    print!("({} s) ", started.elapsed().as_secs());
    outcome.unwrap_or_else(|panic| resume_unwind(panic));
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime").block_on(future)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn condition<'a>(object: &'a Value, type_: &str) -> &'a Value {
    items(&object["status"]["conditions"]).find(|condition| condition["type"] == type_).unwrap_or(&Value::Null)
}
