//! Reading a kind, from the cache or from the server.

use std::{marker::PhantomData, rc::Rc};

use kube::core::ObjectMeta;
use serde::de::DeserializeOwned;

use super::api::list;
use crate::{
    client::RequestError,
    controller::{Context, instance::Source},
    core::{Cached, Key, Selector, Unreadable, View},
    informer::Entry,
    telemetry::InformerState,
};

/// Reads objects of kind `K`. Lists are in the order of their keys.
pub struct Reader<K> {
    source: Rc<Source>,
    view: PhantomData<fn() -> K>,
}

impl<K> Clone for Reader<K> {
    fn clone(&self) -> Self {
        Self { source: self.source.clone(), view: PhantomData }
    }
}

impl<K: View> Reader<K> {
    pub(crate) fn new(source: Rc<Source>) -> Self {
        Self { source, view: PhantomData }
    }

    /// The cached object with this key.
    pub fn get(&self, key: &Key<K>) -> Option<Cached<K>> {
        self.source.cache.store().get(&key.id).map(Entry::typed)
    }

    /// Every cached object.
    pub fn list(&self) -> Vec<Cached<K>> {
        self.within(None)
    }

    /// The key of every cached object, readable or not.
    pub fn keys(&self) -> Vec<Key<K>> {
        self.source.cache.store().within(None).map(|(id, _)| Key::from_id(id.clone())).collect()
    }

    /// The cached objects of one namespace.
    pub fn list_in(&self, namespace: &str) -> Vec<Cached<K>> {
        self.within(Some(namespace))
    }

    /// The cached objects whose controlling owner has this UID.
    pub fn owned_by(&self, uid: &str) -> Vec<Cached<K>> {
        let owned = self.source.cache.store().owned_by(uid);
        owned.into_iter().map(Entry::typed).collect()
    }

    /// False while the CRD of an [optional](crate::Setup::optional) kind is absent.
    pub fn is_served(&self) -> bool {
        self.source.cache.state() != InformerState::Absent
    }

    /// Whether the cache has caught up with this state of an object, from a live read or a write. If so, what the cache
    /// says of that object is at least as new.
    pub fn has_seen(&self, state: &ObjectMeta) -> bool {
        let version = state.resource_version.as_ref().and_then(|version| version.parse().ok());
        version.is_none_or(|version| self.source.cache.has_reached(state.namespace.as_deref(), version))
    }

    /// The object as the API server has it now, decoded as `T`: the view, or a fuller type.
    ///
    /// `None` means that it certainly does not exist. The watch's selector plays no part.
    pub async fn live<T: DeserializeOwned>(&self, cx: &Context, key: &Key<K>) -> Result<Option<T>, RequestError> {
        cx.api(self.source.cache.kind()).get(&key.id).await.or_else(|error| self.excuse(error))
    }

    /// The objects that the API server has now, in one namespace or in all that are watched.
    ///
    /// They match the watch's selector, and `selector` if it is given.
    pub async fn live_list<T: DeserializeOwned>(
        &self,
        cx: &Context,
        namespace: Option<&str>,
        selector: Option<Selector>,
    ) -> Result<Vec<Result<T, Unreadable>>, RequestError> {
        let cache = &self.source.cache;
        let selector = cache.spec.selector.clone().and(selector.unwrap_or_default());
        let namespaces =
            namespace.map_or_else(|| cache.spec.namespaces.clone(), |namespace| vec![Some(namespace.into())]);
        let mut objects = Vec::new();
        for namespace in &namespaces {
            let listed = list(cx, cache.kind(), namespace.as_deref(), &selector).await;
            objects.extend(listed.or_else(|error| self.excuse(error))?);
        }
        Ok(objects)
    }

    fn within(&self, namespace: Option<&str>) -> Vec<Cached<K>> {
        self.source.cache.store().typed_within(namespace)
    }

    /// Treats a 404 for an optional kind, whose CRD may be absent, as an empty result.
    fn excuse<T: Default>(&self, error: RequestError) -> Result<T, RequestError> {
        if error.is_not_found() && self.source.optional.get() { Ok(T::default()) } else { Err(error) }
    }
}
