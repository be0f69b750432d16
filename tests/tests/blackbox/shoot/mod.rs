//! Shoots, used as their owners and a Seed's administrator would use them.

mod backups;
mod causes;
mod crash;
mod deletion;
mod joining;
mod life;
mod losses;
mod moving;
mod operating;
mod people;
mod remote_seed;
mod rotation;
mod settings;
mod unruly_seeds;
mod updates;
mod upkeep;
mod watching;

use std::time::Duration;

use anyhow::{Context, ensure};
use k8s_openapi::ByteString;
use serde_json::{Value, json};
use troupe_tests::kinds::{NAMESPACE, SECRET, SEED, SHOOT};
use troupe_tests::{Cluster, Kind, Replica, eventually, eventually_within};

const CLAIM: Kind = Kind::new("v1", "PersistentVolumeClaim");
const POD: Kind = Kind::new("v1", "Pod");
const SERVICE: Kind = Kind::new("v1", "Service");

/// An operation starts up to four programs.
const OPERATION: Duration = Duration::from_secs(400);
/// Long enough for a Shoot to be checked twice.
const TWO_CHECKS: Duration = Duration::from_secs(3);

pub fn manager(garden: &Cluster) -> Replica {
    garden.manager().controllers("seed,shoot").flags(["--shoot-check-interval=1s", "--seed-probe-interval=1s"])
}

/// A Seed named `local`, with more of a spec.
pub fn seed(mut spec: Value) -> Value {
    spec["provider"] = json!({ "type": "local", "region": "local" });
    SEED.object("local", json!({ "spec": spec }))
}

/// A Shoot that fits [`seed`], with more of a spec.
pub fn shoot(name: &str, mut spec: Value) -> Value {
    spec["provider"] = json!({ "type": "local" });
    spec["region"] = json!("local");
    SHOOT.object(name, json!({ "spec": spec }))
}

pub fn condition<'a>(shoot: &'a Value, type_: &str) -> &'a Value {
    let mut conditions = shoot["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == type_).unwrap_or(&Value::Null)
}

/// Waits until `Ready` has this reason for the newest spec: `Running`, `Hibernated` or an error's.
pub async fn reaches(garden: &Cluster, name: &str, reason: &str) -> Value {
    eventually_within(OPERATION, &format!("Shoot {name} to be {reason}"), async || {
        let shoot = garden.try_get(SHOOT, name).await?.context("no such Shoot")?;
        let is_current = shoot["status"]["observedGeneration"] == shoot["metadata"]["generation"];
        ensure!(is_current && condition(&shoot, "Ready")["reason"] == reason, "{:#}", shoot["status"]);
        Ok(shoot)
    })
    .await
}

/// [`Cluster::wait_for`], for what takes a program's start.
async fn awaits(cluster: &Cluster, kind: Kind<'_>, name: &str, test: impl Fn(&Value) -> bool) -> Value {
    eventually_within(OPERATION, &format!("{} {name}", kind.name), async || {
        let object = cluster.try_get(kind, name).await?.context("it does not exist")?;
        ensure!(test(&object), "{object:#}");
        Ok(object)
    })
    .await
}

pub async fn kubeconfig(garden: &Cluster, name: &str) -> String {
    file(&garden.wait_for(SECRET, &format!("{name}.kubeconfig"), |_| true).await, "kubeconfig")
}

pub fn file(secret: &Value, name: &str) -> String {
    let bytes: ByteString = serde_json::from_value(secret["data"][name].clone()).expect("the file");
    String::from_utf8(bytes.0).expect("text")
}

fn text(value: &Value) -> &str {
    value.as_str().expect("a string")
}

pub fn address(shoot: &Value) -> &str {
    text(&shoot["status"]["advertisedAddresses"][0]["url"])
}

/// The Seed, in the namespace of a Shoot's control plane.
pub fn home(seed: &Cluster, shoot: &Value) -> Cluster {
    seed.in_namespace(text(&shoot["status"]["technicalID"]))
}

