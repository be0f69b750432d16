//! Which controllers run, and with how many workers.

use std::collections::BTreeMap;

use crate::error::quoted;
use crate::value::whole;
use crate::{Value, names};

const MAX_WORKERS: usize = 1024;

/// The controllers that `--controllers` switches on.
///
/// As in kube-controller-manager, `name` is on, `-name` is off and `*` is the other default ones. The
/// first mention of a name wins.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Selection {
    mentioned: BTreeMap<String, bool>,
    others: bool,
}

impl Selection {
    pub(crate) fn new(items: &[String], controllers: &[&str]) -> Result<Self, String> {
        let others = items.iter().any(|item| item == "*");
        let mut mentioned = BTreeMap::new();
        for item in items.iter().filter(|item| *item != "*") {
            let off = item.strip_prefix('-');
            let name = known(off.unwrap_or(item), controllers)?;
            mentioned.entry(name).or_insert(off.is_none());
        }
        Ok(Self { mentioned, others })
    }

    /// Whether the controller runs.
    pub fn is_on(&self, name: &str) -> bool {
        self.mentioned.get(name).copied().unwrap_or(self.others)
    }

    /// Whether the controller was switched on by its name, not by `*`.
    pub fn is_named(&self, name: &str) -> bool {
        self.mentioned.get(name) == Some(&true)
    }
}

fn known(name: &str, controllers: &[&str]) -> Result<String, String> {
    if controllers.contains(&name) { Ok(name.to_owned()) } else { Err(names::unknown("controller", name, controllers)) }
}

/// One item of `--concurrency`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Workers {
    controller: String,
    count: usize,
}

impl Value for Workers {
    const PLACEHOLDER: &'static str = "NAME=N";

    fn parse(text: &str) -> Result<Self, String> {
        let workers = text.split_once('=').and_then(|(controller, count)| {
            let count = whole(count).parse().ok().filter(|n| (1..=MAX_WORKERS).contains(n))?;
            Some(Self { controller: controller.trim().to_owned(), count })
        });
        workers.ok_or_else(|| format!("{} is not controller=N, with N from 1 to {MAX_WORKERS}", quoted(text)))
    }
}

/// The last mention of a controller wins, as with any repeated flag.
pub(crate) fn concurrency(items: &[Workers], controllers: &[&str]) -> Result<BTreeMap<String, usize>, String> {
    let pair = |item: &Workers| Ok((known(&item.controller, controllers)?, item.count));
    items.iter().map(pair).collect()
}
