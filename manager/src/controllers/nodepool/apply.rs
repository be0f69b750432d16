//! Carries out a plan.

use std::sync::Arc;

use futures::{StreamExt, stream};
use k8s_openapi::jiff::Timestamp;
use kube::{Resource, ResourceExt};
use serde_json::json;
use troupe_actors::{Context, Error, Key, RequestError};

use super::Pools;
use super::node::{NO_POOL, NodeView};
use super::plan::{Change, Definition, plan};
use super::status::{self, Trouble};
use crate::api::{NodePool, keys};

const WRITES_AT_ONCE: usize = 8;
/// So that deleting a large pool does not flood the cluster with Events.
const MAX_NODE_EVENTS: usize = 10;

type Failure<'a> = (&'a NodeView, RequestError);

impl Pools {
    pub(super) async fn tend(&self, pool: &NodePool, definition: Definition, cx: &Context) -> Result<(), Error> {
        let key = Key::of(pool);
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
        let trouble = Trouble::new("InvalidSpec", &plan.errors).or_else(|| Trouble::new("WriteRefused", &refusals));
        self.report(&pool, trouble.as_ref(), cx).await;
        if let Some(patch) = status::patch(&pool, &members, trouble.as_ref(), definition, Timestamp::now().into()) {
            self.status.patch(cx, &pool.metadata, patch).await?;
        }
        errors.into_iter().next().map_or(Ok(()), |error| Err(error.into()))
    }

    /// For the nodes whose pool does not exist.
    pub(super) async fn release(&self, key: &Key<NodePool>, definition: Definition, cx: &Context) -> Result<(), Error> {
        let nodes = self.nodes_by_home.get(key.name());
        let nodes: Vec<_> = nodes.iter().map(Arc::as_ref).collect();
        let changes = plan(None, &nodes, definition).changes;
        if let Some((_, error)) = self.write_nodes(key, None, &changes, cx).await?.pop() {
            return Err(error.into());
        }
        if key.name() != NO_POOL {
            let message = format!("the NodePool {:?} does not exist", key.name());
            for node in nodes.iter().take(MAX_NODE_EVENTS) {
                self.events.warning(cx, &node.object_ref(&()), "NodePoolNotFound", &message).await;
            }
        }
        Ok(())
    }

    /// One node's refusal does not stop the others. A stale cache is an error, because it is no news for a status.
    async fn write_nodes<'a>(
        &self,
        key: &Key<NodePool>,
        pool: Option<&NodePool>,
        changes: &[Change<'a>],
        cx: &Context,
    ) -> Result<Vec<Failure<'a>>, Error> {
        if !changes.is_empty() && key.name() != NO_POOL {
            self.confirm(key, pool, cx).await?;
        }
        let write = async |&Change { node, ref after }: &Change<'a>| {
            let patch = node.attributes().patch_to(after);
            let result = self.node_editor.patch(cx, &node.metadata, patch).await;
            result.err().map(|error| (node, error))
        };
        let results: Vec<_> = stream::iter(changes).map(write).buffered(WRITES_AT_ONCE).collect().await;
        let (mut stale, refused): (Vec<_>, _) = results.into_iter().flatten().partition(|(_, error)| is_stale(error));
        stale.pop().map_or(Ok(refused), |(_, error)| Err(error.into()))
    }

    /// Any change to a node may move pods, so none is made on the word of a cache. The node's side of that is the
    /// precondition on its write.
    async fn confirm(&self, key: &Key<NodePool>, cached: Option<&NodePool>, cx: &Context) -> Result<(), Error> {
        let live: Option<NodePool> = self.pools.live(cx, key).await?;
        let is_paused = live.as_ref().is_some_and(|pool| troupe_actors::is_paused(&pool.metadata));
        if is_paused || live.as_ref().map(|pool| &pool.spec) != cached.map(|pool| &pool.spec) {
            return Err(Error::retry("the pool has changed since it was cached"));
        }
        Ok(())
    }

    async fn report(&self, pool: &NodePool, trouble: Option<&Trouble>, cx: &Context) {
        let Some(trouble) = trouble else {
            self.said.borrow_mut().trouble.remove(&pool.name_any());
            return;
        };
        let before = self.said.borrow_mut().trouble.insert(pool.name_any(), trouble.clone());
        if before.as_ref() != Some(trouble) {
            self.events.warning(cx, &pool.object_ref(&()), trouble.reason, &trouble.message).await;
        }
    }
}

fn is_stale(error: &RequestError) -> bool {
    error.is_conflict() || error.is_not_found()
}
