//! The files of a new operator. `examples/widget` is their generated output, so CI builds and tests them.

use super::Library;

macro_rules! templates {
    ($($path:literal from $template:literal,)*) => {
        &[$(($path, include_str!(concat!("templates/", $template, ".in")))),*]
    };
}

const TEMPLATES: &[(&str, &str)] = templates![
    ".dockerignore" from "ignore",
    ".gitignore" from "ignore",
    "Cargo.toml" from "Cargo.toml",
    "Dockerfile" from "Dockerfile",
    "README.md" from "README.md",
    "rustfmt.toml" from "rustfmt.toml",
    "sample.yaml" from "sample.yaml",
    "src/api.rs" from "api.rs",
    "src/controller.rs" from "controller.rs",
    "src/lib.rs" from "lib.rs",
    "src/main.rs" from "main.rs",
    "tests/operator.rs" from "operator.rs",
];

pub(super) struct Project<'a> {
    pub(super) name: &'a str,
    pub(super) group: &'a str,
    pub(super) kind: &'a str,
    pub(super) library: &'a Library,
}

impl Project<'_> {
    pub(super) fn files(&self) -> Vec<(&'static str, String)> {
        // A clone is outside the folder that Docker builds from, so it is a context of its own.
        let clone = self.library.folder();
        let values = [
            ("name", self.name.to_owned()),
            ("crate", self.name.replace('-', "_")),
            ("group", self.group.to_owned()),
            ("Kind", self.kind.to_owned()),
            ("kind", self.kind.to_ascii_lowercase()),
            ("actors", self.library.source("actors")),
            ("sandbox", self.library.source("manager/sandbox")),
            ("copy", clone.iter().map(|path| format!("COPY --from=library [\".\", \"{path}\"]\n")).collect()),
            ("context", clone.iter().map(|path| format!(" --build-context 'library={path}'")).collect()),
        ];
        TEMPLATES.iter().map(|(path, template)| (*path, fill(template, &values))).collect()
    }
}

/// Replaces each `%name%` in one pass, so that a value is never taken for a name.
fn fill(template: &str, values: &[(&str, String)]) -> String {
    let value = |part| values.iter().find(|(name, _)| *name == part).map_or(part, |(_, value)| value.as_str());
    template.split('%').enumerate().map(|(index, part)| if index % 2 == 1 { value(part) } else { part }).collect()
}
