//! Traces, read back from a real Jaeger.

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use troupe_sandbox::Jaeger;
use troupe_tests::kinds::{CONFIG_MAP, DAEMON, SECRET};
use troupe_tests::{Cluster, Fleet, Lease, Match, Replica, eventually};

use super::{crash_victim, heckle, items, rehearsal, script, snapshot_where};
use crate::runtime::clusters::{ask, put, sees};

const NAME: &str = "k8s.object.name";

pub fn traced(replica: Replica, jaeger: &Jaeger) -> Replica {
    // As a chart leaves it. The tests still find the spans under the program's name.
    let replica = replica.env("OTEL_SERVICE_NAME", "");
    replica.env("OTEL_EXPORTER_OTLP_ENDPOINT", jaeger.otlp_endpoint()).env("OTEL_BSP_SCHEDULE_DELAY", "50")
}

/// Spans in the form of Jaeger's query API.
struct Spans(Vec<Value>);

impl Spans {
    /// Those of every trace that has a span with these attributes.
    async fn search(jaeger: &Jaeger, service: &str, attributes: &[(&str, &str)]) -> anyhow::Result<Self> {
        let traces = jaeger.search(service, attributes).await?;
        Ok(Self(traces.iter().flat_map(|trace| items(&trace["spans"])).cloned().collect()))
    }

    fn named(&self, name: &str) -> impl Iterator<Item = &Value> {
        self.0.iter().filter(move |span| span["operationName"] == name)
    }

    /// The names of the spans from its trace's root down to this one.
    fn lineage(&self, span: &Value) -> String {
        let parent = references(span, "CHILD_OF").next().map(|id| self.0.iter().find(|each| each["spanID"] == *id));
        let name = span["operationName"].as_str().unwrap();
        match parent {
            None => name.to_owned(),
            Some(None) => format!("? > {name}"),
            Some(Some(parent)) => format!("{} > {name}", self.lineage(parent)),
        }
    }
}

fn references<'a>(span: &'a Value, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    let wanted = items(&span["references"]).iter().filter(move |reference| reference["refType"] == kind);
    wanted.map(|reference| &reference["spanID"])
}

fn links(span: &Value) -> Vec<&Value> {
    references(span, "FOLLOWS_FROM").collect()
}

fn field<'a>(fields: &'a Value, key: &str) -> &'a Value {
    let found = items(fields).iter().find(|field| field["key"] == key);
    found.map_or(&Value::Null, |field| &field["value"])
}

#[tokio::test]
async fn a_new_pool_is_one_trace_that_fans_out_to_the_daemons_it_woke() {
    let (cluster, jaeger) = tokio::join!(Cluster::shared(), Jaeger::start());
    let (fleet, jaeger) = (Fleet::new(cluster, 1).await, jaeger.unwrap());
    fleet.apply(fleet.daemon("api", "api:0")).await;
    // A manager that finds all in order writes nothing, so no echo competes with the pool's event.
    let first = fleet.replica().start();
    fleet.wait_until_converged().await;
    for daemon in ["api", "web"] {
        fleet.wait_for(DAEMON, daemon, |daemon| daemon["status"]["nodepools"][0].is_string()).await;
    }
    first.terminate().await;
    let proxy = fleet.proxy();
    let manager = traced(fleet.replica(), &jaeger).through(&proxy).start();
    snapshot_where(&manager, "both daemons to be looked at", |snapshot| {
        snapshot["controllers"][0]["reconciles"].as_u64() >= Some(2)
    })
    .await;

    fleet.apply(fleet.pool(1)).await;
    let spans = eventually("the pool's trace", async || {
        let spans =
            Spans::search(&jaeger, "troupe", &[("k8s.object.kind", "NodePool"), (NAME, &fleet.pool_name(1))]).await?;
        let lineages: Vec<_> = spans.0.iter().map(|span| spans.lineage(span)).collect();
        let is_creation = |lineage: &&String| {
            lineage.starts_with("NodePool added > yurtappdaemon mailbox > yurtappdaemon reconcile > ")
                && lineage.ends_with("POST deployments")
        };
        ensure!(lineages.iter().filter(is_creation).count() == 2, "{lineages:#?}");
        Ok(spans)
    })
    .await;
    let root = spans.named("NodePool added").next().unwrap();
    assert!(spans.0.iter().all(|span| span["traceID"] == root["traceID"]));
    let mut woken: Vec<_> =
        spans.named("yurtappdaemon reconcile").map(|span| field(&span["tags"], NAME).as_str().unwrap()).collect();
    woken.sort_unstable();
    assert_eq!(woken, ["api", "web"]);
    assert!(spans.lineage(spans.named("plan").next().unwrap()).ends_with("reconcile > plan"));

    let sent = proxy.requests(Match::verb("create").resource("deployments"));
    for write in spans.named("POST deployments") {
        assert_eq!(field(&write["tags"], "span.kind"), "client");
        assert_eq!(field(&write["tags"], "http.response.status_code"), 201);
        let [trace, span] = ["traceID", "spanID"].map(|id| write[id].as_str().unwrap());
        let header = Some(format!("00-{trace:0>32}-{span:0>16}-01"));
        assert!(sent.iter().any(|request| request.traceparent == header), "{sent:?}");
        eventually("the echo to link to its write", async || {
            let echoes = Spans::search(
                &jaeger,
                "troupe",
                &[("k8s.object.kind", "Deployment"), ("k8s.namespace.name", fleet.namespace())],
            )
            .await?;
            ensure!(echoes.named("Deployment added").any(|echo| links(echo) == [span]));
            Ok(())
        })
        .await;
    }
    let stored = fleet.list(troupe_tests::kinds::DEPLOYMENT).await;
    assert!(!json!(stored).to_string().contains(root["traceID"].as_str().unwrap()));
}

