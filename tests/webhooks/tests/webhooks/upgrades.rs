//! From one release to the next: of a program, and of the library beneath it.

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Value, json};
use troupe_actors::config::{AnySetting, Setting};
use troupe_actors::{Context, Controller, Error, Manager, Next, Program, Setup, clap::Command};
use troupe_sandbox::{Sandbox, Signal, eventually};

use crate::site::{Site, VALIDATING, door, doors};

#[tokio::test]
async fn a_rolling_update_adds_webhooks_and_a_version() -> Result<()> {
    // Without its watch cache, the API server converts for each list.
    let site = Site::on(Sandbox::builder().api_server_flags(["--watch-cache=false"]).start().await?, &[]).await?;
    for configuration in [VALIDATING.to_owned(), VALIDATING.replace("validating", "mutating")] {
        site.send("DELETE", &configuration, Value::Null).await?;
    }
    let mut old = site.start("old", &[("PREDECESSOR", "yes")])?;
    let front = door("v1", "front", json!({ "width": "80" }));
    eventually("the CRD", async || site.send("POST", &doors("v1"), front.clone()).await).await;

    // The old Pod is stopped only once the new one is ready, though the version that this lists is not served yet.
    for configuration in site.configurations()? {
        site.sandbox.apply(&configuration.to_string()).await?;
    }
    let new = site.start("new", &[])?;
    new.logged("another replica leads").await;
    eventually("readiness", async || new.get("probes", "/readyz").await).await;
    old.process.signal(Signal::Terminate)?;
    assert!(old.process.wait().await?.success());

    // It must also be ready while its list waits for its own conversion.
    eventually("the new version", async || {
        let answer = format!("{:?}", site.get(&doors("v2")).await);
        ensure!(answer.contains("conversion webhook"), "{answer}");
        Ok(())
    })
    .await;
    site.route_to(&[&new]).await;
    new.logged("reconciling front").await;
    site.until_called().await;
    assert_eq!(site.get(&format!("{}/front", doors("v2"))).await?["spec"]["width"], 80);
    Ok(())
}

static SECURE: Setting<bool> = Setting::new("metrics-secure", "false", "Its own");
static FOLDER: Setting<String> = Setting::new("metrics-cert-dir", "/own", "Its own");
static ADDRESS: Setting<String> = Setting::new("webhook-bind-address", "its own", "Its own");
static LIFETIME: Setting<String> = Setting::new("webhook-ca-lifetime", "1h", "Its own");
static IMAGE: Setting<String> = Setting::new("image", "its own", "Its own");

/// Written for 0.1.0, with names that the library took later.
struct Veteran;

impl Controller for Veteran {
    type Object = ConfigMap;
    const NAME: &str = "veteran";
    const SETTINGS: &[&dyn AnySetting] = &[&SECURE, &FOLDER, &ADDRESS, &LIFETIME, &IMAGE];

    fn setup(s: &mut Setup<Self>) -> Self {
        assert!(s.setting(&SECURE) && s.setting(&FOLDER) == "/own" && s.setting(&ADDRESS) == "its own");
        Self
    }

    async fn reconcile(&self, _: Arc<ConfigMap>, _: &Context) -> Result<Next, Error> {
        Ok(Next::Done)
    }
}

#[test]
fn a_program_keeps_the_settings_and_commands_whose_names_the_library_took_later() -> Result<()> {
    let builder = Manager::builder("veteran", "1.0.0").controller::<Veteran>().flags(["--metrics-secure"]);
    let manifests = builder.manifests("ops", "veteran")?;
    assert!(manifests.contains("configmaps") && !manifests.contains("tokenreviews"), "{manifests}");

    for command in ["manifests", "webhooks"] {
        let program = Program::new("veteran", "1.0.0").controller::<Veteran>();
        let status = program.command(Command::new(command), |_| 7.into()).main_from(["veteran", command]);
        assert_eq!(status, ExitCode::from(7));
    }
    Ok(())
}
