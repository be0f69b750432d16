//! The status page, in a real browser.

use anyhow::ensure;
use serde_json::json;
use troupe_sandbox::Jaeger;
use troupe_tests::{Cluster, Lease, Manager, Signal, eventually, kinds::CONFIG_MAP};

use super::browser::Browser;
use super::{ROLE, address, crash_victim, heckle, rehearsal, script, wait_for_keys};

const NAME: &str = r#"<img src=x onerror="window.ran=1">"#;
const ERROR: &str = r#"</td><script>window.ran=1</script><b class="injected">&amp;"#;

#[tokio::test]
#[cfg_attr(not(chromium), ignore = "chromium is not on PATH")]
async fn the_page_shows_a_live_manager_and_says_when_it_is_gone() {
    let (cluster, jaeger) = tokio::join!(Cluster::shared(), Jaeger::start());
    let jaeger = jaeger.unwrap();
    let manager = super::traces::traced(rehearsal(&cluster), &jaeger)
        .flag(format!("--status-trace-url={}", jaeger.trace_url("{id}")))
        .elected(Lease::LONG)
        .start();
    let origin = format!("http://{}/", address(&manager, "status").await);
    let mut page = Browser::open(&origin).await;
    page.see("#summary", "This replica").await;
    page.see("#keys", "No key is failing or waiting").await;

    crash_victim(&cluster, &manager).await;
    page.see("#tree", "1 restart").await;
    page.see("#actors", "on cue, in a mapping").await;
    events_flow(&cluster, &mut page).await;
    text_stays_text(&cluster, &mut page).await;
    the_keyboard_reaches_a_trace(&cluster, &mut page, &jaeger).await;
    it_fits_the_screen_and_its_theme(&mut page).await;
    a_crowd_is_cut_short(&cluster, &manager, &mut page).await;

    // The log has what failed to load, and what the content security policy blocked.
    let faults = ["Runtime.exceptionThrown", "Log.entryAdded"].map(|kind| page.events(kind));
    assert!(faults.iter().all(Vec::is_empty), "{faults:?}");
    let requests = page.events("Network.requestWillBeSent");
    let urls: Vec<_> = requests.iter().map(|sent| sent["request"]["url"].as_str().unwrap()).collect();
    assert!(urls.len() > 10 && urls.iter().all(|url| url.starts_with(&origin)), "{urls:?}");

    manager.signal(Signal::Stop);
    page.see("#outage", "not answering: no reply").await;
    manager.signal(Signal::Continue);
    page.see("#connection", "Live").await;
    manager.terminate().await;
    page.see("#outage", "not answering: the connection failed").await;
    page.see("#actors", "heckler").await;
}

#[tokio::test]
#[cfg_attr(not(chromium), ignore = "chromium is not on PATH")]
async fn the_page_shows_each_webhook_with_its_last_failure() {
    let cluster = Cluster::shared().await;
    let own = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let (namespace, map) = (cluster.namespace(), CONFIG_MAP.object("guest", json!({})));
    let flags = [
        format!("--webhook-bind-address={own}"),
        format!("--webhook-url=https://{own}"),
        format!("--webhook-namespace={namespace}"),
    ];
    let manager = rehearsal(&cluster).controllers("usher").flags(flags).start();
    let mut page = Browser::open(&format!("http://{}/", address(&manager, "status").await)).await;
    page.see("#webhooks td:nth-child(1)", "validate.configmaps.usher").await;
    page.see("#certificate", "The certificate expires in").await;
    page.see("#actors", "rehearsal-webhooks does not exist").await;

    // It covers this namespace alone, since the cluster is shared.
    let hook = json!({
        "name": "validate.configmaps.usher", "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "clientConfig": { "url": format!("https://{own}/validate.configmaps.usher") },
        "rules": [{ "operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"] }],
        "namespaceSelector": { "matchLabels": { "kubernetes.io/metadata.name": namespace } }, "failurePolicy": "Ignore",
    });
    let configuration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": { "name": "rehearsal-webhooks" }, "webhooks": [hook],
    });
    cluster.sandbox().apply(&configuration.to_string()).await.unwrap();
    eventually("the failure, as text", async || {
        cluster.create(map.clone()).await;
        cluster.delete(CONFIG_MAP, "guest").await;
        let shown = page.eval("document.querySelector('#webhooks .message').textContent").await;
        ensure!(shown.as_str().is_some_and(|shown| shown.contains("<b>sold out</b>")), "{shown}");
        Ok(())
    })
    .await;
}

