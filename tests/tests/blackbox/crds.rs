//! What Troupe's CRDs default, keep and refuse, on the real API server.

use http::Method;
use serde_json::{Value, json};
use troupe_tests::kinds::{DAEMON, DEPLOYMENT, NODE_POOL, OVERRIDER};
use troupe_tests::{Cluster, Kind, Manifest};

use crate::nodepool::Site;
use crate::openyurt::{MANIFEST, PLAIN, SITES, STOCK, load, objects};

pub(crate) const POOL_SAMPLE: &str = include_str!("../../../deploy/samples/nodepool.yaml");
pub(crate) const DAEMON_SAMPLE: &str = include_str!("../../../deploy/samples/yurtappdaemon.yaml");
pub(crate) const OVERRIDER_SAMPLE: &str = include_str!("../../../deploy/samples/yurtappoverrider.yaml");

/// `sample`, with the value at a dotted path. `T` is the Deployment's template, and `C` its container.
pub(crate) fn with(sample: impl Manifest, path: &str, value: Value) -> Value {
    let mut object = sample.into_json();
    let path = path.replace("C.", "T.spec.template.spec.containers.0.");
    let path = path.replace("T.", "spec.workloadTemplate.deploymentTemplate.");
    *path.split('.').fold(&mut object, |at, step| match step.parse::<usize>() {
        Ok(index) => &mut at[index],
        Err(_) => &mut at[step],
    }) = value;
    object
}

fn stateful_set() -> Value {
    let template = DAEMON_SAMPLE.into_json()["spec"]["workloadTemplate"]["deploymentTemplate"].take();
    with(DAEMON_SAMPLE, "spec.workloadTemplate", json!({"statefulSetTemplate": template}))
}

async fn dry_run(cluster: &Cluster, kind: Kind<'_>, object: &Value) -> Result<Value, kube::Error> {
    let path = format!("{}?dryRun=All&fieldValidation=Strict", cluster.path(kind).await);
    cluster.try_request(Method::POST, &path, Some(object)).await
}

#[track_caller]
fn assert_refused(answer: Result<Value, kube::Error>, case: &str, message: &str) {
    match answer {
        Err(kube::Error::Api(status)) if status.message.contains(message) => {}
        other => panic!("{case} was to be refused with {message:?}: {other:?}"),
    }
}

#[tokio::test]
async fn the_samples_work_together() {
    let site = Site::enter().await;
    for (kind, sample) in [(NODE_POOL, POOL_SAMPLE), (OVERRIDER, OVERRIDER_SAMPLE), (DAEMON, DAEMON_SAMPLE)] {
        dry_run(&site, kind, &sample.into_json()).await.unwrap();
        site.create(sample).await;
    }
    let _manager = site.manager().controllers("yurtappdaemon").in_own_namespace().start();
    let spec = &site.wait_for_list(DEPLOYMENT, |all| all.len() == 1).await[0]["spec"];
    assert_eq!(spec["replicas"], 3);
    assert_eq!(spec["template"]["spec"]["containers"][0]["env"][0]["value"], "harbour");
}

#[tokio::test]
async fn defaults_are_added_and_nothing_in_a_template_is_pruned() {
    let site = Site::enter().await;
    let pool = dry_run(&site, NODE_POOL, &NODE_POOL.object("bare", json!({}))).await.unwrap();
    assert_eq!(pool["spec"], json!({"type": "Edge"}));

    let mut daemon = DAEMON_SAMPLE.into_json();
    let kept = [
        ("T.metadata.creationTimestamp", Value::Null),
        ("T.spec.strategy", json!({})),
        ("T.spec.template.spec.volumes", Value::Null),
        ("C.fieldOfALaterKubernetes", json!({"a": [1]})),
        ("C.resources", json!({"limits": {"cpu": 0.5, "memory": "1Gi"}})),
    ];
    for (path, value) in kept {
        daemon = with(daemon, path, value);
    }
    let stored = dry_run(&site, DAEMON, &daemon).await.unwrap();
    let defaults = [
        ("spec.revisionHistoryLimit", json!(10)),
        ("C.imagePullPolicy", json!("Always")),
        ("C.ports.0.protocol", json!("TCP")),
        ("C.terminationMessagePath", json!("/dev/termination-log")),
        ("C.terminationMessagePolicy", json!("File")),
        ("T.spec.template.spec.dnsPolicy", json!("ClusterFirst")),
        ("T.spec.template.spec.restartPolicy", json!("Always")),
        ("T.spec.template.spec.schedulerName", json!("default-scheduler")),
        ("T.spec.template.spec.securityContext", json!({})),
        ("T.spec.template.spec.terminationGracePeriodSeconds", json!(30)),
    ];
    for (path, value) in defaults {
        daemon = with(daemon, path, value);
    }
    assert_eq!(stored["spec"], daemon["spec"]);
}