#[tokio::test]
async fn an_event_of_a_watch_that_was_opened_while_running_begins_a_trace() {
    let (cluster, jaeger) = tokio::join!(Cluster::shared(), Jaeger::start());
    let jaeger = jaeger.unwrap();
    let _manager = traced(rehearsal(&cluster).controllers("follower"), &jaeger).ready().await;
    ask(&cluster, "a", json!({ "kubeconfig": cluster.new_admin().text(), "follow": "it" })).await;
    sees(&cluster, "a", "nothing").await;
    eventually("the event's trace", async || {
        // An event that finds its key queued for another reason becomes a link, so it may take a second one.
        let value = cluster.unique("value");
        put(&cluster, CONFIG_MAP, "it", &value).await;
        sees(&cluster, "a", &value).await;
        let spans = Spans::search(&jaeger, "rehearsal", &[("k8s.object.kind", "ConfigMap"), (NAME, "it")]).await?;
        let lineages: Vec<_> = spans.0.iter().map(|span| spans.lineage(span)).collect();
        let is_whole = |lineage: &String| {
            lineage.starts_with("ConfigMap ")
                && lineage.ends_with(" > follower mailbox > follower reconcile > PATCH serviceaccounts")
        };
        ensure!(lineages.iter().any(is_whole), "{lineages:#?}");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn failures_are_marked_and_retries_and_merged_events_are_links() {
    let (cluster, jaeger) = tokio::join!(Cluster::shared(), Jaeger::start());
    let jaeger = jaeger.unwrap();
    let manager = traced(rehearsal(&cluster), &jaeger).ready().await;
    for (cue, message, error_type, prefix) in
        [("fail", "reconcile failed", "retry", ""), ("panic", "reconcile panicked", "panic", "panicked: ")]
    {
        heckle(&cluster, cue, cue, "größer als <b>").await;
        let logged = manager.wait_for_log_where(message, |entry| entry["controller"] == "heckler").await;
        let in_step = manager.wait_for_log_where("heckling", |entry| entry["span"]["object"] == cue).await;
        assert_eq!([&in_step["span"]["controller"], &in_step["span"]["name"]], ["heckler", "clear throat"]);
        let id = logged["trace_id"].as_str().expect("a trace id in the log");
        let first = eventually("the first attempt and its step", async || {
            let spans = Spans(items(&jaeger.trace(id).await?["spans"]).to_vec());
            let step = spans.named("clear throat").next().context("no step")?;
            let lineage = spans.lineage(step);
            ensure!(lineage.ends_with("heckler mailbox > heckler reconcile > clear throat"), "{lineage}");
            let event = &step["logs"][0]["fields"];
            assert_eq!((field(event, "event"), field(event, "volume")), (&json!("heckling"), &json!(11)));
            spans.named("heckler reconcile").next().cloned().context("no reconcile")
        })
        .await;
        assert_eq!(field(&first["tags"], "error"), true);
        assert_eq!(field(&first["tags"], "error.type"), error_type);
        assert_eq!(field(&first["tags"], "otel.status_description"), format!("{prefix}größer als <b>").as_str());
        eventually("a retry that links to it", async || {
            let attempts =
                Spans::search(&jaeger, "rehearsal", &[("troupe.controller", "heckler"), (NAME, cue)]).await?;
            ensure!(attempts.named("heckler reconcile").any(|retry| links(retry) == [&first["spanID"]]));
            Ok(())
        })
        .await;
    }

    script(&cluster, "held", json!({ "value": "0", "trick": "await-cue" })).await;
    manager.wait_for_log("performing").await;
    for value in 1..=30 {
        script(&cluster, "held", json!({ "value": value.to_string() })).await;
    }
    script(&cluster, "cue", json!({})).await;
    cluster.wait_for(SECRET, "victim-held", |copy| copy["metadata"]["labels"]["value"] == "30").await;
    let most = eventually("a reconcile of merged events", async || {
        let spans = Spans::search(&jaeger, "rehearsal", &[(NAME, "held")]).await?;
        spans.named("victim reconcile").map(|span| links(span).len()).max().filter(|most| *most > 1).context("no links")
    })
    .await;
    assert!(most <= 8, "{most} links");
}

#[tokio::test]
async fn restarts_and_changes_of_leader_are_spans_and_the_exit_flushes_them() {
    let (cluster, jaeger) = tokio::join!(Cluster::shared(), Jaeger::start());
    let jaeger = jaeger.unwrap();
    let manager = rehearsal(&cluster)
        .elected(Lease::LONG)
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", jaeger.otlp_endpoint())
        .env("OTEL_BSP_SCHEDULE_DELAY", "3600000")
        .env("OTEL_SERVICE_NAME", "understudy")
        .env("OTEL_RESOURCE_ATTRIBUTES", "k8s.cluster.name=stage")
        .ready()
        .await;
    crash_victim(&cluster, &manager).await;
    assert!(jaeger.search("understudy", &[]).await.unwrap().is_empty());
    assert!(manager.terminate().await.success());

    eventually("the last spans", async || {
        let spans = Spans::search(&jaeger, "understudy", &[("k8s.cluster.name", "stage")]).await?;
        for name in ["became leader", "stopped leading"] {
            ensure!(spans.named(name).count() == 1, "no {name}");
        }
        let restart = spans.named("victim restart").next().context("no restart")?;
        assert_eq!(field(&restart["tags"], "otel.status_description"), "on cue, in a mapping");
        Ok(())
    })
    .await;
}
