//! What an operator can see: traces, metrics, the status page and `status`.

mod browser;
mod collector;
mod command;
mod greeter;
mod jaeger;
mod listeners;
mod logs;
pub mod metrics;
mod on_call;
mod page;
mod secure_metrics;
mod traces;

use anyhow::ensure;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use troupe_tests::{Cluster, Kind, Manager, Replica, binary, eventually, kinds::CONFIG_MAP};

const ROLE: Kind = Kind::new("rbac.authorization.k8s.io/v1", "Role");

fn rehearsal(cluster: &Cluster) -> Replica {
    cluster.manager().program(binary("rehearsal")).controllers("victim,heckler").in_own_namespace()
}

/// Has the heckler `fail`, `wait` or `panic` in these words, or bring a `crowd` of so many failing keys.
async fn heckle(cluster: &Cluster, name: &str, cue: &str, words: &str) {
    let fields = json!({ "metadata": { "annotations": { cue: words } } });
    cluster.create(ROLE.object(name, fields)).await;
}

async fn script(cluster: &Cluster, name: &str, data: Value) {
    cluster.apply(CONFIG_MAP.object(name, json!({ "data": data }))).await;
}

/// Makes the victim's actor crash once, and waits for its restart.
async fn crash_victim(cluster: &Cluster, manager: &Manager) {
    script(cluster, "crash", json!({ "value": "1" })).await;
    cluster.wait_for(troupe_tests::kinds::SECRET, "victim-crash", |_| true).await;
    script(cluster, "crash", json!({ "value": "1", "trick": "panic-in-mapping" })).await;
    manager.wait_for_log("actor restarted").await;
}

/// Where the `probes`, `metrics` or `status` listener is.
async fn address(manager: &Manager, listener: &str) -> String {
    let entry = manager.wait_for_log(&format!("serving {listener}")).await;
    entry["address"].as_str().unwrap().to_owned()
}

struct Reply {
    status: u16,
    head: String,
    body: String,
}

/// Sends these very bytes.
async fn exchange(address: &str, request: impl AsRef<[u8]>) -> Reply {
    let mut stream = TcpStream::connect(address).await.unwrap();
    // A server that refuses a request may hang up before it has all been sent.
    _ = stream.write_all(request.as_ref()).await;
    let mut reply = Vec::new();
    _ = stream.read_to_end(&mut reply).await;
    let reply = String::from_utf8(reply).unwrap();
    let (head, body) = reply.split_once("\r\n\r\n").expect("an HTTP reply");
    Reply { status: head.split(' ').nth(1).unwrap().parse().unwrap(), head: head.to_owned(), body: body.to_owned() }
}

pub(crate) async fn get(manager: &Manager, listener: &str, path: &str) -> String {
    let address = address(manager, listener).await;
    let reply = exchange(&address, format!("GET {path} HTTP/1.1\r\nHost: {address}\r\n\r\n")).await;
    assert_eq!(reply.status, 200, "{path}: {}", reply.body);
    reply.body
}

pub(crate) async fn snapshot_where(manager: &Manager, what: &str, test: impl Fn(&Value) -> bool) -> Value {
    eventually(what, async || {
        let snapshot = serde_json::from_str(&get(manager, "status", "/status.json").await)?;
        ensure!(test(&snapshot), "{snapshot:.3000}", snapshot = snapshot.to_string());
        Ok(snapshot)
    })
    .await
}

async fn wait_for_keys(manager: &Manager, count: u64) -> Value {
    // Each thousand gets a wait of its own, which is enough on a busy machine too.
    for reached in (1000..count).step_by(1000) {
        let test = |snapshot: &Value| snapshot["keysTotal"].as_u64() >= Some(reached);
        snapshot_where(manager, &format!("{reached} of {count} keys"), test).await;
    }
    let what = format!("{count} failing or waiting keys");
    snapshot_where(manager, &what, |snapshot| snapshot["keysTotal"] == count).await
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
