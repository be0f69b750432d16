//! Which of an overrider's entries, or of a set's tweaks, apply to a pool.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use kube::core::{Selector, SelectorExt};
use serde::{Deserialize, Serialize};

use super::values::{self, Values};
use crate::api::{Entry, ImageItem, Item, NodePool, Patch, WorkloadTweak};
use crate::fleet::json;
use crate::fleet::spec::labels_of;
use crate::fleet::template::selector;

/// A pool's overrides are kept in an annotation of its workload, and all annotations share 256 KiB.
const MAX_BYTES: usize = 64 << 10;
const EVERY_POOL: &str = "*";

/// An entry that applies to a pool. It lacks the list of pools, so that editing that list disturbs no other pool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Override {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub items: Vec<Item>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub patches: Vec<Patch>,
}

/// All that applies to one pool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Applied {
    #[serde(rename = "overrides", skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Arc<Override>>,
    /// The pool's values for the placeholders in `changes`.
    #[serde(skip_serializing_if = "Values::is_empty")]
    pub values: Values,
}

/// Each entry is held once, however many pools it applies to.
#[derive(Default)]
pub struct Overrides {
    entries: Vec<Indexed>,
    /// By pool name, the indexes in `entries` of those that name it. Under `*` are those that any pool may match.
    by_pool: HashMap<String, Vec<usize>>,
    /// Whether any entry depends on a pool's labels or values.
    pub read_pools: bool,
    /// The bytes of an overrider's entries as JSON.
    pub size: usize,
}

struct Indexed {
    changes: Arc<Override>,
    size: usize,
    selector: Option<Selector>,
    excluded: HashSet<String>,
    /// How often each placeholder occurs.
    placeholders: BTreeMap<String, usize>,
}

impl Overrides {
    pub fn of_entries(entries: &[Entry]) -> Self {
        let mut overrides = Self { size: json::size(&entries), ..Self::default() };
        for Entry { pools, items, patches } in entries {
            let (excluded, named): (Vec<_>, _) =
                pools.iter().map(String::as_str).partition(|name| name.starts_with('-'));
            let excluded = excluded.into_iter().map(|name| name[1..].to_owned()).collect();
            overrides.add(Override { items: items.clone(), patches: patches.clone() }, &named, excluded, None);
        }
        overrides
    }

    /// The replicas and images of all tweaks come before the patches of any.
    pub fn of_tweaks(all: &[WorkloadTweak]) -> Result<Self, String> {
        let items = all.iter().map(|WorkloadTweak { tweaks, .. }| {
            let images = tweaks.container_images.iter().cloned();
            let images = images.map(|it| ImageItem { container_name: it.name, image_claim: it.target_image });
            let images = images.map(|image| Item { image: Some(image), replicas: None });
            let replicas = tweaks.replicas.map(|replicas| Item { image: None, replicas: Some(replicas) });
            Override { items: replicas.into_iter().chain(images).collect(), patches: Vec::new() }
        });
        let patches = all.iter().map(|it| Override { items: Vec::new(), patches: it.tweaks.patches.clone() });
        let mut overrides = Self::default();
        for ((number, tweak), changes) in all.iter().enumerate().cycle().zip(items.chain(patches)) {
            let field = format!("workload.workloadTweaks[{number}].nodepoolSelector");
            let selector =
                tweak.nodepool_selector.as_ref().map(|given| selector::parse(&field, Some(given))).transpose()?;
            let named = tweak.pools.iter().map(String::as_str).filter(|name| *name != EVERY_POOL);
            if changes != Override::default() {
                let named: Vec<_> = named.chain(selector.as_ref().map(|_| EVERY_POOL)).collect();
                overrides.add(changes, &named, HashSet::new(), selector);
            }
        }
        Ok(overrides)
    }

    fn add(&mut self, changes: Override, named: &[&str], excluded: HashSet<String>, selector: Option<Selector>) {
        let mut placeholders = BTreeMap::new();
        for image in changes.items.iter().filter_map(|item| item.image.as_ref()) {
            values::find(&image.image_claim, &mut placeholders);
        }
        for value in changes.patches.iter().filter_map(|patch| patch.value.as_ref()) {
            values::map_text(value, &mut |text| {
                values::find(text, &mut placeholders);
                String::new()
            });
        }
        named.iter().for_each(|&name| self.by_pool.entry(name.into()).or_default().push(self.entries.len()));
        self.read_pools |= selector.is_some() || !placeholders.is_empty();
        let (size, changes) = (json::size(&changes) + ",".len(), Arc::new(changes));
        self.entries.push(Indexed { changes, size, selector, excluded, placeholders });
    }

    pub fn for_pool(&self, name: &str, pool: &NodePool) -> Result<Applied, String> {
        if self.entries.is_empty() {
            return Ok(Applied::default());
        }
        let (places_of, labels) = (|name| self.by_pool.get(name).into_iter().flatten(), labels_of(pool));
        let matches = |place: &&usize| self.entries[**place].selector.as_ref().is_none_or(|it| it.matches(&labels));
        let mut places: Vec<_> = places_of(name).chain(places_of(EVERY_POOL).filter(matches)).collect();
        places.sort();
        places.dedup();
        let (mut applied, mut size) = (Applied::default(), 0);
        for entry in places.into_iter().map(|&place| &self.entries[place]).filter(|it| !it.excluded.contains(name)) {
            size += entry.size;
            for (placeholder, count) in &entry.placeholders {
                let value = values::look_up(placeholder, pool)?;
                size += count * json::size(&value);
                applied.values.insert(placeholder.clone(), value);
            }
            if size >= MAX_BYTES {
                return Err(format!("the pool's entries exceed {} KiB", MAX_BYTES >> 10));
            }
            applied.changes.push(entry.changes.clone());
        }
        Ok(applied)
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Override>> {
        self.entries.iter().map(|entry| &entry.changes)
    }

    /// The pools that the entries name, including excluded ones.
    pub fn named_pools(&self) -> impl Iterator<Item = &str> {
        let named = self.by_pool.keys().filter(|name| *name != EVERY_POOL);
        named.chain(self.entries.iter().flat_map(|entry| &entry.excluded)).map(String::as_str)
    }
}
