//! The files that `-f` names, found as kubectl finds them, and their objects sorted by kind.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{Arg, ArgAction, ArgMatches, value_parser};
use troupe_actors::config::text;
use walkdir::WalkDir;

use super::admit::Refusal;
use super::manifest::{self, MAX_BYTES, Manifest};
use super::{Kind, Wanted};
use crate::api::GROUP;

const EXTENSIONS: [&str; 3] = ["json", "yaml", "yml"];
const OUR_GROUP: &str = "core.troupe.dev";
/// The other kinds in OpenYurt's API group and ours. An unknown kind there is a typo, which must not give "no changes".
const OTHER_KINDS: [&str; 5] = ["NodeBucket", "UnitedDeployment", "YurtStaticSet", "Seed", "Shoot"];
const MAX_WEIGHT: usize = 96 << 20;
const KUSTOMIZE: &str = "is a kustomization; build it first, as in `kubectl kustomize DIR | troupe plan -f -`";

#[derive(Debug, Default)]
pub struct Files {
    kept: Vec<(Kind, Manifest)>,
    weight: usize,
    /// How many objects of each ignored kind there were, by `Kind (apiVersion)`.
    pub others: BTreeMap<String, usize>,
}

impl Files {
    /// `purpose` completes "… these YAML or JSON files".
    pub fn flags(purpose: &str) -> [Arg; 2] {
        let files = Arg::new("filename")
            .short('f')
            .long("filename")
            .value_name("PATH")
            .num_args(1..)
            .value_parser(value_parser!(PathBuf))
            .action(ArgAction::Append)
            .help(format!("{purpose} these YAML or JSON files, folders or patterns; - is standard input"));
        let recursive = Arg::new("recursive").short('R').long("recursive").action(ArgAction::SetTrue);
        [files, recursive.requires("filename").help("Read the folders within a folder too")]
    }

    /// `None` without `-f`.
    pub fn of_flags(flags: &ArgMatches) -> Result<Option<Self>> {
        let paths = flags.get_many::<PathBuf>("filename").map(|paths| Vec::from_iter(paths.cloned()));
        paths.map(|paths| Self::read(&paths, flags.get_flag("recursive"))).transpose()
    }

    pub fn read(arguments: &[PathBuf], is_recursive: bool) -> Result<Self> {
        let mut files = Self::default();
        for argument in arguments {
            if argument == "-" {
                let before = files.count();
                files.add_from("standard input", Ok(io::stdin()))?;
                // A generator that failed in a pipe must not look like a plan with no changes.
                ensure!(files.count() > before, "standard input holds no objects");
                continue;
            }
            for path in find(argument, is_recursive)? {
                let name = path.to_string_lossy();
                ensure!(
                    path.file_stem().is_none_or(|stem| !stem.eq_ignore_ascii_case("kustomization")),
                    "{name} {KUSTOMIZE}"
                );
                files.add_from(&name, File::open(&path))?;
            }
        }
        let names: Vec<_> = arguments.iter().map(|path| path.to_string_lossy()).collect();
        ensure!(files.count() > 0, "{} holds no objects", names.join(", "));
        Ok(files)
    }

    fn add_from(&mut self, name: &str, source: io::Result<impl io::Read>) -> Result<()> {
        self.add(name, &text::read(name, source, MAX_BYTES).map_err(anyhow::Error::msg)?)
    }

    pub fn add(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        manifest::parse(name, bytes, |mut manifest| {
            let kind = kind_of(&manifest).map_err(|refusal| anyhow!("{}: {refusal}", manifest.place(&refusal.path)))?;
            let Some(kind) = kind else {
                let [version, kind] = manifest.type_meta().map(Option::unwrap_or_default);
                *self.others.entry(format!("{kind} ({version})")).or_default() += 1;
                return Ok(());
            };
            manifest.trim();
            self.weight += manifest.weight();
            if self.weight > MAX_WEIGHT {
                bail!("{}: the objects up to here would take more than 96 MiB of memory", manifest.place(&[]));
            }
            self.kept.push((kind, manifest));
            Ok(())
        })
    }

    fn count(&self) -> usize {
        self.kept.len() + self.others.values().sum::<usize>()
    }

    /// Takes the objects out. `namespace` is for those that name none.
    pub fn wanted(&mut self, namespace: &str) -> Vec<Wanted> {
        self.kept.drain(..).map(|(kind, manifest)| Wanted::new(kind, manifest, namespace)).collect()
    }

    /// Whether one of the `others` is a kind of Troupe's.
    pub fn is_ours(other: &str) -> bool {
        other.contains(&format!("({OUR_GROUP}/"))
    }
}

/// The files for one `-f` argument. A file that is named explicitly is read whatever its extension.
fn find(argument: &Path, is_recursive: bool) -> Result<Vec<PathBuf>> {
    let matches = argument.to_str().filter(|_| !argument.exists()).and_then(|pattern| glob::glob(pattern).ok());
    let mut named: Vec<_> = matches.into_iter().flatten().collect::<Result<_, _>>()?;
    named.extend(named.is_empty().then(|| argument.to_owned()));
    let mut found = Vec::new();
    for path in named {
        if !path.is_dir() {
            found.push(path);
            continue;
        }
        for entry in WalkDir::new(&path).max_depth(if is_recursive { usize::MAX } else { 1 }).sort_by_file_name() {
            let file = entry.with_context(|| format!("cannot read {}", path.display()))?.into_path();
            let is_manifest = file.extension().is_some_and(|it| EXTENSIONS.iter().any(|known| it == *known));
            found.extend((is_manifest && !file.is_dir()).then_some(file));
        }
    }
    Ok(found)
}

fn kind_of(manifest: &Manifest) -> Result<Option<Kind>, Refusal> {
    if !manifest.is_object() {
        return Err(Refusal::new(&[], "is not a Kubernetes object; several go in a List, or between lines of ---"));
    }
    let [api_version, name] = manifest.type_meta();
    let api_version = api_version.ok_or_else(|| Refusal::new(&["apiVersion"], "is required"))?;
    let name = name.ok_or_else(|| Refusal::new(&["kind"], "is required"))?;
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let is_in_group = [GROUP, OUR_GROUP].contains(&group);
    match Kind::ALL.into_iter().find(|kind| kind.name() == name).map(|kind| (kind, kind.resource().api_version)) {
        _ if name == "List" => Err(Refusal::new(&["items"], "must be a list of objects")),
        _ if group == "kustomize.config.k8s.io" => Err(Refusal::new(&[], KUSTOMIZE)),
        Some((kind, wanted)) if wanted == api_version => Ok(Some(kind)),
        Some((Kind::NodePool, _)) if (group, version) == (GROUP, "v1alpha1") => Ok(Some(Kind::NodePool)),
        // Other projects have a NodePool or a Node too.
        Some((_, wanted)) if is_in_group || name.starts_with("Yurt") => {
            Err(Refusal::new(&["apiVersion"], format!("must be {wanted} for a {name}")))
        }
        None if is_in_group && !OTHER_KINDS.contains(&name) => {
            let known = match group {
                GROUP => "NodePool, YurtAppDaemon, YurtAppOverrider or YurtAppSet",
                _ => "RolloutPolicy, Seed or Shoot",
            };
            Err(Refusal::new(&["kind"], format!("must be {known}, not {name:?}")))
        }
        _ => Ok(None),
    }
}
