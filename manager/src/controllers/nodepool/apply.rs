//! Carries out a plan.

use std::sync::Arc;

use futures::{StreamExt, stream};
use k8s_openapi::jiff::Timestamp;
use kube::{CustomResourceExt, Resource, ResourceExt};
use serde_json::{Value, json};
use troupe_actors::{Context, Error, Key, Next, RequestError};

use super::memory::{ALTERED_FOR, Memory};
use super::node::{NO_POOL, NodeView};
use super::plan::{Change, Definition, plan};
use super::status::{self, Trouble};
use super::{CrdView, Pools};
use crate::api::{NodePool, keys};

const WRITES_AT_ONCE: usize = 8;
/// So that deleting a large pool does not flood the cluster with Events.
const MAX_NODE_EVENTS: usize = 10;

type Failure<'a> = (&'a NodeView, RequestError);

impl Pools {
    pub(super) async fn tend(&self, pool: &NodePool, definition: Definition, cx: &Context) -> Result<Next, Error> {
        let key = Key::of(pool);
        self.remember(&key, |memory| {
            memory.created = pool.creation_timestamp().map(|time| time.0);
            memory.warned.clear();
        });
        let nodes = self.nodes_by_home.get(key.name());
        let mut members: Vec<_> = nodes.iter().map(Arc::as_ref).collect();
        let plan = plan(Some(pool), &members, definition);

        let mut pool = pool.clone();
        let mut label_failure = None;
        if let Some(label) = &plan.type_label {
            let patch = json!({"metadata": {"labels": {keys::POOL_TYPE: label}}});
            match self.pool_editor.patch(cx, &pool.metadata, patch).await {
                Ok(labelled) => pool = labelled,
                Err(error) if is_stale(&error) => return Err(error.into()),
                Err(error) => label_failure = Some(error),
            }
        }
        let failures = self.write_nodes(&key, Some(&pool), &plan.changes, cx).await?;

        members.retain(|&node| {
            let is_it = |other: &NodeView| std::ptr::eq(node, other);
            let has_joined = || {
                plan.changes.iter().any(|change| is_it(change.node))
                    && !failures.iter().any(|(failed, _)| is_it(failed))
            };
            node.pool().is_some() || has_joined()
        });
        let errors: Vec<_> = label_failure.into_iter().chain(failures.into_iter().map(|(_, error)| error)).collect();
        let refusals: Vec<_> = errors.iter().map(RequestError::to_string).collect();
        let mut alterations = self.remember(&key, |memory| memory.alterations());
        if errors.is_empty() && plan.type_label.is_some_and(|label| pool.labels().get(keys::POOL_TYPE) != Some(&label))
        {
            alterations.push(format!("admission changed {} on the pool", keys::POOL_TYPE));
        }
        let trouble = (Trouble::new("InvalidSpec", &plan.errors))
            .or_else(|| Trouble::new("WriteRefused", &refusals))
            .or_else(|| Trouble::new("AlteredByAdmission", &alterations));
        self.report(&pool, trouble.as_ref(), cx).await;
        if let Some(patch) = status::patch(&pool, &members, trouble.as_ref(), definition, Timestamp::now().into()) {
            self.status.patch(cx, &pool.metadata, patch).await?;
        }
        let next = if alterations.is_empty() { Next::Done } else { Next::After(ALTERED_FOR) };
        errors.into_iter().next().map_or(Ok(next), |error| Err(error.into()))
    }

    /// Removes a missing pool's labels, annotations and taints from its nodes, and warns about each node.
    pub(super) async fn release(&self, key: &Key<NodePool>, definition: Definition, cx: &Context) -> Result<(), Error> {
        let nodes = self.nodes_by_home.get(key.name());
        let nodes: Vec<_> = nodes.iter().map(Arc::as_ref).collect();
        let changes = plan(None, &nodes, definition).changes;
        let mut message = format!("the NodePool {:?} does not exist", key.name());
        if let Some(first) = changes.first().filter(|_| key.name() != NO_POOL)
            && self.may_have_gone_with_its_crd(key, first.node, cx).await?
        {
            message += "; it was deleted with its CRD, so the node keeps the pool's labels, annotations and taints \
                until the pool is recreated or the node leaves it";
        } else if let Some((_, error)) = self.write_nodes(key, None, &changes, cx).await?.pop() {
            return Err(error.into());
        }
        let unwarned: Vec<_> = self.remember(key, |memory| {
            memory.warned.retain(|name| nodes.iter().any(|node| node.metadata.name.as_ref() == Some(name)));
            let has_room = |memory: &Memory| key.name() != NO_POOL && memory.warned.len() < MAX_NODE_EVENTS;
            nodes.iter().filter(|node| has_room(memory) && memory.warned.insert(node.name_any())).collect()
        });
        for node in unwarned {
            self.events.warning(cx, &node.object_ref(&()), "NodePoolNotFound", &message).await;
        }
        Ok(())
    }

