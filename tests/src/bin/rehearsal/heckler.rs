//! Fails, waits or panics in the words of a Role's annotations. A Role's name can hold any markup.

use std::sync::Arc;

use k8s_openapi::api::rbac::v1::Role;
use kube::ResourceExt;
use troupe_actors::{Context, Controller, Error, Key, Metadata, Next, Setup, Waker};

pub struct Heckler {
    waker: Waker<Metadata<Role>>,
}

impl Controller for Heckler {
    type Object = Metadata<Role>;
    const NAME: &str = "heckler";

    fn setup(s: &mut Setup<Self>) -> Self {
        Self { waker: s.waker() }
    }

    async fn reconcile(&self, role: Arc<Self::Object>, cx: &Context) -> Result<Next, Error> {
        tracing::info_span!("clear throat").in_scope(|| tracing::info!(volume = 11, "heckling"));
        for (cue, words) in role.annotations() {
            match cue.as_str() {
                "fail" => return Err(Error::retry(words.as_str())),
                "panic" => panic!("{words}"),
                "wait" => cx.waiting_for(words),
                "crowd" => {
                    for number in 0..words.parse()? {
                        let name = format!("extra-{number:05}");
                        self.waker.wake(Key::new(role.namespace().as_deref(), &name));
                    }
                }
                _ => {}
            }
        }
        Ok(Next::Done)
    }

    /// The crowd's keys have no objects, so that thousands of them cost the API server nothing.
    async fn gone(&self, key: &Key<Self::Object>, _: &Context) -> Result<(), Error> {
        if key.name().starts_with("extra-") {
            return Err(Error::terminal("boo! ".repeat(40)));
        }
        Ok(())
    }
}
