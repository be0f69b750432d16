//! The fields of Seeds and Shoots. Whatever reaches a command line or an image name has a pattern.

use schemars::{Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use super::{PRESERVE, RULES, attributes, described, rule, selector};
use crate::api::Kubernetes;

const LABEL: &str = "[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?";
const OCTET: &str = "(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])";
const SERVICES: &str = "100.64.0.0/13";
const PODS: &str = "100.96.0.0/11";
const NO_WORKERS: &str = "Troupe runs control planes and creates no machines: remove provider.workers, and join \
                          nodes to the Shoot with a bootstrap token (kubeadm token create --print-join-command)";

fn text(max_length: usize, pattern: &str) -> Schema {
    json_schema!({"type": "string", "maxLength": max_length, "pattern": format!("^({pattern})$")})
}

fn with(mut schema: Schema, key: &str, value: impl Into<Value>) -> Schema {
    schema.insert(key.into(), value.into());
    schema
}

fn list(max_items: usize, items: Schema) -> Schema {
    json_schema!({"type": "array", "maxItems": max_items, "items": items})
}

pub(in crate::api) fn name_is_a_label() -> Value {
    rule(
        "size(self.metadata.name) <= 63 && !self.metadata.name.contains('.')",
        "the name must have at most 63 characters, and no dot",
    )
}

pub(in crate::api) fn word(_: &mut SchemaGenerator) -> Schema {
    text(63, "[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?")
}

pub(in crate::api) fn dns_label(_: &mut SchemaGenerator) -> Schema {
    text(63, LABEL)
}

pub(in crate::api) fn dns_name(_: &mut SchemaGenerator) -> Schema {
    let part = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";
    text(253, &format!("{part}([.]{part})*"))
}

pub(in crate::api) fn qualified_name(_: &mut SchemaGenerator) -> Schema {
    Schema::try_from(attributes::key()).unwrap_or_default()
}

pub(in crate::api) fn annotations(_: &mut SchemaGenerator) -> Schema {
    attributes::annotations()
}

/// A host name after `prefix`, or an IP address. The pattern of a name covers IPv4.
fn name_or_address(prefix: &str) -> Schema {
    json_schema!({
        "type": "string",
        "maxLength": 253,
        "anyOf": [{"pattern": format!("^{prefix}{LABEL}([.]{LABEL})*$")}, {"format": "ipv6"}],
    })
}

pub(in crate::api) fn host(_: &mut SchemaGenerator) -> Schema {
    name_or_address("")
}

pub(in crate::api) fn certificate_names(_: &mut SchemaGenerator) -> Schema {
    list(32, name_or_address("([*][.])?"))
}

pub(in crate::api) fn cidrs(_: &mut SchemaGenerator) -> Schema {
    list(64, with(text(49, "[0-9a-f.:]+/[0-9]+"), "format", "cidr"))
}

pub(in crate::api) fn image_repository(_: &mut SchemaGenerator) -> Schema {
    let pattern = format!("{LABEL}([.]{LABEL})*(:[0-9]{{1,5}})?(/[a-z0-9]+([-_.]+[a-z0-9]+)*)*");
    with(text(200, &pattern), "default", "registry.k8s.io")
}

pub(in crate::api) fn size(_: &mut SchemaGenerator) -> Schema {
    text(10, "[1-9][0-9]{0,5}[MGT]i?")
}

pub(in crate::api) fn volume_size(generator: &mut SchemaGenerator) -> Schema {
    with(size(generator), "default", "10Gi")
}

pub(in crate::api) fn time_of_day(_: &mut SchemaGenerator) -> Schema {
    text(11, "([01][0-9]|2[0-3])[0-5][0-9][0-5][0-9][-+](0[0-9]|1[0-4])[0-5][0-9]")
}

pub(in crate::api) fn cron(_: &mut SchemaGenerator) -> Schema {
    text(128, "[-0-9A-Za-z*,/?]+( +[-0-9A-Za-z*,/?]+){4}")
}

pub(in crate::api) fn taints(_: &mut SchemaGenerator) -> Schema {
    let taint = json_schema!({
        "type": "object",
        "required": ["key"],
        "properties": {
            "key": described("The taint's key.", attributes::key()),
            "value": described("The taint's value. If it has one, the toleration needs the same.", attributes::value()),
        },
    });
    let unique = rule("self.all(a, self.exists_one(b, a == b))", "the same key and value cannot be given twice");
    with(list(32, taint), RULES, [unique])
}

pub(in crate::api) fn seed_selector(generator: &mut SchemaGenerator) -> Schema {
    let mut schema = selector::any(generator);
    if let Some(properties) = schema.get_mut("properties") {
        properties["providerTypes"] = described(
            "The providers that the Seed may have, in place of the Shoot's `provider.type`. `*` is any.",
            list(32, text(63, "[*]|[-A-Za-z0-9_.]+")),
        );
    }
    schema
}

pub(in crate::api) fn feature_gates(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "object",
        "maxProperties": 64,
        "additionalProperties": {"type": "boolean"},
        RULES: [rule(
            "self.all(name, name.matches('^[A-Z][A-Za-z0-9]{0,79}$'))",
            "the name of a feature gate is letters and digits, and begins with a capital",
        )],
    })
}