#[tokio::test]
async fn a_bad_daemon_is_refused_with_the_reason() {
    let site = Site::enter().await;
    let expression = |key, operator, values: &[&str]| json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]});
    let container = json!({"name": "web", "image": "a"});
    let other_template = stateful_set()["spec"]["workloadTemplate"]["statefulSetTemplate"].take();
    for (path, value, message) in [
        ("spec.selector", Value::Null, "spec.selector: Required"),
        ("spec.selector", json!({}), "selector cannot be empty"),
        ("spec.selector", expression("app", "In", &["other"]), "selector does not match"),
        ("spec.selector", expression("app", "NotIn", &["till"]), "selector does not match"),
        ("spec.selector", expression("app", "DoesNotExist", &[]), "selector does not match"),
        ("spec.nodepoolSelector", Value::Null, "spec.nodepoolSelector: Required"),
        ("spec.nodepoolSelector", expression("a", "Near", &[]), "Unsupported value: \"Near\""),
        ("spec.nodepoolSelector", expression("a", "In", &[]), "In and NotIn need values"),
        ("spec.nodepoolSelector", json!({"matchLabels": {"a b": "c"}}), "every key must be a name"),
        ("spec.revisionHistoryLimit", json!(-1), "greater than or equal to 0"),
        ("spec.workloadTemplate", json!({}), "exactly one of"),
        ("spec.workloadTemplate.statefulSetTemplate", other_template, "exactly one of"),
        ("T.metadata", Value::Null, "does not match workloadTemplate.deploymentTemplate.metadata.labels"),
        ("T.spec.template.metadata.labels.app", json!("x"), "deploymentTemplate.spec.template.metadata.labels"),
        ("T.spec.replicas", json!("two"), "must be of type integer"),
        ("T.spec.replicas", json!(-1), "greater than or equal to 0"),
        ("T.spec.template.spec.containers", json!([]), "at least 1 items"),
        ("T.spec.template.spec.containers", json!([container, container]), "same name"),
        ("T.spec.template.spec.restartPolicy", json!("Never"), "Unsupported value"),
        ("C.image", Value::Null, "image: Required"),
        ("C.env", json!([{"name": "PORT", "value": 80}]), "must be of type string"),
    ] {
        assert_refused(dry_run(&site, DAEMON, &with(DAEMON_SAMPLE, path, value)).await, path, message);
    }
    let strategy = "spec.workloadTemplate.statefulSetTemplate.spec.updateStrategy";
    let partitioned = with(stateful_set(), strategy, json!({"rollingUpdate": {"partition": 1}}));
    assert_refused(dry_run(&site, DAEMON, &partitioned).await, strategy, "partition cannot be set");

    for selector in
        [expression("app", "In", &["till"]), expression("app", "Exists", &[]), expression("x", "NotIn", &["y"])]
    {
        dry_run(&site, DAEMON, &with(DAEMON_SAMPLE, "spec.selector", selector)).await.unwrap();
    }
}