async fn events_flow(cluster: &Cluster, page: &mut Browser) {
    let wire =
        r#"document.querySelector('[data-key="informer configmaps controller victim"].flowing path').getTotalLength()"#;
    eventually("events to flow from configmaps to the victim", async || {
        script(cluster, "busy", json!({ "value": cluster.unique("v") })).await;
        ensure!(page.eval(wire).await.as_f64() > Some(0.0));
        Ok(())
    })
    .await;
    eventually("a line in the victim's charts", async || {
        let lines = r#"document.querySelectorAll('[data-key="controller victim"] polyline').length"#;
        ensure!(page.eval(lines).await == 3);
        Ok(())
    })
    .await;
}

async fn text_stays_text(cluster: &Cluster, page: &mut Browser) {
    heckle(cluster, NAME, "fail", ERROR).await;
    heckle(cluster, "patient", "wait", &format!("a sign {ERROR}")).await;
    heckle(cluster, "nervous", "panic", &format!("{ERROR} {}", "w".repeat(5000))).await;
    page.see("#keys td:nth-child(1)", NAME).await;
    page.see("#keys td:nth-child(3)", &format!("Waits for a sign {ERROR}")).await;
    page.see("#keys td:nth-child(5)", "in ").await;
    page.see("#actors", ERROR).await;
    page.see("#tree", ERROR).await;
    let injected = "[window.ran ?? 0, document.querySelectorAll('main :is(img, script, b)').length]";
    assert_eq!(page.eval(injected).await, json!([0, 0]));
}

async fn the_keyboard_reaches_a_trace(cluster: &Cluster, page: &mut Browser, jaeger: &Jaeger) {
    page.press("/", 191).await;
    page.call("Input.insertText", json!({ "text": "A SIGN </td>" })).await;
    page.see("#count", "1 of 3 keys").await;
    page.press("Tab", 9).await;
    // The row changes under the focus, which must stay.
    let words = json!({ "metadata": { "annotations": { "wait": "a sign </td> at last" } } });
    cluster.patch(ROLE, "patient", words).await;
    page.see("#keys", "at last").await;

    let link = page.eval("document.activeElement.href").await;
    let id = link.as_str().and_then(|link| link.strip_prefix(&jaeger.trace_url("")));
    let id = id.unwrap_or_else(|| panic!("the focus is on {link}"));
    eventually("the linked trace", async || {
        ensure!(jaeger.trace(id).await?.to_string().contains("patient"));
        Ok(())
    })
    .await;
    page.press("/", 191).await;
    page.press("Escape", 27).await;
    page.see("#keys", "nervous").await;
}

async fn it_fits_the_screen_and_its_theme(page: &mut Browser) {
    let mut backgrounds = Vec::new();
    for (width, scheme) in [(320, "dark"), (1280, "light")] {
        let screen = json!({ "width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false });
        page.call("Emulation.setDeviceMetricsOverride", screen).await;
        let theme = json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] });
        page.call("Emulation.setEmulatedMedia", theme).await;
        let overflow = "[innerWidth, document.documentElement.scrollWidth - document.documentElement.clientWidth]";
        eventually("no sideways scrolling", async || {
            let seen = page.eval(overflow).await;
            ensure!(seen == json!([width, 0]), "{seen}");
            Ok(())
        })
        .await;
        let red = "parseInt(getComputedStyle(document.body).backgroundColor.slice(4))";
        backgrounds.push(page.eval(red).await.as_u64().unwrap());
    }
    assert!(backgrounds[0] < 64 && backgrounds[1] > 192, "{backgrounds:?}");
}

async fn a_crowd_is_cut_short(cluster: &Cluster, manager: &Manager, page: &mut Browser) {
    heckle(cluster, "ringleader", "crowd", "1000").await;
    wait_for_keys(manager, 1003).await;
    page.see("#count", "1,003 keys; the first 200 are shown").await;
    assert_eq!(page.eval("document.querySelectorAll('#keys tbody tr').length").await, 200);
}
