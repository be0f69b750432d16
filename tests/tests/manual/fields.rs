//! The descriptions in the CRDs, and `docs/fields.md`, which is made of them.

use std::process::Command;

use serde_json::Value;

use crate::{code, keep_current, row};

const INTRODUCTION: &str = "\
# Fields

This page lists the fields of each of Troupe's kinds. `kubectl explain shoot.spec.backup` and the like show the same
descriptions in a cluster. Templates, label selectors, taints, tolerations and conditions have their usual Kubernetes fields,
which are not repeated here. A required field is needed only if its parent is present.
";

/// Kubernetes describes what is in these.
const TEMPLATES: [&str; 2] = ["deploymentTemplate", "statefulSetTemplate"];

/// Kubernetes' types, each by a field that none of Troupe's own has.
const EMBEDDED: [(&str, &str); 4] = [
    ("matchLabels", "label selector"),
    ("timeAdded", "taint"),
    ("tolerationSeconds", "toleration"),
    ("lastTransitionTime", "condition"),
];

#[test]
fn kubectl_explain_describes_every_field() {
    let mut lacking = Vec::new();
    for crd in crds() {
        for version in crd["spec"]["versions"].as_array().unwrap() {
            let schema = &version["schema"]["openAPIV3Schema"];
            let mut pending = vec![Field { path: kind(&crd).into(), name: "", schema, is_required: false }];
            while let Some(field) = pending.pop() {
                // A link of rustdoc's would show as it is written.
                let has_link = |schema: &Value| text(&schema["description"]).contains("[`");
                if field.description().is_empty() || has_link(field.schema) || has_link(field.element()) {
                    lacking.push(field.path.clone());
                }
                pending.extend(field.children());
            }
        }
    }
    assert!(lacking.is_empty(), "these fields have no description, or a rustdoc link in it: {lacking:#?}");
}

#[test]
fn the_page_of_fields_is_current() {
    let crds = crds();
    let links: Vec<_> = crds.iter().map(|crd| format!("[{}](#{})", kind(crd), kind(crd).to_lowercase())).collect();
    let sections: String = crds.iter().map(section).collect();
    keep_current("docs/fields.md", &format!("{INTRODUCTION}\nThe kinds are {}.\n{sections}", links.join(", ")));
}

/// What `troupe crds` prints with every controller on, in order of kind.
fn crds() -> Vec<Value> {
    let all = format!("--controllers={}", troupe_manager::program().controller_names().join(","));
    let output = Command::new(troupe_tests::binary("troupe")).env_clear().args(["crds", &all]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let mut crds: Vec<Value> = serde_saphyr::from_multiple(&String::from_utf8(output.stdout).unwrap()).unwrap();
    assert!(!crds.is_empty());
    crds.sort_by(|a, b| kind(a).cmp(kind(b)));
    crds
}

fn section(crd: &Value) -> String {
    let spec = &crd["spec"];
    let stored = items(&spec["versions"]).iter().find(|version| version["storage"] == true).unwrap();
    let schema = &stored["schema"]["openAPIV3Schema"];
    let root = Field { path: String::new(), name: "", schema, is_required: false };
    let scope = if spec["scope"] == "Cluster" { "cluster-scoped" } else { "namespaced" };
    let mut facts = vec![format!("`{}/{}`", text(&spec["group"]), text(&stored["name"])), scope.into()];
    facts.extend(items(&spec["names"]["shortNames"]).iter().map(|name| format!("short name `{}`", text(name))));

    let mut page = format!("\n## {}\n\n{}\n\nAPI: {}.\n\n", kind(crd), root.description(), facts.join(", "));
    page += "| Field | Type | Default | Description |\n|---|---|---|---|\n";
    let mut listed = Vec::new();
    root.children().into_iter().for_each(|field| list(field, &mut listed, &mut page));
    page
}

/// Adds a row for a field and for each below it. A large one that repeats an earlier one only refers to that.
fn list<'a>(field: Field<'a>, listed: &mut Vec<Field<'a>>, page: &mut String) {
    let mut children = field.children();
    if field.embedded().is_some() {
        children.retain(|child| child.name == "providerTypes");
    }
    let is_twin = |earlier: &&Field| earlier.element()["properties"] == field.element()["properties"];
    let is_large = children.iter().any(|child| !child.children().is_empty());
    let twin = listed.iter().find(is_twin).filter(|_| is_large);
    let reference = twin.map(|twin| format!(" It has the same fields as `{}`.", twin.path)).unwrap_or_default();
    *page += &row(&[&code(&field.path), &field.type_(), &field.default(), &(field.description() + &reference)]);
    if twin.is_none() {
        listed.push(field);
        children.into_iter().for_each(|child| list(child, listed, page));
    }
}

