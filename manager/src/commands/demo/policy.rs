//! Shows that Troupe established a CRD, by forbidding the API server to.

use anyhow::{Result, ensure};
use kube::CustomResourceExt;
use serde_json::{Value, json};

use super::cluster::{Cluster, is_established, items, observe, text};
use super::narrator::{did, saw_after};
use super::props::{self, CRDS};
use super::stage::Stage;
use super::stunt::Stunt;

const NAME: &str = "demo-only-troupe-establishes";
const POLICIES: &str = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies";
const BINDINGS: &str = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings";

pub(super) async fn establish(stage: &Stage) -> Result<()> {
    let cluster = &stage.cluster;
    let mut crd = json!(Stunt::crd());
    crd["metadata"] = props::metadata(Stunt::crd_name());

    did("forbid the API server's built-in controller to establish CRDs, by an admission policy");
    cluster.create(POLICIES, &policy()).await?;
    let binding = json!({"metadata": {"name": NAME}, "spec": {"policyName": NAME, "validationActions": ["Deny"]}});
    cluster.create(BINDINGS, &binding).await?;
    observe("the policy to be in force", async || match cluster.create(&format!("{CRDS}?dryRun=All"), &crd).await {
        Ok(_) => Ok(None),
        Err(refusal) if refusal.to_string().contains(NAME) => Ok(Some(())),
        Err(error) => Err(error),
    })
    .await?;

    did(&format!("create the CRD {}", Stunt::crd_name()));
    cluster.create(CRDS, &crd).await?;
    let path = format!("{CRDS}/{}", Stunt::crd_name());
    let (crd, time) = cluster.wait_for("the CRD to be established", &path, is_established).await?;
    let writer = establisher(&crd);
    ensure!(writer == "troupe", "the CRD was established by {writer:?}");
    saw_after(time, &format!("it is Established, and managedFields says that {writer:?} wrote that"));
    lift(cluster).await
}

pub(super) async fn lift(cluster: &Cluster) -> Result<()> {
    cluster.delete(&format!("{BINDINGS}/{NAME}")).await?;
    cluster.delete(&format!("{POLICIES}/{NAME}")).await
}

/// It also refuses a dry run of the tour's CRD, which is how the tour sees that it has come into force.
fn policy() -> Value {
    let established = |crd| {
        format!(
            "(has({crd}.status.conditions) && {crd}.status.conditions != null && \
              {crd}.status.conditions.exists(c, c.type == 'Established' && c.status == 'True'))"
        )
    };
    let (is, was) = (established("object"), established("oldObject"));
    json!({
        "metadata": {"name": NAME},
        "spec": {
            "matchConstraints": {"resourceRules": [{
                "apiGroups": ["apiextensions.k8s.io"],
                "apiVersions": ["*"],
                "operations": ["CREATE", "UPDATE"],
                "resources": ["customresourcedefinitions", "customresourcedefinitions/status"],
            }]},
            "validations": [
                {"expression": format!("request.userInfo.username != 'system:apiserver' || !{is} || {was}")},
                {"expression": format!("!request.dryRun || object.metadata.name != '{}'", Stunt::crd_name())},
            ],
        },
    })
}

/// The field manager that set Established. It owns only the `status` field: the API server keeps `type` and `message`.
fn establisher(crd: &Value) -> &str {
    let owns = |entry: &&Value| {
        entry["fieldsV1"]["f:status"]["f:conditions"][r#"k:{"type":"Established"}"#]["f:status"].is_object()
    };
    let entry = items(&crd["metadata"]["managedFields"]).iter().find(owns);
    entry.map_or("", |entry| text(&entry["manager"]))
}