pub async fn hibernate(garden: &Cluster, name: &str, enabled: bool) -> Value {
    garden.patch(SHOOT, name, json!({ "spec": { "hibernation": { "enabled": enabled } } })).await;
    reaches(garden, name, if enabled { "Hibernated" } else { "Running" }).await
}

async fn edit(garden: &Cluster, name: &str, spec: Value) {
    garden.patch(SHOOT, name, json!({ "spec": spec })).await;
}

/// Waits until `Ready` has this reason for the newest spec, and these words in its message.
async fn says(garden: &Cluster, name: &str, reason: &str, words: &str) -> Value {
    awaits(garden, SHOOT, name, |shoot| {
        let (ready, is_current) =
            (condition(shoot, "Ready"), shoot["status"]["observedGeneration"] == shoot["metadata"]["generation"]);
        is_current && ready["reason"] == reason && text(&ready["message"]).contains(words)
    })
    .await
}

async fn annotate(cluster: &Cluster, kind: Kind<'_>, name: &str, key: &str, value: &Value) {
    cluster.patch(kind, name, json!({ "metadata": { "annotations": { key: value } } })).await;
}

const POLICY: Kind = Kind::new("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy");

/// Creates the policy `refusal`, which lets a resource be created only if `rule` holds. It takes a moment to act.
async fn refuse(cluster: &Cluster, (group, resource): (&str, &str), rule: &str, message: &str) {
    let creates =
        json!({ "apiGroups": [group], "apiVersions": ["v1"], "resources": [resource], "operations": ["CREATE"] });
    let policy = json!({
        "matchConstraints": { "resourceRules": [creates] },
        "validations": [{ "expression": rule, "message": message }],
    });
    cluster.create(POLICY.object("refusal", json!({ "spec": policy }))).await;
    let binding = json!({ "spec": { "policyName": "refusal", "validationActions": ["Deny"] } });
    cluster.create(Kind { name: "ValidatingAdmissionPolicyBinding", ..POLICY }.object("refusal", binding)).await;
}

/// Deletes a Shoot, and checks that its namespace on the Seed went before it did.
pub async fn delete(garden: &Cluster, name: &str, home: &Cluster) {
    garden.delete(SHOOT, name).await;
    garden.wait_until_gone(SHOOT, name).await;
    assert_eq!(home.get(NAMESPACE, home.namespace()).await, None);
}

/// The text of the Secret that [`remember`] stores, which takes the encryption key to read back.
const MEMORY: &str = "something to remember";

pub async fn remember(inside: &Cluster, name: &str) {
    inside.create(SECRET.object(name, json!({ "stringData": { "text": MEMORY } }))).await;
}

pub async fn recalls(inside: &Cluster, name: &str) -> bool {
    let secret = eventually("the Shoot to answer", async || Ok(inside.try_get(SECRET, name).await?)).await;
    secret.is_some_and(|secret| file(&secret, "text") == MEMORY)
}

fn parts(kubeconfig: &str) -> (Value, Value) {
    let mut file: Value = serde_json::from_str(kubeconfig).expect("JSON");
    (file["clusters"][0]["cluster"].take(), file["users"][0]["user"].take())
}

async fn call(cluster: &Value, user: &Value, path: &str) -> Result<String, kube::Error> {
    send(cluster, user, http::Request::get(path).body(Vec::new()).expect("a request")).await
}

/// `cluster` and `user` are entries of a kubeconfig.
async fn send(cluster: &Value, user: &Value, request: http::Request<Vec<u8>>) -> Result<String, kube::Error> {
    let file = json!({
        "clusters": [{ "name": "it", "cluster": cluster }],
        "users": [{ "name": "it", "user": user }],
        "contexts": [{ "name": "it", "context": { "cluster": "it", "user": "it" } }],
        "current-context": "it",
    });
    let file = serde_json::from_value(file).expect("a kubeconfig");
    let mut config = kube::Config::from_custom_kubeconfig(file, &Default::default()).await.expect("a usable one");
    config.proxy_url = None;
    kube::Client::try_from(config).expect("a client").request_text(request).await
}

fn is_unauthorized(reply: Result<String, kube::Error>) -> bool {
    matches!(reply, Err(kube::Error::Api(status)) if status.code == 401)
}