    /// Whether the pool may have been deleted along with its CRD, which is no request to change its nodes.
    async fn may_have_gone_with_its_crd(
        &self,
        key: &Key<NodePool>,
        node: &NodeView,
        cx: &Context,
    ) -> Result<bool, Error> {
        let mut known_since = self.remember(key, |memory| memory.created);
        if known_since.is_none() {
            // The pool existed when the node's record was written.
            let node = self.nodes.live::<Value>(cx, &Key::of(node)).await?.unwrap_or_default();
            let record = format!("f:{}", keys::PREVIOUS_ATTRIBUTES);
            let writes = node["metadata"]["managedFields"].as_array().into_iter().flatten();
            let writes = writes.filter(|write| !write["fieldsV1"]["f:metadata"]["f:annotations"][&record].is_null());
            known_since = writes.filter_map(|write| write["time"].as_str()?.parse().ok()).max();
            self.remember(key, |memory| memory.created = known_since);
        }
        let crd = self.crds.live::<CrdView>(cx, &Key::new(None, NodePool::crd_name())).await?;
        Ok(crate::pools::may_have_taken_along(crd.as_ref().map(|crd| &crd.metadata), known_since))
    }

    /// Patches the nodes and returns the rejected writes, which do not stop the others. A conflict from a stale cache
    /// is returned as an error instead, so that it is retried and not shown in the status.
    async fn write_nodes<'a>(
        &self,
        key: &Key<NodePool>,
        pool: Option<&NodePool>,
        changes: &[Change<'a>],
        cx: &Context,
    ) -> Result<Vec<Failure<'a>>, Error> {
        let changes = self.remember(key, |memory| memory.worth_sending(changes));
        if !changes.is_empty() && key.name() != NO_POOL {
            self.confirm(key, pool, cx).await?;
        }
        let write = async |change: &Change<'a>| {
            let patch = change.node.attributes().patch_to(&change.after());
            let stored = self.node_editor.patch(cx, &change.node.metadata, patch).await;
            let noted = stored.map(|stored| self.remember(key, |memory| memory.stored(change, &stored.attributes())));
            noted.err().map(|error| (change.node, error))
        };
        let results: Vec<_> = stream::iter(&changes).map(write).buffered(WRITES_AT_ONCE).collect().await;
        let (mut stale, refused): (Vec<_>, _) = results.into_iter().flatten().partition(|(_, error)| is_stale(error));
        stale.pop().map_or(Ok(refused), |(_, error)| Err(error.into()))
    }

    /// Checks the cached pool against the API server, because any change to a node may move pods. A stale node is
    /// caught by the resource version on its patch.
    async fn confirm(&self, key: &Key<NodePool>, cached: Option<&NodePool>, cx: &Context) -> Result<(), Error> {
        let live: Option<NodePool> = self.pools.live(cx, key).await?;
        let is_paused = live.as_ref().is_some_and(|pool| troupe_actors::is_paused(&pool.metadata));
        if is_paused || live.as_ref().map(|pool| &pool.spec) != cached.map(|pool| &pool.spec) {
            return Err(Error::retry("the pool has changed since it was cached"));
        }
        Ok(())
    }

    async fn report(&self, pool: &NodePool, trouble: Option<&Trouble>, cx: &Context) {
        let before = self.remember(&Key::of(pool), |memory| std::mem::replace(&mut memory.trouble, trouble.cloned()));
        if let Some(trouble) = trouble.filter(|&trouble| before.as_ref() != Some(trouble)) {
            self.events.warning(cx, &pool.object_ref(&()), trouble.reason, &trouble.message).await;
        }
    }
}

fn is_stale(error: &RequestError) -> bool {
    error.is_conflict() || error.is_not_found()
}