pub(in crate::api) fn domain(_: &mut SchemaGenerator) -> Schema {
    text(249, &format!("{LABEL}([.]{LABEL})*"))
}

pub(in crate::api) fn domains(generator: &mut SchemaGenerator) -> Schema {
    list(32, domain(generator))
}

/// A list of namespaces. An absent list means all, so an empty one, which looks like none, is refused.
pub(in crate::api) fn namespaces(generator: &mut SchemaGenerator) -> Schema {
    with(with(list(16, dns_label(generator)), "minItems", 1), "x-kubernetes-list-type", "set")
}

pub(in crate::api) fn amounts(_: &mut SchemaGenerator) -> Schema {
    let amount = |description: &str, pattern: &str| {
        json!({
            "description": description,
            "x-kubernetes-int-or-string": true,
            "minimum": 1,
            "maxLength": 16,
            "pattern": format!("^[0-9]+([.][0-9]{{1,3}})?({pattern})?$"),
        })
    };
    json_schema!({
        "type": "object",
        "properties": {
            "cpu": amount("Cores, such as 2 or 500m.", "m"),
            "memory": amount("Bytes, such as 512Mi or 2Gi.", "[kMGT]|[KMGT]i"),
        },
    })
}

pub(in crate::api) fn resources(generator: &mut SchemaGenerator) -> Schema {
    let mut side = |description: &str| with(amounts(generator), "description", description);
    let properties = json!({"requests": side("Its resource requests."), "limits": side("Its resource limits.")});
    let of = |program: &str| json!({"description": format!("Resources of {program}."), "type": "object", "properties": properties});
    json_schema!({
        "type": "object",
        "properties": {
            "etcd": of("etcd"),
            "kubeAPIServer": of("the API server"),
            "kubeControllerManager": of("the controller manager"),
            "kubeScheduler": of("the scheduler"),
            "konnectivity": of("Konnectivity's server"),
        },
    })
}

pub(in crate::api) fn pod_tolerations(_: &mut SchemaGenerator) -> Schema {
    let toleration = json_schema!({
        "type": "object",
        "properties": {
            "key": described("The key of the taint to tolerate.", attributes::key()),
            "operator": {"description": "How the value is compared.", "type": "string", "enum": ["Equal", "Exists"]},
            "value": described("The value of the taint to tolerate.", attributes::value()),
            "effect": {
                "description": "The effect to tolerate. The default is any.",
                "type": "string",
                "enum": ["", "NoSchedule", "PreferNoSchedule", "NoExecute"],
            },
            "tolerationSeconds": {
                "description": "How long a `NoExecute` taint is tolerated. The default is for ever.",
                "type": "integer",
                "format": "int64",
            },
        },
    });
    list(32, toleration)
}

