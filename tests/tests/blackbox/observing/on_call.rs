//! The status page on a bad day: it shows green only for what it knows.

use anyhow::ensure;
use serde_json::{Value, json};
use troupe_tests::{Cluster, Fault, Lease, Manager, Match, eventually};

use super::browser::Browser;
use super::{address, crash_victim, heckle, rehearsal, script, wait_for_keys};

async fn origin(manager: &Manager) -> String {
    format!("http://{}/", address(manager, "status").await)
}

async fn wait_until(page: &mut Browser, expression: &str, expected: Value) {
    eventually(expression, async || {
        let seen = page.eval(expression).await;
        ensure!(seen == expected, "{seen}");
        Ok(())
    })
    .await;
}

#[tokio::test]
#[cfg_attr(not(chromium), ignore = "chromium is not on PATH")]
async fn a_replica_that_does_not_lead_says_what_it_cannot_know() {
    let cluster = Cluster::shared().await;
    let (proxy, replica) = (cluster.proxy(), rehearsal(&cluster).elected(Lease::SHORT));
    let leader = replica.clone().through(&proxy).start();
    heckle(&cluster, "stuck", "fail", "no luck").await;
    wait_for_keys(&leader, 1).await;
    let standby = replica.through(&proxy).start();
    let mut page = Browser::open(&origin(&standby).await).await;
    page.see("#summary .idle", "Not known here").await;
    page.see("#keys", "Only the leader, ").await;

    let away = proxy.inject(Match::any(), Fault::Cut);
    proxy.cut(Match::any());
    leader.wait_for_log("stopped leading").await;
    for replica in [&standby, &leader] {
        page.call("Page.navigate", json!({ "url": origin(replica).await })).await;
        page.see("#summary .bad", "Not knownThe Lease has been out of reach").await;
        page.see("#keys", "Only a leader knows, and none is in sight").await;
    }
    away.lift();
    wait_until(&mut page, "document.body.innerText.includes('out of reach')", false.into()).await;
}

#[tokio::test]
#[cfg_attr(not(chromium), ignore = "chromium is not on PATH")]
async fn a_crash_stays_in_sight_and_the_search_can_be_shared_and_used_in_an_outage() {
    const BOX_AND_ADDRESS: &str = "[document.getElementById('search').value, location.search]";
    let cluster = Cluster::shared().await;
    let manager = rehearsal(&cluster).start();
    crash_victim(&cluster, &manager).await;
    script(&cluster, "poison", json!({ "trick": "panic" })).await;
    heckle(&cluster, "patient", "wait", "a sign").await;
    heckle(&cluster, "wordy", "fail", &format!("{}the reason", "a long preamble, ".repeat(40))).await;
    wait_for_keys(&manager, 3).await;

    let mut page = Browser::open("about:blank").await;
    let phone = json!({ "width": 360, "height": 640, "deviceScaleFactor": 1, "mobile": false });
    page.call("Emulation.setDeviceMetricsOverride", phone).await;
    page.call("Page.navigate", json!({ "url": format!("{}?search=heckler+failing", origin(&manager).await) })).await;
    page.see("#count", "1 of 3 keys").await;
    page.see("#keys", "the reason").await;
    let in_sight =
        "(({ top }) => top >= 0 && top < innerHeight)(document.querySelector('#keys td').getBoundingClientRect())";
    wait_until(&mut page, in_sight, true.into()).await;
    let clipped = "[...document.querySelectorAll('#keys .message')].some(it => it.scrollHeight > it.clientHeight)";
    assert_eq!(page.eval(clipped).await, false);
    page.see("#actors", "on cue, in a mappingcrashed").await;
    page.see("#actors", "on cue, in reconcilea reconcile panicked").await;

    page.eval("document.querySelector('nav a').click()").await;
    page.press("/", 191).await;
    page.press("Escape", 27).await;
    wait_until(&mut page, BOX_AND_ADDRESS, json!(["", ""])).await;
    page.call("Input.insertText", json!({ "text": "waiting" })).await;
    wait_until(&mut page, BOX_AND_ADDRESS, json!(["waiting", "?search=waiting"])).await;
    page.see("#keys", "patient").await;
    page.eval("history.back()").await;
    wait_until(&mut page, BOX_AND_ADDRESS, json!(["heckler failing", "?search=heckler+failing"])).await;
    page.see("#keys", "wordy").await;

    page.eval("document.getElementById('search').focus()").await;
    page.press("Escape", 27).await;
    page.see("#keys", "poison").await;
    manager.terminate().await;
    page.see("#outage", "not answering").await;
    page.call("Input.insertText", json!({ "text": "sign PATIENT" })).await;
    page.see("#count", "1 of 3 keys").await;
    page.see("#keys", "patient").await;
}
