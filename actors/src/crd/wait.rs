//! Waits until a CRD's kind can be used: first for Established, then for discovery, which lags behind it.

use std::pin::pin;
use std::time::Duration;

use futures::TryStreamExt;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, CustomResourceDefinitionCondition,
};
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::{Api, Client, ResourceExt};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::error::Cause;

pub(super) const LIMIT: Duration = Duration::from_secs(60);
/// A watch is replaced after this long, in case its connection has gone silent.
const WATCH_LIMIT: Duration = Duration::from_secs(20);
const REWATCH_PAUSE: Duration = Duration::from_millis(500);

/// Waits until the kind can be used. `live` is the last known state of the CRD. After [`LIMIT`], fails with the last
/// reason for waiting.
pub(super) async fn until_usable(
    client: &Client,
    wanted: &CustomResourceDefinition,
    live: CustomResourceDefinition,
) -> Result<(), Cause> {
    let deadline = Instant::now() + LIMIT;
    let mut wait = Wait { client, wanted, live, obstacle: Cause::Silence };
    let steps = async {
        wait.established().await?;
        wait.discovered().await
    };
    timeout_at(deadline, steps).await.unwrap_or(Err(wait.obstacle))
}

struct Wait<'a> {
    client: &'a Client,
    wanted: &'a CustomResourceDefinition,
    live: CustomResourceDefinition,
    obstacle: Cause,
}

impl Wait<'_> {
    async fn established(&mut self) -> Result<(), Cause> {
        let mut verdict = self.judge();
        loop {
            if let Some(verdict) = verdict {
                return verdict;
            }
            match timeout(WATCH_LIMIT, self.watch()).await {
                Ok(Ok(Some(outcome))) => verdict = Some(outcome),
                Ok(Err(error)) => {
                    self.obstacle = Cause::request("list or watch", &error);
                    if matches!(error, kube::Error::Api(status) if status.is_forbidden()) {
                        return Err(self.obstacle.clone());
                    }
                    sleep(REWATCH_PAUSE).await;
                }
                Ok(Ok(None)) | Err(_) => sleep(REWATCH_PAUSE).await,
            }
        }
    }

    /// Lists and watches the one CRD until there is a verdict or the watch ends.
    async fn watch(&mut self) -> kube::Result<Option<Result<(), Cause>>> {
        let api = Api::<CustomResourceDefinition>::all(self.client.clone());
        let only = format!("metadata.name={}", self.wanted.name_any());
        let mut list = api.list(&ListParams::default().fields(&only)).await?;
        if let Some(verdict) = self.observe(list.items.pop()) {
            return Ok(Some(verdict));
        }
        let since = list.metadata.resource_version.unwrap_or_default();
        let mut events = pin!(api.watch(&WatchParams::default().fields(&only), &since).await?);
        while let Some(event) = events.try_next().await? {
            let verdict = match event {
                WatchEvent::Added(live) | WatchEvent::Modified(live) => self.observe(Some(live)),
                WatchEvent::Deleted(_) => self.observe(None),
                WatchEvent::Bookmark(_) => None,
                WatchEvent::Error(status) => return Err(kube::Error::Api(status)),
            };
            if verdict.is_some() {
                return Ok(verdict);
            }
        }
        Ok(None)
    }

    fn observe(&mut self, live: Option<CustomResourceDefinition>) -> Option<Result<(), Cause>> {
        let Some(live) = live else {
            return Some(Err(Cause::Deleted));
        };
        self.live = live;
        self.judge()
    }

    /// The verdict on the live CRD, or `None` while waiting can help.
    fn judge(&mut self) -> Option<Result<(), Cause>> {
        match check_established(&self.live) {
            Err(obstacle @ Cause::NotEstablished(_)) => {
                self.obstacle = obstacle;
                None
            }
            verdict => Some(verdict),
        }
    }

    /// Polls discovery, which cannot be watched. It usually lags by milliseconds, so the first pauses are short.
    async fn discovered(&mut self) -> Result<(), Cause> {
        let spec = &self.wanted.spec;
        let mut pause = Duration::from_millis(5);
        for version in usable_versions(self.wanted, &self.live)? {
            let api_version = format!("{}/{version}", spec.group);
            self.obstacle = Cause::NotDiscovered(api_version.clone());
            loop {
                match self.client.list_api_group_resources(&api_version).await {
                    Ok(list) if list.resources.iter().any(|r| r.name == spec.names.plural) => break,
                    // A client that may not read discovery is not affected by its lag.
                    Err(kube::Error::Api(status)) if status.is_forbidden() => break,
                    _ => sleep(pause).await,
                }
                pause = (pause * 2).min(Duration::from_secs(1));
            }
        }
        Ok(())
    }
}

