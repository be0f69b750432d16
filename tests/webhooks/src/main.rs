//! A program with every sort of webhook. A ConfigMap's key `do` tells its validator how to behave.

use std::{collections::BTreeMap, env, future::pending, process::ExitCode, sync::Arc, thread, time::Duration};

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret, ServiceAccount};
use kube::ResourceExt;
use kube::core::{Expression, ObjectMeta, Selector};
use serde::{Deserialize, Serialize};
use troupe_actors::config::{AnySetting, Setting};
use troupe_actors::{
    Admission, Context, Controller, Crd, Error, Key, Metadata, Next, Program, Setup, Verdict, tracing,
};

static MISTAKE: Setting<Option<String>> = Setting::new("mistake", "", "A mistake for `setup` to make");

macro_rules! version {
    ($module:ident, $name:literal, $size:ty) => {
        mod $module {
            #[derive(
                kube::CustomResource,
                Clone,
                Debug,
                PartialEq,
                schemars::JsonSchema,
                serde::Deserialize,
                serde::Serialize,
            )]
            #[kube(group = "example.com", version = $name, kind = "Door", namespaced, derive = "PartialEq")]
            pub struct DoorSpec {
                pub width: $size,
                pub colour: Option<String>,
            }
        }
    };
}
version!(v1, "v1", String);
version!(v2, "v2", u32);
version!(v3, "v3", Vec<u32>);

/// It knows neither `binaryData` nor `immutable`.
#[derive(kube::Resource, Deserialize, PartialEq, Serialize)]
#[resource(inherit = ConfigMap)]
struct SlimMap {
    metadata: ObjectMeta,
    #[serde(default)]
    data: BTreeMap<String, String>,
}

struct Doorman;

impl Controller for Doorman {
    /// Not the version that is stored, so listing takes the program's own conversion.
    type Object = v2::Door;
    const NAME: &str = "doorman";
    const SETTINGS: &[&dyn AnySetting] = &[&MISTAKE];
    const WEBHOOKS: bool = true;

    fn setup(s: &mut Setup<Self>) -> Self {
        let mistake = s.setting(&MISTAKE).unwrap_or_default();
        if mistake != "no-crd" {
            s.installs(|| Crd::of::<v1::Door>().with_version::<v3::Door>());
        }
        s.converts::<v2::Door, v1::Door>(
            |v2::Door { metadata, spec }| {
                Ok(v1::Door { metadata, spec: v1::DoorSpec { width: spec.width.to_string(), colour: spec.colour } })
            },
            |v1::Door { metadata, spec }| {
                Ok(v2::Door { metadata, spec: v2::DoorSpec { width: spec.width.parse()?, colour: spec.colour } })
            },
        );
        if mistake != "unconverted" {
            s.converts::<v3::Door, v1::Door>(
                // It forgets the metadata.
                |door| {
                    Ok(v1::Door::new("door", v1::DoorSpec { width: door.spec.width.len().to_string(), colour: None }))
                },
                |v1::Door { metadata, spec }| {
                    let width = spec.width.parse().into_iter().collect();
                    Ok(v3::Door { metadata, spec: v3::DoorSpec { width, colour: spec.colour } })
                },
            );
        }

        s.defaults(|map: &mut SlimMap| _ = map.data.entry("colour".into()).or_insert("red".into()));
        let namespaces = s.webhook_reads::<Metadata<Namespace>>();
        let validator = s.validates(async move |request: Admission<SlimMap>| {
            let home = namespaces.get(&Key::new(None, &request.object.namespace().unwrap_or_default())).transpose()?;
            obey(request, home.is_some()).await
        });
        validator.timeout(Duration::from_millis(
            mistake.strip_prefix("timeout-").and_then(|ms| ms.parse().ok()).unwrap_or(4000),
        ));
        s.validates_deletes(deny::<SlimMap>).object_selector(Selector::from(Expression::Exists("keep".into())));
        // The program itself needs both of these.
        s.validates(deny::<Secret>);
        s.validates(deny::<Lease>);
        s.validates::<ServiceAccount>(async |_| Err(Error::retry("out of order"))).ignore_failures();
        if mistake == "twice" {
            s.validates(deny::<Lease>);
        }
        if mistake == "create-delete" {
            s.validates_deletes(deny::<Lease>).only_on_create();
        }

        // A service starts only once the Doors have been listed.
        let check = s.readiness_check("bell");
        s.service("ring", async move || {
            check.pass();
            Ok(Next::Done)
        });
        Self
    }

    async fn reconcile(&self, door: Arc<v2::Door>, _: &Context) -> Result<Next, Error> {
        tracing::info!("reconciling {}", door.name_any());
        while door.name_any() == "jammed" {
            thread::park();
        }
        Ok(Next::Done)
    }
}

async fn obey(request: Admission<SlimMap>, knows_namespace: bool) -> Result<Verdict, Error> {
    let (mut verdict, Admission { object, old, user, dry_run, .. }) = (Verdict::default(), request);
    match object.data.get("do").map_or("", String::as_str) {
        "panic" => panic!("as asked"),
        "fail" => return Err(Error::retry("as asked")),
        "hang" => pending().await,
        "block" => loop {
            thread::park();
        },
        "deny" => ["data.do", "data.colour"].into_iter().for_each(|field| verdict.deny(field, "not today")),
        "tell" => {
            let (user, was) = (user.username.unwrap_or_default(), old.and_then(|mut old| old.data.remove("colour")));
            verdict.warn(format!("{user} was={} dry={dry_run} cached={knows_namespace}", was.unwrap_or_default()));
        }
        _ => {}
    }
    Ok(verdict)
}

async fn deny<K>(_: Admission<K>) -> Result<Verdict, Error> {
    let mut verdict = Verdict::default();
    verdict.deny("metadata", "never");
    Ok(verdict)
}

/// Declares a webhook without saying that it has any.
struct Forgetful;

impl Controller for Forgetful {
    type Object = Secret;
    const NAME: &str = "forgetful";
    const ONLY_WHEN_NAMED: bool = true;

    fn setup(s: &mut Setup<Self>) -> Self {
        s.validates(deny::<Secret>);
        Self
    }

    async fn reconcile(&self, _: Arc<Secret>, _: &Context) -> Result<Next, Error> {
        Ok(Next::Done)
    }
}

/// The release before: one version, and no webhook. It takes their flags so that tests can start both alike.
struct Predecessor;

impl Controller for Predecessor {
    type Object = v1::Door;
    const NAME: &str = "doorman";
    const WEBHOOKS: bool = true;

    fn setup(s: &mut Setup<Self>) -> Self {
        s.installs(Crd::of::<v1::Door>);
        Self
    }

    async fn reconcile(&self, _: Arc<v1::Door>, _: &Context) -> Result<Next, Error> {
        Ok(Next::Done)
    }
}

fn main() -> ExitCode {
    if env::var_os("PREDECESSOR").is_some() {
        return Program::new("doorman", "0.9.0").controller::<Predecessor>().main();
    }
    Program::new("doorman", "1.0.0").controller::<Doorman>().controller::<Forgetful>().main()
}