struct Field<'a> {
    path: String,
    name: &'a str,
    schema: &'a Value,
    is_required: bool,
}

impl<'a> Field<'a> {
    /// The schema of a list's items, or else the field's own.
    fn element(&self) -> &'a Value {
        self.schema.get("items").unwrap_or(self.schema)
    }

    fn children(&self) -> Vec<Self> {
        let element = self.element();
        let properties = element["properties"].as_object().filter(|_| !TEMPLATES.contains(&self.name));
        let parent = if self.schema["type"] == "array" { format!("{}[]", self.path) } else { self.path.clone() };
        let child = |(name, schema): (&'a String, &'a Value)| Self {
            path: if parent.is_empty() { name.clone() } else { format!("{parent}.{name}") },
            name,
            schema,
            is_required: items(&element["required"]).iter().any(|required| required == name),
        };
        let mut children: Vec<_> = properties.into_iter().flatten().map(child).collect();
        children.sort_by_key(|child| child.name);
        children
    }

    fn description(&self) -> String {
        text(&self.schema["description"]).replace('\n', " ")
    }

    fn embedded(&self) -> Option<&'static str> {
        let has = |field| self.element()["properties"].get(field).is_some();
        let found = EMBEDDED.into_iter().find(|(field, _)| has(*field)).map(|(_, name)| name);
        found.or(TEMPLATES.contains(&self.name).then_some("template"))
    }

    fn type_(&self) -> String {
        let (schema, element) = (self.schema, self.element());
        if let Some(values) = schema["enum"].as_array() {
            return values.iter().map(|value| code(text(value))).collect::<Vec<_>>().join(", ");
        }
        let name = match (self.embedded(), text(&element["type"])) {
            (Some(name), _) => name,
            (_, "string") if element["format"] == "date-time" => "time",
            (_, "object") if element.get("additionalProperties").is_some() => "map",
            (_, "") if element["x-kubernetes-int-or-string"] == true => "integer or string",
            (_, "") => "any",
            (_, name) => name,
        };
        let number = |key| schema[key].as_f64();
        match (schema["type"] == "array", number("maxItems").or(number("maxProperties"))) {
            (true, Some(most)) => format!("list of up to {most} {name}s"),
            (true, None) => format!("list of {name}s"),
            (false, Some(most)) => format!("{name} of up to {most} entries"),
            // The largest integer is no limit that a reader needs.
            (false, None) => match (number("minimum"), number("maximum").filter(|most| *most < i32::MAX.into())) {
                (Some(least), Some(most)) => format!("{name}, {least} to {most}"),
                _ => name.into(),
            },
        }
    }

    /// The default of an object or list only makes room for those of its fields.
    fn default(&self) -> String {
        match &self.schema["default"] {
            Value::String(default) if !default.is_empty() => code(default),
            default @ (Value::Bool(_) | Value::Number(_)) => code(&default.to_string()),
            _ if self.is_required && !self.path.starts_with("status") => "required".into(),
            _ => String::new(),
        }
    }
}

fn kind(crd: &Value) -> &str {
    text(&crd["spec"]["names"]["kind"])
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
