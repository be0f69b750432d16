//! The step that shows traces and the status page.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::Result;
use serde_json::{Value, json};
use troupe_sandbox::Jaeger;

use super::cluster::{items, observe, text};
use super::narrator::{did, heading, saw, saw_after, say, table};
use super::props::POOLS;
use super::resilience::stunt;
use super::stage::Stage;
use super::stunt::STUNTS;

const TRACE_PATIENCE: Duration = Duration::from_secs(5);
const NAME: &str = "k8s.object.name";

/// Starts Jaeger if possible. The rest of the demo works without it.
pub(super) async fn start_jaeger() -> Option<Jaeger> {
    let started = Instant::now();
    let jaeger = Jaeger::start().await;
    match &jaeger {
        Ok(jaeger) => saw_after(started.elapsed(), &format!("Jaeger is up at {}", jaeger.url())),
        Err(error) => did(&format!("go on without traces: {error}")),
    }
    jaeger.ok()
}

pub(super) async fn explain(stage: &mut Stage) -> Result<()> {
    if let Some(jaeger) = &stage.jaeger {
        did("add a taint to the pool osaka");
        let since = SystemTime::now().duration_since(UNIX_EPOCH)?.as_micros();
        let (mut attempts, mut next_attempt) = (0, Instant::now());
        let (trace, _) = observe("its trace in Jaeger", async || {
            // If the key is already queued, the change is only a link in another trace, so try again with a new change.
            if Instant::now() >= next_attempt {
                (attempts, next_attempt) = (attempts + 1, Instant::now() + TRACE_PATIENCE);
                // A toleration names only the key, so a new value would not concern the daemon.
                let keys = ["solar".to_owned(), format!("typhoon-{attempts}")];
                let taints = keys.map(|key| json!({"key": key, "effect": "NoSchedule"}));
                stage.cluster.patch(&format!("{POOLS}/osaka"), &json!({"spec": {"taints": taints}})).await?;
            }
            let pool = [("k8s.object.kind", "NodePool"), (NAME, "osaka")];
            let mut traces = jaeger.search("troupe", &pool).await?.into_iter();
            Ok(traces.find(|trace| shows_the_taint(trace, since)))
        })
        .await?;
        saw(&format!("one trace has all that this caused: {}", jaeger.trace_url(text(&trace["traceID"]))));
        table(["SPAN", "OBJECT"], &outline(items(&trace["spans"]), &Value::Null, 0));
    }

    did("leave the demo's own controller with an object that it keeps failing on");
    stage.cluster.create(STUNTS, &stunt("stage-fright", true)).await?;
    let leader = stage.leader().await?;
    let leader = &mut stage.replicas[leader];
    leader.wait_for_log("reconcile panicked").await?;
    saw(&format!("it failed, and {leader} shows why at {}", leader.status_url()?));
    Ok(())
}

pub(super) fn suggest_pages(stage: &Stage) {
    heading("In a browser");
    for replica in &stage.replicas {
        if let (Ok(url), Ok(leads)) = (replica.status_url(), replica.leads()) {
            let role = if leads { "leads" } else { "stands by" };
            say(&format!("   {url}  the status of {replica}, which {role}"));
        }
    }
    if let Some(jaeger) = &stage.jaeger {
        say(&format!("   {}/search?service=troupe  every trace", jaeger.url()));
    }
}

/// Whether the trace is complete. A reconcile's span ends last in its branch, and so arrives last.
fn shows_the_taint(trace: &Value, since: u128) -> bool {
    let has = |name| {
        items(&trace["spans"])
            .iter()
            .any(|span| span["operationName"] == name && span["startTime"].as_u64().map(u128::from) >= Some(since))
    };
    ["NodePool updated", "nodepool reconcile", "PATCH nodes", "yurtappdaemon reconcile"].into_iter().all(has)
}

/// The spans beneath `parent`, indented, each with the object that it is about.
fn outline(spans: &[Value], parent: &Value, depth: usize) -> Vec<[String; 2]> {
    let mut children: Vec<_> =
        spans.iter().filter(|span| lookup(&span["references"], "refType", "CHILD_OF")["spanID"] == *parent).collect();
    children.sort_by_key(|span| span["startTime"].as_u64());
    let rows = |span: &Value| {
        let tag = |key| text(&lookup(&span["tags"], "key", key)["value"]);
        let name = format!("{}{}", "  ".repeat(depth), text(&span["operationName"]));
        let row = [name, [tag(NAME), tag("url.path")].concat()];
        std::iter::once(row).chain(outline(spans, &span["spanID"], depth + 1))
    };
    children.into_iter().flat_map(rows).collect()
}

fn lookup<'a>(list: &'a Value, field: &str, value: &str) -> &'a Value {
    items(list).iter().find(|each| each[field] == value).unwrap_or(&Value::Null)
}
