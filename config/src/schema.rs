//! A program's settings, and the merging of their sources.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::path::{Path, PathBuf};

use clap::{Arg, ArgMatches, value_parser};

use crate::config::{Config, Entry};
use crate::error::{Error, Source};
use crate::setting::{AnySetting, Spec};
use crate::value::Raw;
use crate::{file, names, settings::LATER, text};

const CONFIG: &str = "config";
const RESERVED: [&str; 3] = [CONFIG, "help", "version"];

type Variables = BTreeMap<String, OsString>;

/// All the settings that a program takes.
#[derive(Debug, Clone)]
pub struct Schema {
    program: String,
    defaults: Config,
}

impl Schema {
    /// Builds the schema. Fails if a name is malformed or taken, or a default does not parse. A setting that is listed
    /// twice counts once. If the program has its own `metrics-secure` or `metrics-cert-dir`, that replaces the
    /// runtime's.
    pub fn new(program: &str, settings: Vec<&'static dyn AnySetting>) -> Result<Self, Error> {
        let mut entries: Vec<Entry> = Vec::new();
        for (index, &setting) in settings.iter().enumerate() {
            let is_this = |&other: &&dyn AnySetting| std::ptr::addr_eq(other, setting);
            let has_namesake = || settings.iter().any(|other| other.name() == setting.name() && !is_this(other));
            if settings[..index].iter().any(is_this) || (LATER.iter().any(is_this) && has_namesake()) {
                continue;
            }
            let spec = setting.spec();
            let refuse = |why: &str| Error::new(format_args!("setting {:?}", spec.name), why);
            if !names::is_label(spec.name) {
                return Err(refuse("a name is words of a-z and 0-9, joined by '-'"));
            }
            if RESERVED.contains(&spec.name) || entries.iter().any(|e| e.spec.name == spec.name) {
                return Err(refuse("the name is already taken"));
            }
            let raw = Raw::of(spec.shape, [spec.default(program).as_str()]);
            (spec.check)(&raw).map_err(|why| refuse(&format!("bad default: {why}")))?;
            entries.push(Entry { spec, raw, source: Source::Default });
        }
        let defaults = Config { entries, warnings: Vec::new() };
        Ok(Self { program: program.to_owned(), defaults })
    }

    /// The flags: `--config`, then one for each setting.
    pub fn args(&self) -> Vec<Arg> {
        let config =
            Arg::new(CONFIG).long(CONFIG).value_name("PATH").value_parser(value_parser!(PathBuf)).help(format!(
                "A YAML file with these flags as keys. Each flag is also a variable, {}<NAME>. \
                 A flag beats the environment, which beats the file",
                self.variable("")
            ));
        let settings = self.specs().map(|spec| spec.arg(&self.program));
        std::iter::once(config).chain(settings).collect()
    }

    /// Merges the file, `env` and the flags, which were parsed with [`Schema::args`].
    ///
    /// Every value is checked, even one that another source overrides. An empty variable counts
    /// as unset.
    pub fn load(
        &self,
        flags: &ArgMatches,
        env: impl IntoIterator<Item = (OsString, OsString)>,
    ) -> Result<Config, Error> {
        let variables = self.own_variables(env);
        let mut config = self.defaults.clone();
        if let Some((path, source)) = self.file(flags, &variables) {
            let bytes = text::read(path.display(), File::open(path), file::MAX_BYTES);
            let bytes = bytes.map_err(|why| source.error(CONFIG, why))?;
            let specs: Vec<Spec> = self.specs().collect();
            for entry in file::entries(path, &bytes, &specs)? {
                config.set(entry)?;
            }
        }
        for spec in self.specs() {
            let variable = self.variable(spec.name);
            if let Some(value) = variables.get(&variable) {
                config.set(entry(spec, [value.as_os_str()], Source::Variable(variable))?)?;
            }
            if let Ok(Some(values)) = flags.try_get_raw(spec.name) {
                config.set(entry(spec, values, Source::Flag)?)?;
            }
        }
        config.warnings = self.misspelt(&variables);
        Ok(config)
    }

    fn specs(&self) -> impl Iterator<Item = Spec> {
        self.defaults.entries.iter().map(|entry| entry.spec)
    }

    fn variable(&self, setting: &str) -> String {
        let name = format!("{}_{setting}", self.program).to_ascii_uppercase();
        name.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
    }

    fn own_variables(&self, env: impl IntoIterator<Item = (OsString, OsString)>) -> Variables {
        let prefix = self.variable("");
        env.into_iter()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value)))
            .filter(|(name, value)| name.starts_with(&prefix) && !value.is_empty())
            .collect()
    }

    fn file<'a>(&self, flags: &'a ArgMatches, variables: &'a Variables) -> Option<(&'a Path, Source)> {
        if let Ok(Some(path)) = flags.try_get_one::<PathBuf>(CONFIG) {
            return Some((path, Source::Flag));
        }
        let variable = self.variable(CONFIG);
        Some((Path::new(variables.get(&variable)?), Source::Variable(variable)))
    }

    /// Warns about variables that look like typos. An unknown variable cannot be an error: a Service named after the
    /// program puts several with its prefix into every Pod of the namespace.
    fn misspelt(&self, variables: &Variables) -> Vec<String> {
        let settings = self.specs().map(|spec| spec.name).chain([CONFIG]);
        let known: Vec<String> = settings.map(|name| self.variable(name)).collect();
        let unknown = variables.keys().filter(|name| !known.contains(name));
        unknown
            .filter_map(|name| {
                let meant = known.iter().find(|known| names::is_slip(name, known))?;
                Some(format!("the variable {name:?} is ignored; did you mean {meant}?"))
            })
            .collect()
    }
}

fn entry<'a>(spec: Spec, values: impl IntoIterator<Item = &'a OsStr>, source: Source) -> Result<Entry, Error> {
    let texts: Option<Vec<&str>> = values.into_iter().map(OsStr::to_str).collect();
    let texts = texts.ok_or_else(|| source.error(spec.name, "the value is not UTF-8"))?;
    Ok(Entry { spec, raw: Raw::of(spec.shape, texts), source })
}
