//! What a call is told and answers, and what happens when one goes wrong.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use futures::FutureExt;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tokio_rustls::client::TlsStream;
use troupe_sandbox::{PATIENCE, eventually};

use crate::certificates::{bundle, connect};
use crate::site::{MAPS, Replica, Site, assert_refused, door, doors, printed};

const VALIDATOR: &str = "validate.configmaps.doorman";

#[tokio::test]
async fn writes_are_defaulted_validated_and_converted() -> Result<()> {
    let site = Site::new(&[]).await?;
    let replica = site.start("only", &[])?;
    site.route_to(&[&replica]).await;
    site.until_called().await;

    // The defaulter's type knows neither `binaryData` nor `immutable`, and `data` is not there to add to.
    let metadata = json!({ "name": "map", "labels": { "keep": "yes" } });
    let map = json!({ "metadata": metadata, "binaryData": { "logo": "AAEC" }, "immutable": false });
    let mut map = site.send("POST", MAPS, map).await?;
    assert_eq!(
        json!([map["data"], map["binaryData"], map["immutable"]]),
        json!([{ "colour": "red" }, { "logo": "AAEC" }, false])
    );

    assert_eq!(site.try_map("tell").await?.1, [r#"299 - "admin was= dry=true cached=true""#]);
    map["data"] = json!({ "do": "tell", "colour": "blue" });
    let (_, warnings) = site.exchange("PUT", &format!("{MAPS}/map"), map).await?;
    assert_eq!(warnings, [r#"299 - "admin was=red dry=false cached=true""#]);

    let denial: Value = site.try_map("deny").await.expect_err("a denial").to_string().parse()?;
    let fields: Vec<_> =
        denial["details"]["causes"].as_array().context("no causes")?.iter().map(|it| &it["field"]).collect();
    assert_eq!(json!([denial["code"], denial["reason"], fields]), json!([422, "Invalid", ["data.do", "data.colour"]]));

    assert_refused(site.send("DELETE", &format!("{MAPS}/map"), Value::Null).await, "metadata: never");
    site.send("POST", MAPS, json!({ "metadata": { "name": "unlabelled" } })).await?;
    site.send("DELETE", &format!("{MAPS}/unlabelled"), Value::Null).await?;

    // Applied in two versions by two managers, the object is converted in parts, of which the empty width does not parse.
    let apply = async |version: &str, manager: &str, spec: Value| {
        let path = format!("{}/front?fieldManager={manager}", doors(version));
        site.send("PATCH", &path, door(version, "front", spec)).await
    };
    apply("v1", "one", json!({ "width": "80", "colour": "green" })).await?;
    apply("v2", "two", json!({ "width": 80 })).await?;
    assert_eq!(apply("v1", "one", json!({ "width": "80" })).await?["spec"], json!({ "width": "80" }));
    assert_eq!(apply("v2", "two", json!({ "width": 80, "colour": "red" })).await?["spec"]["colour"], "red");
    assert_eq!(site.get(&doors("v3")).await?["items"][0]["spec"], json!({ "width": [80], "colour": "red" }));

    let forgetful = site.send("POST", &doors("v3"), door("v3", "back", json!({ "width": [1] }))).await;
    assert_refused(forgetful, "must pass the metadata on");
    site.send("POST", &doors("v1"), door("v1", "odd", json!({ "width": "wide" }))).await?;
    let cause = "cannot convert default/odd from example.com/v1 to example.com/v2: invalid digit";
    assert_refused(site.get(&format!("{}/odd", doors("v2"))).await, cause);

    assert_eq!(site.audit()?.iter().find(|request| request["responseStatus"]["code"] == 403), None);
    Ok(())
}

#[tokio::test]
async fn a_fault_fails_its_own_call_and_is_reported() -> Result<()> {
    let (site, (collector, spans)) = (Site::new(&[]).await?, collector().await?);
    let replica =
        site.start("only", &[("OTEL_EXPORTER_OTLP_ENDPOINT", &collector), ("OTEL_BSP_SCHEDULE_DELAY", "100")])?;
    site.route_to(&[&replica]).await;
    site.until_called().await;
    site.send("POST", &doors("v2"), door("v2", "jammed", json!({ "width": 1 }))).await?;
    replica.logged("reconciling jammed").await;

    // The cache that the validator reads goes on, though its controller is blocked.
    site.send("POST", "/api/v1/namespaces", json!({ "metadata": { "name": "later" } })).await?;
    eventually("the new namespace to be cached", async || {
        let map = json!({ "metadata": { "name": "trial" }, "data": { "do": "tell" } });
        let (_, warnings) = site.exchange("POST", "/api/v1/namespaces/later/configmaps?dryRun=All", map).await?;
        ensure!(warnings.concat().contains("cached=true"), "{warnings:?}");
        Ok(())
    })
    .await;

    assert_refused(site.try_map("panic").await, "the webhook panicked: as asked");
    assert_refused(site.try_map("fail").await, "as asked");
    let stuck = async { tokio::join!(site.try_map("hang"), site.try_map("block")) };
    let meanwhile = eventually("two calls to be under way", async || {
        ensure!(validator(&replica).await?["inFlight"] == 2);
        Ok(())
    });
    let ((hung, blocked), other) = tokio::join!(stuck, meanwhile.then(|()| site.try_map("")));
    other?;
    assert!(hung.is_err() && blocked.is_err());
    // That thread is still blocked.
    site.try_map("").await?;
    assert_refused(site.try_map("deny").await, "not today");
    site.send("POST", "/api/v1/namespaces/default/serviceaccounts", json!({ "metadata": { "name": "let-in" } }))
        .await?;

    let authority = bundle(&site).await?;
    // The API server has a timeout too, so only a direct call shows that ours works.
    for stream in [
        call(&replica, &authority, VALIDATOR, "hang", 0).await?,
        call(&replica, &authority, VALIDATOR, "block", 0).await?,
    ] {
        let reply = reply_on(stream).await?;
        assert!(reply.starts_with("HTTP/1.1 504") && reply.ends_with("did not answer within 4 s"), "{reply}");
    }
    let post = format!("POST /{VALIDATOR} HTTP/1.1\r\nConnection: close\r\nContent-Length:");
    for (request, answer) in [
        (format!("{post} {}\r\n\r\n", (7 << 20) + 1), "larger than the limit of 7 MiB"),
        (format!("{post} 2\r\n\r\n{{}}"), "the body is not a review"),
        ("POST /other HTTP/1.1\r\nConnection: close\r\n\r\n".into(), "no such webhook"),
    ] {
        let (mut stream, mut reply) = (connect(&replica, &authority).await?, String::new());
        stream.write_all(request.as_bytes()).await?;
        stream.read_to_string(&mut reply).await?;
        assert!(reply.starts_with("HTTP/1.1 4") && reply.contains(answer), "{reply}");
    }

    let metrics = replica.get("metrics", "/metrics").await?;
    for line in [
        format!("controller_runtime_webhook_requests_total{{code=\"500\",webhook=\"/{VALIDATOR}\"}} 2\n"),
        format!("controller_runtime_webhook_requests_total{{code=\"413\",webhook=\"/{VALIDATOR}\"}} 1\n"),
        format!("controller_runtime_webhook_latency_seconds_count{{webhook=\"/{VALIDATOR}\"}} "),
        format!("troupe_webhook_denials_total{{webhook=\"/{VALIDATOR}\"}} 1\n"),
        "troupe_webhook_failures_total{webhook=\"/validate.serviceaccounts.doorman\"} 1\n".into(),
        "controller_runtime_webhook_panics_total 1\n".into(),
    ] {
        assert!(metrics.contains(&line), "{line}in {metrics}");
    }
    let status = printed(&["status", &format!("--status-bind-address={}", replica.address("status").await)]);
    for text in [VALIDATOR, "The certificate expires in 36", "out of order"] {
        assert!(status.contains(text), "{status}");
    }
    eventually("the spans", async || {
        let spans = String::from_utf8_lossy(&spans.lock()).into_owned();
        let wanted = [&format!("webhook {VALIDATOR}"), "k8s.object.name", "let-in", "the webhook panicked: as asked"];
        ensure!(wanted.iter().all(|text| spans.contains(text)), "{spans}");
        Ok(())
    })
    .await;
    Ok(())
}

#[tokio::test]
async fn a_webhook_that_has_used_up_its_memory_leaves_the_others_theirs() -> Result<()> {
    const LARGE: usize = 6 << 20;
    let site = Site::new(&[]).await?;
    let replica = site.start("only", &[])?;
    site.route_to(&[&replica]).await;
    site.until_called().await;

    // A blocked call keeps its share for ever.
    let (authority, mut calls) = (bundle(&site).await?, Vec::new());
    let refused = format!("requests_total{{code=\"503\",webhook=\"/{VALIDATOR}\"}}");
    while !replica.get("metrics", "/metrics").await?.contains(&refused) {
        assert!(calls.len() < 40, "the validator's calls have no limit");
        calls.push(call(&replica, &authority, VALIDATOR, "block", LARGE).await);
    }
    let reply = reply_on(call(&replica, &authority, "default.configmaps.doorman", "", LARGE).await?).await?;
    assert!(reply.starts_with("HTTP/1.1 200"), "{reply}");
    Ok(())
}

/// Sends a webhook a ConfigMap with this order, and so many spaces after the review.
async fn call(
    replica: &Replica,
    authority: &str,
    hook: &str,
    order: &str,
    spaces: usize,
) -> Result<TlsStream<TcpStream>> {
    let review = json!({ "request": { "object": { "metadata": {}, "data": { "do": order } } } });
    let body = review.to_string() + &" ".repeat(spaces);
    let request = format!("POST /{hook} HTTP/1.1\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    let mut stream = connect(replica, authority).await?;
    stream.write_all(request.as_bytes()).await?;
    stream.flush().await?;
    Ok(stream)
}

async fn reply_on(mut stream: TlsStream<TcpStream>) -> Result<String> {
    let mut reply = String::new();
    timeout(PATIENCE, stream.read_to_string(&mut reply)).await??;
    Ok(reply)
}

async fn validator(replica: &Replica) -> Result<Value> {
    let status = replica.status().await?;
    status["hooks"].as_array().into_iter().flatten().find(|hook| hook["name"] == VALIDATOR).cloned().context("no row")
}

/// Keeps all that is sent to it. Names and messages are plain text within OTLP's protobuf.
async fn collector() -> Result<(String, Arc<Mutex<Vec<u8>>>)> {
    let (listener, received) = (TcpListener::bind("127.0.0.1:0").await?, Arc::new(Mutex::new(Vec::new())));
    let (url, kept) = (format!("http://{}", listener.local_addr()?), received.clone());
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            let mut request = Vec::new();
            while stream.read_buf(&mut request).await.is_ok_and(|read| read > 0) && !is_whole(&request) {}
            _ = stream.write_all(b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n").await;
            kept.lock().extend(request);
        }
    });
    Ok((url, received))
}

fn is_whole(request: &[u8]) -> bool {
    let Some(end) = request.windows(4).position(|four| four == b"\r\n\r\n") else { return false };
    let head = String::from_utf8_lossy(&request[..end]).to_lowercase();
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse::<usize>().ok());
    length.is_some_and(|length| request.len() >= end + 4 + length)
}
