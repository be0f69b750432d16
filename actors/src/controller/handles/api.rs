//! Reading, writing and watching a kind that `setup` did not cache.

use std::{ops::Deref, sync::Arc};

use serde::de::DeserializeOwned;

use super::{Editor, Watch, Writer};
use crate::{
    client::RequestError,
    controller::Context,
    core::{Key, Kind, Rule, Selector, Unreadable, View, view},
    informer::CacheSpec,
};

/// Reads, watches and writes objects of kind `K`, on the cluster of the context passed to each call. It dereferences to
/// a [`Writer`]. From [`RawClient::api`](crate::RawClient::api).
pub struct Api<K> {
    writer: Writer<K>,
    rules: Arc<[Rule]>,
}

impl<K> Clone for Api<K> {
    fn clone(&self) -> Self {
        Self { writer: self.writer.clone(), rules: self.rules.clone() }
    }
}

impl<K> Deref for Api<K> {
    type Target = Writer<K>;

    fn deref(&self) -> &Writer<K> {
        &self.writer
    }
}

impl<K: View> Api<K> {
    pub(super) fn new(kind: Kind, field_manager: &str, rules: Arc<[Rule]>) -> Self {
        Self { writer: Writer::new(Editor::new(kind, field_manager.into())), rules }
    }

    /// The object as the API server has it now, decoded as `T`. With the view [`Metadata`](crate::Metadata), the
    /// server sends nothing else. `None` means that it certainly does not exist.
    pub async fn get<T: DeserializeOwned>(&self, cx: &Context, key: &Key<K>) -> Result<Option<T>, RequestError> {
        cx.api(&self.kind).get_view(&key.id).await
    }

    /// The objects that the API server has now, in one namespace or in all.
    pub async fn list<T: DeserializeOwned>(
        &self,
        cx: &Context,
        namespace: Option<&str>,
        selector: Selector,
    ) -> Result<Vec<Result<T, Unreadable>>, RequestError> {
        list(cx, &self.kind, namespace, &selector).await
    }

    /// Opens a watch, or shares an identical one, and waits for its initial list. The key is then requeued whenever
    /// something that it read from the [`Watch`] changes.
    ///
    /// Call this in every reconcile that needs the watch. The key releases the watch after a reconcile that does not
    /// open it and is not retried. The watch also ends when its cluster is closed or the term ends. A task holds a
    /// watch in the same way, but changes do not wake it.
    ///
    /// Without a `namespace`, the watch covers all namespaces, or on the home cluster those of `--namespaces`. The
    /// client's rules must allow `list` and `watch`. This returns an error while the API server refuses either verb, is
    /// unreachable, or does not serve the kind. The key is requeued when such a failure begins or ends.
    pub async fn watch<'a>(
        &self,
        cx: &'a Context,
        namespace: Option<&str>,
        selector: Selector,
    ) -> Result<Watch<'a, K>, RequestError> {
        let (kind, is_home) = (&*self.kind, cx.connection.is_home());
        if !["list", "watch"].iter().all(|verb| self.rules.iter().any(|rule| rule.allows(verb, kind, is_home))) {
            return Err(cx.api(kind).failure("watch", "", "`setup` gave this client no rule to list and watch it"));
        }
        let named = namespace.map(str::to_owned);
        let namespaces =
            if named.is_none() && is_home { &cx.run.scope.env.inputs.options.namespaces } else { named.as_slice() };
        Watch::open(cx, CacheSpec::new::<K>(kind.clone(), selector, namespaces)).await
    }
}

pub(super) async fn list<T: DeserializeOwned>(
    cx: &Context,
    kind: &Kind,
    namespace: Option<&str>,
    selector: &Selector,
) -> Result<Vec<Result<T, Unreadable>>, RequestError> {
    let take =
        |objects: &mut Vec<_>, json: &str| view::decode(json, serde_json::from_str).map(|object| objects.push(object));
    cx.api(kind).list(namespace, selector, take).await.map(|(objects, _)| objects)
}