#[tokio::test]
async fn a_bad_pool_or_overrider_is_refused_with_the_reason() {
    let site = Site::enter().await;
    let taint = json!({"key": "a", "effect": "NoSchedule"});
    for (path, value, message) in [
        ("spec.type", json!("Fog"), "Unsupported value"),
        ("spec", json!({"type": "Cloud", "hostNetwork": true}), "a Cloud pool cannot have hostNetwork"),
        ("spec.labels", json!({"bad key": "a"}), "every key must be a name"),
        ("spec.labels", json!({format!("{}/a", "a".repeat(254)): "a"}), "every key must be a name"),
        ("spec.labels", json!({"a": "bad value"}), "spec.labels.a"),
        ("spec.labels", json!({"apps.openyurt.io/nodepool": "a"}), "a pool cannot set"),
        ("spec.annotations", json!({"a/b/c": ""}), "every key must be a name"),
        ("spec.taints.0.effect", json!("Sometimes"), "Unsupported value"),
        ("spec.taints", json!([taint, taint]), "same key and effect"),
    ] {
        assert_refused(dry_run(&site, NODE_POOL, &with(POOL_SAMPLE, path, value)).await, path, message);
    }
    for (path, value, message) in [
        ("subject.name", Value::Null, "subject.name: Required"),
        ("entries.0.pools", Value::Null, "pools: Required"),
        ("entries.0.patches.0.operation", json!("move"), "Unsupported value"),
        ("entries.1.items.0.replicas", json!(-1), "greater than or equal to 0"),
    ] {
        assert_refused(dry_run(&site, OVERRIDER, &with(OVERRIDER_SAMPLE, path, value)).await, path, message);
    }
}

#[tokio::test]
async fn an_update_cannot_change_what_is_fixed() {
    let site = Site::enter().await;
    let stateful_set = with(stateful_set(), "metadata.name", json!("sets"));
    let [pool, daemon, overrider] = [POOL_SAMPLE, DAEMON_SAMPLE, OVERRIDER_SAMPLE].map(Manifest::into_json);
    for object in [&pool, &daemon, &overrider, &stateful_set] {
        site.apply(object).await;
    }
    let service = "spec.workloadTemplate.statefulSetTemplate.spec.serviceName";
    for (object, path, value, message) in [
        (&pool, "spec.type", json!("Cloud"), "type cannot be changed"),
        (&pool, "spec.hostNetwork", json!(true), "hostNetwork cannot be changed"),
        (
            &daemon,
            "spec.selector.matchExpressions",
            json!([{"key": "app", "operator": "Exists"}]),
            "selector cannot be changed",
        ),
        (&daemon, "T.spec.minReadySeconds", json!(5), "only template, strategy and replicas"),
        (&stateful_set, service, json!("a"), "only template, updateStrategy and replicas"),
        (&overrider, "subject.name", json!("other"), "kind and name cannot be changed"),
    ] {
        assert_refused(site.try_apply(with(object, path, value)).await, path, message);
    }
    site.apply(with(pool, "spec.hostNetwork", json!(false))).await;
    site.apply(with(with(daemon, "C.image", json!("nginx:1.28")), "T.spec.replicas", json!(0))).await;
}

#[tokio::test]
async fn what_openyurt_stored_is_accepted_and_nothing_of_it_is_pruned() {
    let site = Site::enter().await;
    for fixture in [SITES, STOCK, PLAIN] {
        let cluster = site.in_new_namespace().await;
        let mut captured = objects(fixture);
        captured.retain(|object| object["apiVersion"].as_str().unwrap().starts_with("apps.openyurt.io/"));
        assert!(!captured.is_empty());
        load(&cluster, captured.clone()).await;
        for mut object in captured {
            let kind = if object["kind"] == DAEMON.name { DAEMON } else { NODE_POOL };
            let stored = cluster.get(kind, object["metadata"]["name"].as_str().unwrap()).await.unwrap();
            if let Some(observed) = object.pointer_mut("/status/observedGeneration") {
                *observed = stored["metadata"]["generation"].clone();
            }
            assert_eq!([&stored["spec"], &stored["status"]], [&object["spec"], &object["status"]]);
        }
    }
    dry_run(&site, DAEMON, &MANIFEST.into_json()).await.unwrap();
}
