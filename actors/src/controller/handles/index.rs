//! Finding cached objects by a value that they hold.

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashMap, HashSet},
    rc::Rc,
    sync::Arc,
};

use crate::{
    core::{Id, Key, View, panics},
    informer::{Cache, Entry, Unindexed},
    telemetry::{RuntimeEvent, Telemetry},
};

type Values<K> = dyn Fn(&K) -> Vec<String>;

/// Finds cached objects of kind `K` by value. From [`Setup::index`](crate::Setup::index).
///
/// An object that is unreadable, or for which the index's function panics, is in no index.
pub struct Index<K> {
    postings: Rc<Postings>,
    values: Rc<Values<K>>,
}

impl<K> Clone for Index<K> {
    fn clone(&self) -> Self {
        Self { postings: self.postings.clone(), values: self.values.clone() }
    }
}

impl<K: View> Index<K> {
    pub(crate) fn new(postings: Rc<Postings>, values: impl Fn(&K) -> Vec<String> + 'static) -> Self {
        Self { postings, values: Rc::new(values) }
    }

    /// The objects that have this value, in the order of their keys.
    pub fn get(&self, value: &str) -> Vec<Arc<K>> {
        self.postings.catch_up(&|entry| entry.typed().map(|object| (self.values)(&object)).unwrap_or_default());
        self.postings.get(value).into_iter().filter_map(|entry| entry.typed().ok()).collect()
    }

    /// The keys of the objects that have this value, in the form that a watch mapping returns.
    pub fn keys(&self, value: &str) -> Vec<Key<K>> {
        self.get(value).iter().map(|object| Key::of(&**object)).collect()
    }
}

/// The tables behind an index. They outlive the controller, so a panic does not cost a rebuild.
pub(crate) struct Postings {
    cache: Arc<Cache>,
    telemetry: Telemetry,
    unindexed: Arc<Unindexed>,
    by_value: RefCell<HashMap<String, BTreeSet<Id>>>,
    by_id: RefCell<HashMap<Id, Vec<String>>>,
}

impl Postings {
    pub(crate) fn new(cache: Arc<Cache>, telemetry: Telemetry) -> Self {
        let unindexed = cache.store().add_index();
        Self { cache, telemetry, unindexed, by_value: RefCell::default(), by_id: RefCell::default() }
    }

    fn get(&self, value: &str) -> Vec<Entry> {
        let store = self.cache.store();
        self.by_value.borrow().get(value).into_iter().flatten().filter_map(|id| store.get(id)).collect()
    }

    fn catch_up(&self, values: &dyn Fn(Entry) -> Vec<String>) {
        let unindexed = self.unindexed.lock().replace(HashSet::new());
        let unindexed = unindexed.unwrap_or_else(|| {
            let store = self.cache.store();
            store.unordered().map(|(id, _)| id).chain(self.by_id.borrow().keys()).cloned().collect()
        });
        for id in unindexed {
            let entry = self.cache.store().get(&id);
            let values = panics::catch(|| entry.map(values).unwrap_or_default()).unwrap_or_else(|panic| {
                let resource = &self.cache.kind().resource;
                self.telemetry.record(RuntimeEvent::IndexPanicked { resource, key: &id, panic: &panic });
                Vec::new()
            });
            self.post(id, values);
        }
    }

    fn post(&self, id: Id, values: Vec<String>) {
        let (mut by_value, mut by_id) = (self.by_value.borrow_mut(), self.by_id.borrow_mut());
        for value in by_id.remove(&id).into_iter().flatten() {
            if by_value.get_mut(&value).is_some_and(|ids| ids.remove(&id) && ids.is_empty()) {
                by_value.remove(&value);
            }
        }
        for value in &values {
            by_value.entry(value.clone()).or_default().insert(id.clone());
        }
        if !values.is_empty() {
            by_id.insert(id, values);
        }
    }
}
