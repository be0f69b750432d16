//! What is in `deploy/`, with the real helm. Its packages are pinned for this platform alone.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod controllers;
mod generated;
pub mod helm;
mod image;
mod installing;
mod old_cluster;
mod priority;
mod release;
mod rights;
mod settings;
mod values;
mod workflows;

use std::path::{Path, PathBuf};

use serde_json::Value;

/// The full path of one of the repository's files.
fn path(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(file)
}

fn read(file: &str) -> String {
    std::fs::read_to_string(path(file)).unwrap_or_else(|error| panic!("{file}: {error}"))
}

pub fn documents(yaml: &str) -> Vec<Value> {
    let all: Vec<Value> = serde_saphyr::from_multiple(yaml).unwrap_or_else(|error| panic!("{error} in\n{yaml}"));
    all.into_iter().filter(Value::is_object).collect()
}

pub fn first<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    objects.iter().find(|object| object["kind"] == kind).unwrap_or_else(|| panic!("no {kind} in {objects:?}"))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn container(objects: &[Value]) -> &Value {
    &first(objects, "Deployment")["spec"]["template"]["spec"]["containers"][0]
}

/// The arguments that follow `run`.
pub fn flags(objects: &[Value]) -> Vec<&str> {
    let mut arguments = items(&container(objects)["args"]).map(text);
    assert_eq!(arguments.next(), Some("run"));
    arguments.collect()
}
