//! One tab of a headless Chromium, driven over its DevTools pipe.

use std::os::fd::OwnedFd;

use anyhow::ensure;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use troupe_sandbox::Process;
use troupe_tests::{PATIENCE, eventually};

/// Chromium reads commands from descriptor 3 and answers on 4. Both become our socket.
const PLUMBING: &str = r#"exec "$@" 3<&1 4>&1 >&2"#;

const FLAGS: [&str; 11] = [
    "--headless",
    "--remote-debugging-pipe",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-dev-shm-usage",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-first-run",
    "--no-proxy-server",
];

pub struct Browser {
    pipe: BufReader<UnixStream>,
    session: Option<Value>,
    calls: u64,
    events: Vec<Value>,
    _process: Process,
    profile: TempDir,
}

impl Browser {
    pub async fn open(url: &str) -> Self {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair().unwrap();
        ours.set_nonblocking(true).unwrap();
        let profile = tempfile::tempdir().unwrap();
        let log = std::fs::File::create(profile.path().join("log")).unwrap();
        let process = Process::spawn("/bin/sh", |command| {
            command
                .args(["-c", PLUMBING, "sh", env!("FOUND_CHROMIUM")])
                .args(FLAGS)
                .arg(format!("--user-data-dir={}", profile.path().display()))
                // Its sandbox refuses to run as root.
                .args(rustix::process::geteuid().is_root().then_some("--no-sandbox"))
                .stdout(OwnedFd::from(theirs))
                .stderr(log);
        });
        let mut browser = Self {
            pipe: BufReader::new(UnixStream::from_std(ours).unwrap()),
            session: None,
            calls: 0,
            events: Vec::new(),
            _process: process.unwrap(),
            profile,
        };
        let tab = browser.call("Target.createTarget", json!({ "url": "about:blank" })).await;
        let attach = json!({ "targetId": tab["targetId"], "flatten": true });
        browser.session = Some(browser.call("Target.attachToTarget", attach).await["sessionId"].take());
        for domain in ["Log", "Network", "Runtime"] {
            browser.call(&format!("{domain}.enable"), json!({})).await;
        }
        browser.call("Page.navigate", json!({ "url": url })).await;
        browser
    }

    /// Any method of the DevTools protocol.
    pub async fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.calls += 1;
        let mut message = json!({ "id": self.calls, "method": method, "params": parameters });
        if let Some(session) = &self.session {
            message["sessionId"] = session.clone();
        }
        self.pipe.write_all(format!("{message}\0").as_bytes()).await.unwrap();
        loop {
            let mut bytes = Vec::new();
            _ = tokio::time::timeout(PATIENCE, self.pipe.read_until(0, &mut bytes)).await;
            if bytes.pop() != Some(0) {
                let log = std::fs::read_to_string(self.profile.path().join("log"));
                panic!("Chromium did not answer {method}: {}", log.unwrap_or_default());
            }
            let mut reply: Value = serde_json::from_slice(&bytes).unwrap();
            if reply["id"] == self.calls {
                assert!(reply["error"].is_null(), "{method}: {reply}");
                return reply["result"].take();
            }
            self.events.push(reply);
        }
    }

    /// The value of a JavaScript expression, or null if it throws.
    pub async fn eval(&mut self, expression: &str) -> Value {
        let parameters = json!({ "expression": expression, "returnByValue": true });
        self.call("Runtime.evaluate", parameters).await["result"]["value"].take()
    }

    /// Waits until a visible element has this text in it.
    pub async fn see(&mut self, selector: &str, text: &str) {
        let visible = format!(
            "[...document.querySelectorAll({})].filter(e => e.checkVisibility()).map(e => e.textContent).join()",
            json!(selector)
        );
        eventually(&format!("{text:?} in {selector}"), async || {
            let seen = self.eval(&visible).await;
            ensure!(seen.as_str().is_some_and(|seen| seen.contains(text)), "{seen}");
            Ok(())
        })
        .await;
    }

    pub async fn press(&mut self, key: &str, code: u8) {
        let text = if key.len() == 1 { key } else { "" };
        for phase in ["keyDown", "keyUp"] {
            let event = json!({ "type": phase, "key": key, "text": text, "windowsVirtualKeyCode": code });
            self.call("Input.dispatchKeyEvent", event).await;
        }
    }

    /// The parameters of the events of one kind so far.
    pub fn events(&self, method: &str) -> Vec<&Value> {
        let events = self.events.iter().filter(|event| event["method"] == method);
        events.map(|event| &event["params"]).collect()
    }
}
