//! The objects of one cache, by key and by owner.

use std::{
    cell::OnceCell,
    collections::{BTreeSet, HashMap, HashSet},
    sync::{Arc, Weak},
};

use parking_lot::Mutex;

use super::Entry;
use crate::core::{Cached, Id, Uid, View};

/// What an index has yet to look at: these keys, or with `None`, everything.
///
/// An index function must not run on an informer's thread, so the informer only records the changed keys here. The
/// index catches up when it is next read.
pub(crate) type Unindexed = Mutex<Option<HashSet<Id>>>;

#[derive(Default)]
pub(crate) struct Store {
    objects: HashMap<Id, Entry>,
    /// The keys in order. Built only when the store is first listed, because each step of a search in it follows a
    /// pointer.
    order: OnceCell<BTreeSet<Id>>,
    by_owner: BTreeSet<(Uid, Option<Id>)>,
    indexes: Vec<Weak<Unindexed>>,
}

impl Store {
    pub(crate) fn get(&self, id: &Id) -> Option<Entry> {
        self.objects.get(id).cloned()
    }

    pub(crate) fn unordered(&self) -> impl Iterator<Item = (&Id, &Entry)> {
        self.objects.iter()
    }

    /// The objects of one namespace, or all, in the order of their keys.
    pub(crate) fn within<'a>(&'a self, namespace: Option<&'a str>) -> impl Iterator<Item = (&'a Id, &'a Entry)> {
        let order = self.order.get_or_init(|| self.objects.keys().cloned().collect());
        let ids = match namespace {
            Some(_) => order.range(Id::new(namespace, "")..),
            None => order.range::<Id, _>(..),
        };
        let ids = ids.take_while(move |id| namespace.is_none() || id.namespace() == namespace);
        ids.filter_map(|id| self.objects.get_key_value(id))
    }

    /// `K` must be the cache's view.
    pub(crate) fn typed_within<K: View>(&self, namespace: Option<&str>) -> Vec<Cached<K>> {
        self.within(namespace).map(|(_, entry)| entry.clone().typed()).collect()
    }

    pub(crate) fn owned_by(&self, uid: &str) -> Vec<Entry> {
        let owner = Uid::new(uid);
        self.by_owner
            .range((owner, None)..)
            .take_while(|(found, _)| *found == owner)
            .filter_map(|(_, id)| self.get(id.as_ref()?))
            .filter(|entry| entry.controller().is_some_and(|owner| owner.uid == uid))
            .collect()
    }

    pub(crate) fn add_index(&mut self) -> Arc<Unindexed> {
        let unindexed = Arc::default();
        self.indexes.retain(|index| index.strong_count() > 0);
        self.indexes.push(Arc::downgrade(&unindexed));
        unindexed
    }

    /// Stores an object, or with `None` removes it.
    pub(super) fn set(&mut self, id: &Id, new: Option<Entry>) {
        let owner = |entry: &Entry| entry.controller().map(|owner| Uid::new(&owner.uid));
        let new_owner = new.as_ref().and_then(owner);
        let old = match new {
            Some(new) => self.objects.insert(id.clone(), new).or_else(|| {
                self.order.get_mut().map(|order| order.insert(id.clone()));
                None
            }),
            None => self.objects.remove(id).inspect(|_| _ = self.order.get_mut().map(|order| order.remove(id))),
        };
        let old_owner = old.as_ref().and_then(owner);
        if old_owner != new_owner {
            if let Some(owner) = old_owner {
                self.by_owner.remove(&(owner, Some(id.clone())));
            }
            self.by_owner.extend(new_owner.map(|owner| (owner, Some(id.clone()))));
        }
    }

    pub(super) fn mark_unindexed(&self, id: &Id) {
        for index in self.indexes.iter().filter_map(Weak::upgrade) {
            let mut unindexed = index.lock();
            // An index that is never read must not collect every name there ever was.
            unindexed.take_if(|ids| ids.len() > self.objects.len());
            if let Some(ids) = &mut *unindexed {
                ids.insert(id.clone());
            }
        }
    }
}
