//! Which module may import which, read from the sources. Comments and test-only code do not count.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// The modules of `actors/src`. Each imports only those before it.
const LAYERS: [&str; 14] = [
    "core",
    "telemetry",
    "supervisor",
    "client",
    "informer",
    "election",
    "crd",
    "mailbox",
    "cluster",
    "webhook",
    "controller",
    "manager",
    "cli",
    "testing",
];

#[test]
fn the_library_has_no_module_outside_its_layers() {
    let entries = fs::read_dir(source("actors")).unwrap().map(|entry| entry.unwrap().path());
    let found: BTreeSet<_> = entries.map(|path| path.file_stem().unwrap().to_string_lossy().into_owned()).collect();
    assert_eq!(found, LAYERS.into_iter().chain(["lib"]).map(String::from).collect());
}

/// What the crate's root re-exports is in no layer, so `crate::Context` fails too.
#[test]
fn a_layer_imports_only_those_below_it() {
    let layer = |path: &[String]| LAYERS.iter().position(|layer| path.first().is_some_and(|first| first == layer));
    assert_no_import("actors", |from, to| layer(from).is_some_and(|from| layer(to).is_none_or(|to| to > from)));
}

#[test]
fn no_controller_imports_another() {
    assert_no_import("manager", |from, to| match (from, to) {
        ([a, own, ..], [b, other @ ..]) => a == "controllers" && a == b && other.first() != Some(own),
        _ => false,
    });
}

#[test]
fn the_files_of_the_local_node_have_no_import_cycle() {
    let modules = imports("manager/sandbox");
    let owner = |path: &Name| modules.keys().filter(|module| path.starts_with(module)).max();
    // The root re-exports the node, so a cycle can pass through it.
    let node = modules.iter().filter(|(module, _)| module.first().is_none_or(|first| first == "node"));
    let mut graph: BTreeMap<_, BTreeSet<_>> = node
        .map(|(module, paths)| (module, paths.iter().filter_map(owner).filter(|to| *to != module).collect()))
        .collect();
    assert!(graph.len() > 2, "the node has moved");
    while let Some((&leaf, _)) = graph.iter().find(|(_, to)| to.iter().all(|to| !graph.contains_key(to))) {
        graph.remove(leaf);
    }
    let left: Vec<_> = graph.keys().map(|module| module.join("::")).collect();
    assert!(left.is_empty(), "these modules are in a cycle, or import one: {left:#?}");
}

/// A path from the root of a crate.
type Name = Vec<String>;
type Imports = BTreeMap<Name, BTreeSet<Name>>;

#[track_caller]
fn assert_no_import(package: &str, is_forbidden: impl Fn(&[String], &[String]) -> bool) {
    let mut found = Vec::new();
    for (from, paths) in imports(package) {
        let forbidden = paths.iter().filter(|to| is_forbidden(&from, to));
        found.extend(forbidden.map(|to| format!("{} imports crate::{}", from.join("::"), to.join("::"))));
    }
    assert!(found.is_empty(), "{found:#?}");
}

fn source(package: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(package).join("src")
}

/// Every module of a package's library, with the paths that it names.
fn imports(package: &str) -> Imports {
    let (src, mut imports) = (source(package), Imports::new());
    scan(&src, &[], lex(&src.join("lib.rs")), &mut imports);
    imports
}

fn lex(file: &Path) -> TokenStream {
    fs::read_to_string(file).unwrap_or_else(|error| panic!("{}: {error}", file.display())).parse().unwrap()
}

/// Reads tokens and not syntax, to see the paths inside macros too.
fn scan(src: &Path, module: &[String], tokens: TokenStream, imports: &mut Imports) {
    use TokenTree::{Group, Ident, Punct};
    imports.entry(module.to_vec()).or_default();
    let tokens: Vec<_> = tokens.into_iter().collect();
    let mut rest = &tokens[..];
    while let [first, after @ ..] = rest {
        rest = match (first, after) {
            (Punct(_), [Group(attribute), ..]) if attribute.to_string().replace(' ', "") == "[cfg(test)]" => {
                let end = after.iter().position(|token| is(token, ';') || braced(token).is_some());
                end.map_or(&[], |end| &after[end + 1..])
            }
            (Ident(word), [Group(_), after @ ..]) if word == "pub" => after,
            (Ident(word), [Ident(name), body, after @ ..]) if word == "mod" => {
                let child = [module, &[name.to_string()]].concat();
                let path = src.join(child.join("/"));
                let file = Some(path.with_extension("rs")).filter(|file| file.exists()).unwrap_or(path.join("mod.rs"));
                scan(src, &child, braced(body).unwrap_or_else(|| lex(&file)), imports);
                after
            }
            (Ident(_), [a, b, ..]) if is(a, ':') && is(b, ':') => {
                read_path(module.to_vec(), rest, imports.entry(module.to_vec()).or_default())
            }
            (Group(group), _) => {
                scan(src, module, group.stream(), imports);
                after
            }
            _ => after,
        };
    }
}

/// Adds the path or `use` tree with which `tokens` start, and returns what follows it. A path into another crate
/// counts as one into the importing module.
fn read_path<'a>(mut path: Name, tokens: &'a [TokenTree], found: &mut BTreeSet<Name>) -> &'a [TokenTree] {
    let [first, after @ ..] = tokens else { return tokens };
    if let Some(group) = braced(first) {
        for item in Vec::from_iter(group).split(|token| is(token, ',')) {
            read_path(path.clone(), item, found);
        }
        return after;
    }
    match first.to_string().as_str() {
        "crate" => path.clear(),
        "super" => drop(path.pop()),
        "self" => {}
        name => path.push(name.into()),
    }
    match after {
        [a, b, after @ ..] if is(a, ':') && is(b, ':') => read_path(path, after, found),
        _ => {
            found.insert(path);
            after
        }
    }
}

fn is(token: &TokenTree, mark: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == mark)
}

fn braced(token: &TokenTree) -> Option<TokenStream> {
    match token {
        TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => Some(group.stream()),
        _ => None,
    }
}
