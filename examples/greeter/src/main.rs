//! Keeps a ConfigMap for each Greeting.

use std::{process::ExitCode, sync::Arc};

use k8s_openapi::api::core::v1::ConfigMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use troupe_actors::kube::{self, CustomResource, Resource};
use troupe_actors::{Conditions, Context, Controller, Crd, Error, Next, Program, Setup, StatusWriter, Writer};

#[derive(CustomResource, Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(group = "example.com", version = "v1", kind = "Greeting", namespaced, status = "GreetingStatus")]
#[kube(derive = "PartialEq", crates(kube_core = "kube::core"))]
struct GreetingSpec {
    name: String,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
struct GreetingStatus {
    #[serde(default)]
    conditions: Conditions,
}

struct Greeter {
    maps: Writer<ConfigMap>,
    status: StatusWriter<Greeting>,
}

impl Controller for Greeter {
    type Object = Greeting;
    const NAME: &str = "greeter";

    fn setup(s: &mut Setup<Self>) -> Self {
        s.installs(Crd::of::<Greeting>);
        s.owns::<ConfigMap>();
        Self { maps: s.writes(), status: s.status() }
    }

    async fn reconcile(&self, greeting: Arc<Greeting>, cx: &Context) -> Result<Next, Error> {
        let (meta, owner) = (greeting.meta(), greeting.controller_owner_ref(&()));
        // An apply takes over whatever has the name, so choose one that nothing else can have.
        let name = format!("greeting-{}", meta.uid.as_deref().unwrap_or_default());
        let map = json!({
            "metadata": { "namespace": meta.namespace, "name": name, "ownerReferences": [owner] },
            "data": { "text": format!("Hello, {}!", greeting.spec.name) },
        });
        self.maps.apply(cx, &map).await?;

        let mut status = greeting.status.clone().unwrap_or_default();
        if status.conditions.set(meta, "Ready", true, "Greeted", "The ConfigMap has the text") {
            self.status.apply(cx, meta, json!({ "conditions": [status.conditions.get("Ready")] })).await?;
        }
        Ok(Next::Done)
    }
}

fn main() -> ExitCode {
    Program::new("greeter", env!("CARGO_PKG_VERSION")).controller::<Greeter>().main()
}
