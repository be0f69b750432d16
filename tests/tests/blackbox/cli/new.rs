//! `troupe new`. The workspace builds and tests `examples/widget`, and these tests keep it equal to what is written.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use troupe_tests::binary;

use super::Files;

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/widget");

/// As much of a clone as the command looks at.
fn clone() -> Files {
    let clone = Files::new();
    ["actors", "examples"].iter().for_each(|folder| fs::create_dir(clone.0.path().join(folder)).unwrap());
    clone.add("actors/Cargo.toml", "");
    clone
}

fn new(clone: &Files, [name, group, kind, library]: [&str; 4]) -> Output {
    let mut command = Command::new(binary("troupe"));
    command.current_dir(clone.0.path().join("examples")).env_clear();
    command.args(["new", "--group", group, "--kind", kind, "--library", library, "--", name]).output().unwrap()
}

fn files(root: &Path) -> BTreeMap<PathBuf, String> {
    let (mut files, mut paths) = (BTreeMap::new(), vec![root.to_owned()]);
    while let Some(path) = paths.pop() {
        match fs::read_dir(&path) {
            Ok(entries) => paths.extend(entries.map(|entry| entry.unwrap().path())),
            Err(_) => _ = files.insert(path.strip_prefix(root).unwrap().to_owned(), fs::read_to_string(&path).unwrap()),
        }
    }
    files
}

#[test]
fn it_writes_the_example_and_overwrites_nothing() {
    let (clone, arguments) = (clone(), ["widget", "example.com", "Widget", ".."]);
    assert!(new(&clone, arguments).status.success());
    let mut written = files(&clone.0.path().join("examples/widget"));
    // The example is a member of this workspace, so it lacks the end that makes it one of its own.
    let manifest = written.get_mut(Path::new("Cargo.toml")).unwrap();
    assert!(manifest.split_off(manifest.find("\n# It is a workspace").unwrap()).contains("\n[workspace]\n"));
    assert_eq!(written, files(EXAMPLE.as_ref()));

    let edited = clone.add("examples/widget/src/api.rs", "mine");
    let again = new(&clone, arguments);
    assert!(!again.status.success() && String::from_utf8_lossy(&again.stderr).contains("widget exists already"));
    assert_eq!(fs::read_to_string(edited).unwrap(), "mine");
}

#[test]
fn the_library_is_a_clone_with_its_lock_file_or_a_git_url() {
    let clone = clone();
    clone.add("Cargo.lock", "locked");
    let path = clone.0.path().to_str().unwrap();
    for (name, library, source) in [
        ("absolute", path, format!("path = \"{path}/actors\"")),
        ("url", "https://git.example/%name%", "git = \"https://git.example/%name%\"".into()),
        ("short", "git@git.example:team/troupe.git", "git = \"ssh://git@git.example/team/troupe.git\"".into()),
    ] {
        assert!(new(&clone, [name, "example.com", "Widget", library]).status.success(), "{library}");
        let files = files(&clone.0.path().join("examples").join(name));
        assert!(files[Path::new("Cargo.toml")].contains(&format!("troupe-actors = {{ {source} }}")), "{files:?}");
        assert_eq!(files.contains_key(Path::new("Cargo.lock")), name == "absolute");
        assert_eq!(files[Path::new("Dockerfile")].contains("--from=library"), name == "absolute");
    }
}

#[test]
fn a_name_that_would_not_build_or_install_is_refused_and_nothing_is_written() {
    let clone = clone();
    for (arguments, cause) in [
        (["../up", "example.com", "Widget", ".."], "with a letter first"),
        (["serde-json", "example.com", "Widget", ".."], "a dependency has this name"),
        (["widget", "example", "Widget", ".."], "with a dot"),
        (["widget", "apps.k8s.io", "Widget", ".."], "Kubernetes' own"),
        (["widget", "example.com", "widget", ".."], "with a capital first"),
        (["widget", "example.com", "String", ".."], "for another type"),
        (["widget", "example.com", "Widget", "."], "has no actors/Cargo.toml"),
        (["widget", "example.com", "Widget", "https://"], "is not a whole URL"),
        (["widget", "example.com", "Widget", "://git.example"], "is not a whole URL"),
        (["widget", "example.com", "Widget", "https://git.example/\"\n"], "control characters"),
    ] {
        let output = new(&clone, arguments);
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && message.contains(cause), "{arguments:?}: {message}");
    }
    assert_eq!(files(clone.0.path()).len(), 1);
}