/// Minor versions of Kubernetes 1, oldest first, each with its usual patch.
type Releases = [(u32, u32)];

/// Makes the schema of a Shoot accept these versions.
pub(in crate::api) fn offer(releases: &Releases, shoot: &mut Value) {
    shoot[RULES] = shoot_rules(releases);
    let field = &mut shoot["properties"]["spec"]["properties"]["kubernetes"]["properties"]["version"];
    json_patch::merge(field, version_among(releases).as_value());
}

pub(in crate::api) fn shoot_rules(releases: &Releases) -> Value {
    let no_double_dash = rule("!self.metadata.name.contains('--')", "the name cannot contain '--'");
    json!([name_is_a_label(), patch_only_rises(releases), no_double_dash, members_stay()])
}

/// The rule that high availability cannot be undone once etcd has grown. Until then it can, because the Seed may have
/// too few nodes.
fn members_stay() -> Value {
    let field = "spec.controlPlane.highAvailability";
    let has = |of| format!("has({of}.spec.controlPlane) && has({of}.{field})");
    let has_grown = "has(oldSelf.status) && has(oldSelf.status.etcd) && has(oldSelf.status.etcd.members)";
    rule(
        &format!("!({has_grown} && {}) || {} && self.{field} == oldSelf.{field}", has("oldSelf"), has("self")),
        "spec.controlPlane.highAvailability cannot be changed or removed once etcd has grown",
    )
}

/// CEL for a map from each minor version to its usual patch.
fn usual_patches(releases: &Releases) -> String {
    let entries: Vec<_> = releases.iter().map(|(minor, patch)| format!("'1.{minor}': {patch}")).collect();
    format!("{{{}}}", entries.join(", "))
}

fn minor(version: &str) -> String {
    format!("int({version}.split('.')[1])")
}

/// CEL for a number that orders versions.
fn rank(version: &str, releases: &Releases) -> String {
    let (minor, usual) = (minor(version), usual_patches(releases));
    format!("({minor} * 100 + ({version} in {usual} ? {usual}[{version}] : int(({version} + '.0').split('.')[2])))")
}

/// The rule against patch downgrades. A mistyped patch has no image and never runs, so reverting it is allowed.
fn patch_only_rises(releases: &Releases) -> Value {
    let (field, ran) = ("spec.kubernetes.version", "oldSelf.status.kubernetesVersion");
    let [new, old, floor] = [&format!("self.{field}"), &format!("oldSelf.{field}"), ran].map(|it| rank(it, releases));
    rule(
        &format!("{new} >= {old} || has(oldSelf.status) && has({ran}) && {new} >= {floor}"),
        "spec.kubernetes.version cannot go down, except from a patch that has not run",
    )
}

pub(in crate::api) fn version(_: &mut SchemaGenerator) -> Schema {
    version_among(&Kubernetes::RELEASES)
}

fn version_among(releases: &Releases) -> Schema {
    let names: Vec<_> = releases.iter().map(|(minor, _)| format!("1.{minor}")).collect();
    let (new, old, patches) = (minor("self"), minor("oldSelf"), usual_patches(releases));
    json_schema!({
        "type": "string",
        "maxLength": 10,
        "pattern": "^1[.][1-9][0-9]?([.](0|[1-9][0-9]?))?$",
        "default": releases.last().map(|(minor, patch)| format!("1.{minor}.{patch}")),
        RULES: [
            rule(
                &format!("'1.' + self.split('.')[1] in {patches}"),
                &format!("the supported versions are {}", names.join(" and ")),
            ),
            rule(&format!("{new} >= {old}"), "the minor version cannot go down"),
            rule(&format!("{new} <= {old} + 1"), "an upgrade cannot skip a minor version"),
        ],
    })
}

