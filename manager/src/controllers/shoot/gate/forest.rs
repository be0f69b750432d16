//! The hosting hierarchy: which Seed each Shoot is on, and which Shoots serve as Seeds.

use std::collections::{HashMap, HashSet};

use super::{Id, Refusal};

/// The cluster behind a Seed.
#[derive(Clone, Debug, PartialEq)]
pub enum Base {
    /// A cluster that Troupe does not manage: a root.
    Static,
    /// A Shoot that serves as the Seed.
    Shoot(Id),
}

/// The hierarchy of Seeds and Shoots. Each `set_` method returns whether it changed anything.
#[derive(Debug, Default)]
pub(super) struct Forest {
    bases: HashMap<String, Base>,
    /// The Shoots in `bases`.
    hosts: HashSet<Id>,
    seeds: HashMap<Id, String>,
    settled: HashSet<Id>,
}

impl Forest {
    pub(super) fn set_seed(&mut self, name: &str, base: Option<Base>) -> bool {
        if self.bases.get(name) == base.as_ref() {
            return false;
        }
        match base {
            Some(base) => self.bases.insert(name.to_owned(), base),
            None => self.bases.remove(name),
        };
        let host = |base: &Base| match base {
            Base::Shoot(host) => Some(host.clone()),
            Base::Static => None,
        };
        self.hosts = self.bases.values().filter_map(host).collect();
        true
    }

    pub(super) fn set_shoot(&mut self, id: &Id, seed: Option<&str>) -> bool {
        let old = match seed {
            Some(seed) => self.seeds.insert(id.clone(), seed.to_owned()),
            None => self.seeds.remove(id),
        };
        old.as_deref() != seed
    }

    pub(super) fn set_settled(&mut self, id: &Id, is_settled: bool) -> bool {
        if is_settled { self.settled.insert(id.clone()) } else { self.settled.remove(id) }
    }

    pub(super) fn is_settled(&self, id: &Id) -> bool {
        self.settled.contains(id)
    }

    pub(super) fn is_host(&self, id: &Id) -> bool {
        self.hosts.contains(id)
    }

    pub(super) fn ancestors(&self, id: &Id) -> Result<Vec<Id>, Refusal> {
        let mut ancestors: Vec<Id> = Vec::new();
        loop {
            let seed = self.seeds.get(ancestors.last().unwrap_or(id));
            let host = match seed.and_then(|seed| self.bases.get(seed)) {
                Some(Base::Static) => return Ok(ancestors),
                Some(Base::Shoot(host)) => host,
                None => return Err(Refusal::ParentUnknown),
            };
            if let Some(first) = ancestors.iter().skip_while(|&seen| seen != host).min() {
                return Err(Refusal::Cycle(first.clone()));
            }
            ancestors.push(host.clone());
        }
    }
}
