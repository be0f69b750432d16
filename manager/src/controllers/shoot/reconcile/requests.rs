//! Records the request in the annotation `troupe.dev/operation` in the status, and removes the annotation.

use kube::ResourceExt;
use serde_json::json;
use troupe_actors::Error;

use super::{Halt, Reconciliation};
use crate::{api::extended::OPERATION, controllers::shoot::plan::requests};

impl Reconciliation<'_> {
    pub(super) async fn take_request(&mut self) -> Result<(), Halt> {
        let Some(request) = self.shoot.annotations().get(OPERATION) else {
            return Ok(());
        };
        match requests::accept(request, self.shoot, self.report.time()) {
            Ok(status) => self.report.extended = status,
            Err(why) => self.warn("OperationRefused", &format!("{OPERATION}={request:.64} is refused: {why}")).await,
        }
        let (metadata, removal) = (self.save().await?, json!({ "metadata": { "annotations": { OPERATION: null } } }));
        self.controller.editor.patch(self.cx, &metadata, removal).await.map_err(Error::from)?;
        Err(Halt::Stale)
    }
}