pub(in crate::api) fn networking(_: &mut SchemaGenerator) -> Schema {
    let range = |name: &str, default: &str, shortest: u8, longest: u8| {
        json!({
            "description": format!("The range of {name}: an IPv4 CIDR from /{shortest} to /{longest}."),
            "type": "string",
            "maxLength": 18,
            "pattern": format!("^({OCTET}[.]){{3}}{OCTET}/[1-9][0-9]?$"),
            "default": default,
            RULES: [
                rule(
                    &format!("{0} >= {shortest} && {0} <= {longest}", prefix_length("self")),
                    &format!("the range must be from /{shortest} to /{longest}"),
                ),
                rule("self == oldSelf", "the range cannot be changed"),
            ],
        })
    };
    json_schema!({
        "type": "object",
        // The rule is checked against this before the fields' own defaults apply.
        "default": {"services": SERVICES, "pods": PODS},
        "properties": {
            "services": range("Services", SERVICES, 12, 28),
            "pods": range("Pods", PODS, 8, 24),
        },
        RULES: [rule(&disjoint("self.services", "self.pods"), "services and pods cannot overlap")],
    })
}

fn prefix_length(cidr: &str) -> String {
    format!("int({cidr}.split('/')[1])")
}

/// CEL that holds if two ranges differ within both prefixes. Kubernetes 1.29 has no functions for CIDRs.
fn disjoint(a: &str, b: &str) -> String {
    let number = |cidr: &str| {
        let octet = |at| format!("int({cidr}.replace('/', '.').split('.')[{at}])");
        (1..4).fold(octet(0), |high, at| format!("({high} * 256 + {})", octet(at)))
    };
    let sizes: Vec<u64> = (0..=32).map(|prefix| 1 << (32 - prefix)).collect();
    let differ = |cidr| {
        let size = format!("{sizes:?}[{}]", prefix_length(cidr));
        format!("{} / {size} != {} / {size}", number(a), number(b))
    };
    format!("{} && {}", differ(a), differ(b))
}

/// Declares what a Shoot written for Gardener may hold. The API server would otherwise drop those fields, and a
/// Shoot with workers would quietly become one without.
pub(in crate::api) fn with_gardeners_other_fields(spec: &mut Schema) {
    let Some(fields) = spec.get_mut("properties") else {
        return;
    };
    let object = json!({"type": "object", PRESERVE: true});
    let string = json!({"type": "string"});
    let ignored = "Accepted for compatibility with Gardener. It has no effect.";
    fields["cloudProfileName"] = json!({"description": ignored, "type": "string"});
    fields["cloudProfile"] = json!({
        "description": ignored,
        "type": "object",
        "properties": {"kind": described(ignored, string.clone()), "name": described(ignored, string.clone())},
    });
    fields["provider"]["properties"]["workers"] = json!({
        "description": "Must be empty: nodes join by bootstrap token.",
        "type": "array",
        "items": object,
        RULES: [rule("size(self) == 0", NO_WORKERS)],
    });
    for (path, shape) in [
        ("credentialsBindingName", &string),
        ("secretBindingName", &string),
        ("networking.type", &string),
        ("networking.nodes", &string),
        ("networking.providerConfig", &object),
        ("provider.infrastructureConfig", &object),
        ("provider.controlPlaneConfig", &object),
        ("provider.workersSettings", &object),
        ("kubernetes.kubelet", &object),
        ("kubernetes.verticalPodAutoscaler", &object),
    ] {
        let field = match path.split_once('.') {
            Some((parent, name)) => &mut fields[parent]["properties"][name],
            None => &mut fields[path],
        };
        *field = shape.clone();
        field["description"] = "Not supported. In Gardener it is about worker nodes.".into();
        field[RULES] = json!([rule("false", "remove this field: it is about Gardener's workers")]);
    }
}
