//! An informer cache, overlaid with the newer results of live reads and writes. The next plan therefore sees what a
//! read or write found, however far the cache lags.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use kube::Resource;
use kube::api::ObjectMeta;
use serde::Deserialize;
use serde_json::value::RawValue;
use troupe_actors::{
    Api, Cached, Context, Controller, Error, Key, Metadata, Reader, Selector, Setup, Unreadable, View,
};

use crate::fleet::spec::metadata;

pub struct Latest<K: View> {
    pub cache: Reader<K>,
    heads: Api<Metadata<K>>,
    ahead: Rc<Ahead<K>>,
}

struct Ahead<K>(RefCell<BTreeMap<Key<K>, Read<K>>>);

enum Read<K> {
    Found(Cached<K>),
    /// The cached object with this UID is gone.
    Gone(Option<String>),
}

/// An object's name and resource version.
#[derive(Deserialize)]
struct Head {
    metadata: Version,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Version {
    name: String,
    resource_version: Option<String>,
}

impl<K> Default for Ahead<K> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<K: View> Clone for Latest<K> {
    fn clone(&self) -> Self {
        Self { cache: self.cache.clone(), heads: self.heads.clone(), ahead: self.ahead.clone() }
    }
}

impl<K: View + Resource<DynamicType = ()>> Latest<K> {
    pub fn new<C: Controller>(cache: Reader<K>, s: &mut Setup<C>) -> Self {
        Self { cache, heads: s.client(&[]).api(), ahead: s.shared() }
    }

    pub fn get(&self, key: &Key<K>) -> Option<Cached<K>> {
        match self.ahead.0.borrow().get(key).filter(|read| self.is_ahead(key, read)) {
            Some(Read::Found(object)) => Some(object.clone()),
            Some(Read::Gone(_)) => None,
            None => self.cache.get(key),
        }
    }

    /// Overlays newer reads and writes on `cached`, a list from one namespace, and keeps the objects that pass
    /// `is_wanted`.
    pub fn correct(
        &self,
        mut cached: Vec<Cached<K>>,
        namespace: Option<&str>,
        is_wanted: impl Fn(&ObjectMeta) -> bool,
    ) -> Vec<Cached<K>> {
        self.drop_what_is_cached();
        let ahead = self.ahead.0.borrow();
        cached.retain(|object| ahead.is_empty() || !ahead.contains_key(&key_of(object)));
        cached.extend(ahead.iter().filter_map(|(key, read)| match read {
            Read::Found(object) if key.namespace() == namespace => Some(object.clone()),
            _ => None,
        }));
        cached.retain(|object| is_wanted(metadata(object)));
        cached
    }

    pub fn drop_what_is_cached(&self) {
        self.ahead.0.borrow_mut().retain(|key, read| self.is_ahead(key, read));
    }

    pub fn forget(&self) {
        self.ahead.0.take();
    }

    /// Records the object that a write returned.
    pub fn stored(&self, mut object: K) -> Arc<K> {
        object.meta_mut().managed_fields = None;
        let object = Arc::new(object);
        self.ahead.0.borrow_mut().insert(Key::of(&*object), Read::Found(Ok(object.clone())));
        object
    }

    pub fn deleted(&self, of: &ObjectMeta) {
        let key = Key::new(of.namespace.as_deref(), of.name.as_deref().unwrap_or_default());
        self.ahead.0.borrow_mut().insert(key, Read::Gone(of.uid.clone()));
    }

    /// Reads the whole object from the API server, and records the result.
    pub async fn read(&self, cx: &Context, key: &Key<K>) -> Result<Option<Box<RawValue>>, Error> {
        // Get the UID before the read, or a 404 could hide an object that was created after the read.
        let cached_uid = self.cache.get(key).and_then(|cached| metadata(&cached).uid.clone());
        let Some(json) = self.cache.live::<Box<RawValue>>(cx, key).await? else {
            self.ahead.0.borrow_mut().insert(key.clone(), Read::Gone(cached_uid));
            return Ok(None);
        };
        if !self.is_known(key, &serde_json::from_str(json.get())?) {
            match serde_json::from_str(json.get()) {
                Ok(object) => _ = self.stored(object),
                Err(why) => {
                    let Metadata::<K> { metadata, .. } = serde_json::from_str(json.get())?;
                    let unreadable = Arc::new(Unreadable::new(metadata, why.to_string()));
                    self.ahead.0.borrow_mut().insert(key.clone(), Read::Found(Err(unreadable)));
                }
            }
        }
        Ok(Some(json))
    }

    /// Reads the object's metadata from the API server, and the whole object only if its resource version has changed.
    pub async fn verify(&self, cx: &Context, key: &Key<K>) -> Result<Option<Box<RawValue>>, Error> {
        match self.heads.get::<Box<RawValue>>(cx, &Key::new(key.namespace(), key.name())).await? {
            Some(head) if self.is_known(key, &serde_json::from_str(head.get())?) => Ok(Some(head)),
            _ => self.read(cx, key).await,
        }
    }

    /// Like `verify`, for a list. `known` are the objects expected in it. Returns the keys that had to be read again.
    pub async fn verify_all(
        &self,
        cx: &Context,
        namespace: Option<&str>,
        selector: Selector,
        known: &[Cached<K>],
    ) -> Result<BTreeSet<Key<K>>, Error> {
        let heads = match self.heads.list::<Head>(cx, namespace, selector).await {
            Err(error) if error.is_not_found() => Vec::new(),
            listed => listed?,
        };
        // An object missing from the list may only have had its labels edited, so it is read rather than assumed
        // deleted.
        let mut doubtful: BTreeSet<_> = known.iter().map(key_of).collect();
        for head in heads {
            let head = head?;
            let key = Key::new(namespace, &head.metadata.name);
            _ = if self.is_known(&key, &head) { doubtful.remove(&key) } else { doubtful.insert(key) };
        }
        for key in &doubtful {
            self.read(cx, key).await?;
        }
        Ok(doubtful)
    }

    fn is_known(&self, key: &Key<K>, head: &Head) -> bool {
        self.get(key).is_some_and(|known| metadata(&known).resource_version == head.metadata.resource_version)
    }

    fn is_ahead(&self, key: &Key<K>, read: &Read<K>) -> bool {
        match read {
            Read::Found(object) => !self.cache.has_seen(metadata(object)),
            Read::Gone(uid) => self.cache.get(key).is_some_and(|cached| metadata(&cached).uid == *uid),
        }
    }
}

fn key_of<K: View>(object: &Cached<K>) -> Key<K> {
    let metadata = metadata(object);
    Key::new(metadata.namespace.as_deref(), metadata.name.as_deref().unwrap_or_default())
}
