//! The declaration of one setting.

use std::marker::PhantomData;

use clap::{Arg, ArgAction, value_parser};

use crate::value::{Raw, Shape, Value};

/// A setting with a value of type `T`, which a user sets by a flag, an environment variable or a key in the `--config`
/// file.
#[derive(Debug)]
pub struct Setting<T> {
    spec: Spec,
    value: PhantomData<fn() -> T>,
}

impl<T: Value> Setting<T> {
    /// Declares the flag `--{name}`. The default is written as a user would write it, and
    /// `{program}` in it stands for the program's name.
    pub const fn new(name: &'static str, default: &'static str, help: &'static str) -> Self {
        let spec = Spec {
            name,
            default,
            help,
            placeholder: T::PLACEHOLDER,
            shape: T::SHAPE,
            check: |raw| raw.parse::<T>().map(drop),
        };
        Self { spec, value: PhantomData }
    }
}

/// A [`Setting`] of any type, so that settings can be listed together.
pub trait AnySetting: Sync {
    /// The name of the flag, without dashes.
    fn name(&self) -> &'static str {
        self.spec().name
    }

    // `Spec` cannot be named outside this crate, which seals the trait.
    #[doc(hidden)]
    fn spec(&self) -> Spec;
}

impl<T> AnySetting for Setting<T> {
    fn spec(&self) -> Spec {
        self.spec
    }
}

/// A setting with its type erased.
#[derive(Debug, Clone, Copy)]
pub struct Spec {
    pub(crate) name: &'static str,
    default: &'static str,
    pub(crate) help: &'static str,
    placeholder: &'static str,
    pub(crate) shape: Shape,
    pub(crate) check: fn(&Raw) -> Result<(), String>,
}

impl Spec {
    pub(crate) fn default(&self, program: &str) -> String {
        self.default.replace("{program}", program)
    }

    /// The flag only collects text: clap's own defaults and variables would hide a value's source.
    pub(crate) fn arg(&self, program: &str) -> Arg {
        let help = match self.default(program).as_str() {
            "" => self.help.to_owned(),
            default => format!("{} [default: {default}]", self.help),
        };
        let arg = Arg::new(self.name)
            .long(self.name)
            .help(help)
            .value_name(self.placeholder)
            .value_parser(value_parser!(std::ffi::OsString))
            .action(ArgAction::Append);
        match self.shape {
            Shape::Switch => arg.num_args(0..=1).require_equals(true).default_missing_value("true"),
            Shape::Number | Shape::Text => arg.allow_negative_numbers(true),
            Shape::List => {
                let items = format!("{},...", self.placeholder);
                arg.value_name(items).allow_hyphen_values(true)
            }
        }
    }
}
