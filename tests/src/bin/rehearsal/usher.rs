//! Has a webhook, for the status page to show.

use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use troupe_actors::{Context, Controller, Error, Next, Setup};

pub struct Usher;

impl Controller for Usher {
    type Object = ConfigMap;
    const NAME: &str = "usher";
    const ONLY_WHEN_NAMED: bool = true;
    const WEBHOOKS: bool = true;

    fn setup(s: &mut Setup<Self>) -> Self {
        s.validates::<ConfigMap>(async |_| Err(Error::retry("<b>sold out</b>")));
        Self
    }

    async fn reconcile(&self, _: Arc<ConfigMap>, _: &Context) -> Result<Next, Error> {
        Ok(Next::Done)
    }
}
