//! `troupe demo`, as a user runs it.

mod shops;

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::ensure;
use k8s_openapi::api::core::v1::Node;
use kube::api::{ApiResource, DynamicObject, PostParams};
use kube::config::Kubeconfig;
use kube::{Api, Client, Config};
use rustix::process::{Pid, Signal, kill_process};
use troupe_manager::api::{NodePool, Seed, YurtAppDaemon};
use troupe_tests::{binary, eventually};

const STAYS_UP: &str = "Press Ctrl-C to stop";

/// Unlike a `Manager`, it shares the test's process group, so only the demo itself can end its children.
struct Demo(Child);

impl Demo {
    fn start(dir: &Path, flags: &[&str]) -> Self {
        let mut command = Command::new(binary("troupe"));
        command.arg("demo").arg("--dir").arg(dir).args(flags).env("NO_COLOR", "1");
        // Meant for a real cluster, it would stop a replica from starting.
        command.env("TROUPE_CONTEXT", "production");
        Self(command.stdout(Stdio::piped()).spawn().unwrap())
    }

    /// What it prints up to the line with `text`.
    fn read_until(&mut self, text: &str) -> String {
        let (mut output, mut stdout) = (String::new(), BufReader::new(self.0.stdout.as_mut().unwrap()));
        while !output.contains(text) {
            assert!(stdout.read_line(&mut output).unwrap() > 0, "no {text:?} in:\n{output}");
        }
        output
    }

    fn stop(mut self, signal: Signal) -> Option<i32> {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
        self.0.wait().unwrap().code()
    }
}

impl Drop for Demo {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// Every program of a demo has its folder among its arguments.
fn processes_in(dir: &Path) -> Vec<String> {
    let listing = Command::new("ps").args(["-A", "-ww", "-o", "args="]).output().unwrap().stdout;
    let listing = String::from_utf8_lossy(&listing);
    listing.lines().filter(|line| line.contains(dir.to_str().unwrap())).map(Into::into).collect()
}

async fn wait_until_none_is_left(dir: &Path) {
    eventually("the demo's processes to end", async || {
        let left = processes_in(dir);
        ensure!(left.is_empty(), "{left:#?}");
        Ok(())
    })
    .await;
}

async fn admin(dir: &Path) -> Client {
    let file = Kubeconfig::read_from(dir.join("kubeconfig")).unwrap();
    let mut config = Config::from_custom_kubeconfig(file, &Default::default()).await.unwrap();
    config.proxy_url = None;
    config.try_into().unwrap()
}

async fn names(client: &Client, resource: &ApiResource) -> Vec<String> {
    let list = Api::<DynamicObject>::all_with(client.clone(), resource).list(&Default::default()).await;
    list.unwrap().into_iter().filter_map(|object| object.metadata.name).collect()
}

#[tokio::test]
async fn the_tour_passes_and_passes_again_in_a_kept_folder() {
    let temporary = tempfile::tempdir().unwrap();
    let dir = temporary.path().join("Jo's demo");
    let mut first = Demo::start(&dir, &[]);
    let output = first.read_until(STAYS_UP);
    for told in [
        r#""troupe" wrote that"#,
        "is back",
        "the canary runs it",
        "cannot pull nginx:missing",
        "crashed",
        "after the signal",
        "/trace/",
        "  yurtappdaemon reconcile",
        "the status of replica",
        r"Jo'\''s demo/kubeconfig'",
    ] {
        assert!(output.contains(told), "no {told:?} in:\n{output}");
    }
    assert_eq!(output.contains("and the Seed has not"), cfg!(local_node));
    let client = admin(&dir).await;
    assert_eq!(names(&client, &ApiResource::erase::<YurtAppDaemon>(&())).await, ["hello"]);
    assert_eq!(first.stop(Signal::INT), Some(0));
    wait_until_none_is_left(&dir).await;

    let mut second = Demo::start(&dir, &["--once"]);
    second.read_until("after the signal");
    assert_eq!(second.0.wait().unwrap().code(), Some(0));
    wait_until_none_is_left(&dir).await;
}

#[tokio::test]
async fn an_empty_demo_outlives_no_sigkill_and_keeps_what_the_user_made() {
    let dir = tempfile::tempdir().unwrap();
    let dir = dir.path();
    let mut empty = Demo::start(dir, &["--empty"]);
    empty.read_until(STAYS_UP);
    let client = admin(dir).await;
    assert!(names(&client, &ApiResource::erase::<NodePool>(&())).await.is_empty());
    assert!(names(&client, &ApiResource::erase::<YurtAppDaemon>(&())).await.is_empty());
    let nodes = names(&client, &ApiResource::erase::<Node>(&())).await;
    assert_eq!(nodes == ["local"], cfg!(local_node));
    assert!(names(&client, &ApiResource::erase::<Seed>(&())).await.is_empty());
    let mut mine = NodePool::default();
    mine.metadata.name = Some("lisbon".into());
    Api::all(client).create(&PostParams::default(), &mine).await.unwrap();
    assert!(processes_in(dir).len() > 5);
    assert_eq!(empty.stop(Signal::KILL), None);
    wait_until_none_is_left(dir).await;

    // The tour wants that name, and must fail rather than take the user's pool.
    let mut tour = Demo::start(dir, &["--once"]);
    tour.read_until("Nodes join their pools");
    assert_eq!(tour.0.wait().unwrap().code(), Some(1));
    wait_until_none_is_left(dir).await;
}

#[tokio::test]
async fn ctrl_c_while_the_control_plane_starts_leaves_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let demo = Demo::start(dir.path(), &["--once"]);
    eventually("the API server to be started", async || {
        ensure!(processes_in(dir.path()).iter().any(|line| line.contains("kube-apiserver")), "not yet");
        Ok(())
    })
    .await;
    assert_eq!(demo.stop(Signal::INT), Some(130));
    wait_until_none_is_left(dir.path()).await;
}
