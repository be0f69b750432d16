//! The merged values.

use std::fmt::Display;

use serde::{Serialize, Serializer};

use crate::error::{Error, Source};
use crate::setting::{AnySetting, Setting, Spec};
use crate::value::{Raw, Shape, Value};

/// The effective value of every setting of a [`Schema`](crate::Schema), with its source.
#[derive(Debug, Clone)]
pub struct Config {
    /// In the schema's order. Each has passed its setting's check.
    pub(crate) entries: Vec<Entry>,
    pub(crate) warnings: Vec<String>,
}

#[derive(Debug, Clone)]
pub(crate) struct Entry {
    pub(crate) spec: Spec,
    pub(crate) raw: Raw,
    pub(crate) source: Source,
}

impl Config {
    /// The value of `setting`.
    ///
    /// # Panics
    /// If `setting` is not in the schema.
    pub fn get<T: Value>(&self, setting: &Setting<T>) -> T {
        self.try_get(setting)
            .unwrap_or_else(|| panic!("the setting {:?} was not declared; add it to `SETTINGS`", setting.name()))
    }

    /// The value of `setting`, or `None` if it is not in the schema.
    pub fn try_get<T: Value>(&self, setting: &Setting<T>) -> Option<T> {
        self.entry(setting)?.raw.parse().ok()
    }

    /// Returns an error about the value of `setting` that names the flag, variable or file line that set it.
    pub fn invalid(&self, setting: &dyn AnySetting, why: impl Display) -> Error {
        self.source(setting).error(setting.name(), why)
    }

    /// All values, as a `--config` file that gives the same values again.
    pub fn to_yaml(&self) -> String {
        serde_saphyr::to_string(&Document(&self.entries)).expect("a flat mapping of scalars and lists has a YAML form")
    }

    /// The value of a runtime setting that was added after 0.1.0. `None` if the schema lacks it, or has the program's
    /// own setting of that name.
    pub(crate) fn get_later<T: Value>(&self, setting: &Setting<T>) -> Option<T> {
        self.entry(setting).filter(|entry| entry.spec.help == setting.spec().help)?.raw.parse().ok()
    }

    pub(crate) fn source(&self, setting: &dyn AnySetting) -> &Source {
        self.entry(setting).map_or(&Source::Default, |entry| &entry.source)
    }

    /// Checks `new`, and lets it replace the value so far.
    pub(crate) fn set(&mut self, new: Entry) -> Result<(), Error> {
        (new.spec.check)(&new.raw).map_err(|why| new.source.error(new.spec.name, why))?;
        if let Some(old) = self.entries.iter_mut().find(|old| old.spec.name == new.spec.name) {
            *old = new;
        }
        Ok(())
    }

    fn entry(&self, setting: &dyn AnySetting) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.spec.name == setting.name())
    }
}

struct Document<'a>(&'a [Entry]);

impl Serialize for Document<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|entry| (entry.spec.name, entry)))
    }
}

/// Booleans and numbers get their YAML types, for the sake of other readers.
impl Serialize for Entry {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let is_number = self.spec.shape == Shape::Number;
        if self.spec.shape == Shape::Switch
            && let Ok(switch) = self.raw.parse::<bool>()
        {
            switch.serialize(serializer)
        } else if is_number && let Ok(number) = self.raw.parse::<u64>() {
            number.serialize(serializer)
        } else if is_number && let Ok(number) = self.raw.parse::<i64>() {
            number.serialize(serializer)
        } else if is_number && let Ok(number) = self.raw.parse::<f64>() {
            number.serialize(serializer)
        } else {
            match &self.raw {
                Raw::Text(text) => text.serialize(serializer),
                Raw::Items(items) => items.serialize(serializer),
            }
        }
    }
}
