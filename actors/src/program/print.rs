//! The commands that only print.

use std::{
    collections::BTreeMap,
    io::{self, Write},
};

use clap::Command;
use clap_complete::Shell;
use k8s_openapi::api::rbac::v1::{ClusterRole, Role};
use kube::core::ObjectMeta;
use serde::Serialize;

use super::{Cast, Failure};
use crate::{elector::Seat, rbac};

pub(super) fn crds(cast: &Cast) -> Result<(), Failure> {
    let crds = cast.members.iter().flat_map(|(_, declared)| &declared.crds).map(|define| define());
    let by_name: BTreeMap<_, _> = crds.map(|crd| (crd.name().to_owned(), crd.stamped(&cast.inputs.owner))).collect();
    output(cast, &by_name.values().map(document).collect::<Result<String, _>>()?)
}

pub(super) fn rbac(cast: &Cast) -> Result<(), Failure> {
    let program = &cast.inputs.owner.program;
    let mut yaml = document(&ClusterRole {
        metadata: ObjectMeta { name: Some(program.clone()), ..ObjectMeta::default() },
        rules: Some(rbac::merge(cast.members.iter().flat_map(|(_, declared)| &declared.rules))),
        aggregation_rule: None,
    })?;
    if let Some(election) = &cast.inputs.options.election {
        yaml += &document(&Role {
            metadata: ObjectMeta {
                name: Some(format!("{program}-leader-election")),
                namespace: election.namespace.clone(),
                ..ObjectMeta::default()
            },
            rules: Some(rbac::merge(&Seat::rules())),
        })?;
    }
    output(cast, &yaml)
}

pub(super) fn config(cast: &Cast) -> Result<(), Failure> {
    output(cast, &cast.inputs.config.to_yaml())
}

pub(super) fn completions(shell: Option<Shell>, cli: &mut Command) -> Result<(), Failure> {
    let (name, mut script) = (cli.get_name().to_owned(), Vec::new());
    clap_complete::generate(shell.unwrap_or(Shell::Bash), cli, name, &mut script);
    write_stdout(&script)
}

fn document(object: &impl Serialize) -> Result<String, Failure> {
    serde_saphyr::to_string(object).map(|yaml| format!("---\n{yaml}")).map_err(Failure::other)
}

fn output(cast: &Cast, text: &str) -> Result<(), Failure> {
    for warning in &cast.inputs.options.warnings {
        _ = writeln!(io::stderr(), "{}: warning: {warning}", cast.inputs.owner.program);
    }
    write_stdout(text.as_bytes())
}

pub(super) fn write_stdout(bytes: &[u8]) -> Result<(), Failure> {
    let mut stdout = io::stdout();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        // A reader such as `head` may have seen enough.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::other(format!("cannot write: {error}")))
        }
        _ => Ok(()),
    }
}
