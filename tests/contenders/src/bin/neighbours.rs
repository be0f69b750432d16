//! Two controllers on `troupe-actors` with the same keys: a healthy one, and a sibling that may misbehave.

use std::{env, process::ExitCode, sync::Arc, time::UNIX_EPOCH};

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;
use troupe_actors::{Context, Controller, Editor, Error, Next, Program, Setup};

/// Keeps each ConfigMap's `answer` equal to its `question` followed by `$ROUND`. So a new round is a backlog.
/// `at` is when the reconcile wrote it, in microseconds since 1970.
struct Healthy {
    maps: Editor<ConfigMap>,
    round: String,
}

impl Controller for Healthy {
    type Object = ConfigMap;
    const NAME: &str = "healthy";

    fn setup(s: &mut Setup<Self>) -> Self {
        Self { maps: s.edits(), round: env::var("ROUND").unwrap_or_default() }
    }

    async fn reconcile(&self, map: Arc<ConfigMap>, cx: &Context) -> Result<Next, Error> {
        let field = |name| map.data.as_ref().and_then(|data| data.get(name)).map_or("", String::as_str);
        let answer = [field("question"), &self.round].concat();
        if field("answer") != answer {
            let at = UNIX_EPOCH.elapsed()?.as_micros().to_string();
            self.maps.patch(cx, &map.metadata, json!({ "data": { "answer": answer, "at": at } })).await?;
        }
        Ok(Next::Done)
    }
}

/// Does to every key what `$SIBLING` says.
struct Sibling(String);

impl Controller for Sibling {
    type Object = ConfigMap;
    const NAME: &str = "sibling";

    fn setup(_: &mut Setup<Self>) -> Self {
        Self(env::var("SIBLING").unwrap_or_default())
    }

    async fn reconcile(&self, _: Arc<ConfigMap>, _: &Context) -> Result<Next, Error> {
        match self.0.as_str() {
            "panics" => panic!("as it was told to"),
            "spins" => loop {
                std::hint::spin_loop();
            },
            "fails" => Err(Error::retry("as it was told to")),
            _ => Ok(Next::Done),
        }
    }
}

fn main() -> ExitCode {
    Program::new("neighbours", "1.0.0").controller::<Healthy>().controller::<Sibling>().main()
}