fn check_established(crd: &CustomResourceDefinition) -> Result<(), Cause> {
    let conditions = crd.status.iter().flat_map(|status| &status.conditions).flatten();
    let find = |type_| conditions.clone().find(|condition| condition.type_ == type_);
    match (find("Established"), find("NamesAccepted")) {
        _ if crd.metadata.deletion_timestamp.is_some() => Err(Cause::Deleted),
        // Established wins: a later name conflict leaves the kind served, and `NamesAccepted` stays false after it is
        // resolved.
        (Some(established), _) if established.status == "True" => Ok(()),
        (_, Some(names)) if names.status == "False" => Err(Cause::NameConflict(explain(names))),
        (Some(established), _) => Err(Cause::NotEstablished(explain(established))),
        (None, _) => Err(Cause::NotEstablished("it has no Established condition yet".to_owned())),
    }
}

fn explain(condition: &CustomResourceDefinitionCondition) -> String {
    let [reason, message] = [&condition.reason, &condition.message].map(|text| text.as_deref().unwrap_or_default());
    format!("{reason}: {message}").replace(char::is_control, " ")
}

/// The versions that both serve. A CRD that we may not replace can lack some of ours, but not all.
fn usable_versions(wanted: &CustomResourceDefinition, live: &CustomResourceDefinition) -> Result<Vec<String>, Cause> {
    let [ours, theirs] = [wanted, live].map(|crd| {
        let served = crd.spec.versions.iter().filter(|version| version.served);
        served.map(|version| version.name.clone()).collect::<Vec<_>>()
    });
    let shared: Vec<_> = theirs.into_iter().filter(|version| ours.contains(version)).collect();
    if shared.is_empty() && !ours.is_empty() {
        return Err(Cause::NotServed(ours.join(", ")));
    }
    Ok(shared)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::super::Crd;
    use super::*;

    fn widgets(version: &str) -> CustomResourceDefinition {
        Crd::builder("example.com", version, "Widget", "widgets").build().0
    }

    fn with(conditions: Value) -> CustomResourceDefinition {
        let status = from_value(json!({"conditions": conditions})).unwrap();
        CustomResourceDefinition { status, ..widgets("v1") }
    }

    fn clash() -> Value {
        json!({"type": "NamesAccepted", "status": "False", "reason": "KindConflict", "message": "in\nuse"})
    }

    #[test]
    fn null_conditions_mean_keep_waiting() {
        for crd in [widgets("v1"), with(Value::Null), with(json!([]))] {
            assert!(matches!(check_established(&crd), Err(Cause::NotEstablished(_))));
        }
    }

    #[test]
    fn a_name_conflict_is_an_error_with_its_reason_unless_the_kind_is_already_served() {
        let established = |status| json!({"type": "Established", "status": status});
        let conflict = Cause::NameConflict("KindConflict: in use".to_owned());
        assert_eq!(check_established(&with(json!([clash(), established("False")]))), Err(conflict));
        assert_eq!(check_established(&with(json!([clash(), established("True")]))), Ok(()));
    }

    #[test]
    fn an_established_crd_that_is_being_deleted_is_not_usable() {
        let mut crd = with(json!([{"type": "Established", "status": "True"}]));
        crd.metadata.deletion_timestamp = from_value(json!("2026-01-01T00:00:00Z")).unwrap();
        assert_eq!(check_established(&crd), Err(Cause::Deleted));
    }

    #[test]
    fn a_crd_that_serves_none_of_our_versions_is_not_usable() {
        assert_eq!(usable_versions(&widgets("v1"), &widgets("v1")), Ok(vec!["v1".to_owned()]));
        assert_eq!(usable_versions(&widgets("v1"), &widgets("v2")), Err(Cause::NotServed("v1".to_owned())));
    }
}
