use std::{sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret, Service};
use kube::{Resource, ResourceExt, api::DeleteParams};
use serde_json::{Value, json};
use troupe_config::{AnySetting, Setting};

use super::*;
use crate::{
    controller::{Api, Context, RawClient, Reader, Recorder, Setup, StatusWriter, Waker, Writer},
    core::{Conditions, Metadata, Rule, Selector, changed},
    informer::Event as Change,
};

const FINALIZER: &str = "example.com/clerk";
const HOUR: Duration = Duration::from_secs(3600);
static COLOUR: Setting<String> = Setting::new("colour", "red", "");

/// Does what its Service's annotation `do` says.
struct Clerk {
    colour: String,
    secrets: Reader<Metadata<Secret>>,
    maps: Writer<ConfigMap>,
    status: StatusWriter<Service>,
    pods: Api<Pod>,
    client: RawClient,
    events: Recorder,
    waker: Waker<Service>,
}

#[derive(Serialize)]
struct Status {
    conditions: Conditions,
}

impl Controller for Clerk {
    type Object = Service;
    const NAME: &str = "clerk";
    const SETTINGS: &[&dyn AnySetting] = &[&COLOUR];

    fn setup(s: &mut Setup<Self>) -> Self {
        s.finalizer(FINALIZER);
        s.wakes_if::<Service>(changed::annotations);
        s.select::<Metadata<Secret>>(Selector::labels("for"));
        s.in_namespace::<Secret>("vault");
        s.owns::<ConfigMap>();
        let client = s.client(&[Rule::cluster_wide("", "pods", &["list", "watch", "delete"])]);
        Self {
            colour: s.setting(&COLOUR),
            secrets: s.watches(|change: &Change<Metadata<Secret>>, _| {
                change.objects().map(|secret| key(&secret.labels()["for"])).collect()
            }),
            maps: s.writes(),
            status: s.status(),
            pods: client.api(),
            client,
            events: s.events(Self::NAME),
            waker: s.waker(),
        }
    }

    async fn reconcile(&self, service: Arc<Service>, cx: &Context) -> Result<Next, Error> {
        match service.annotations()["do"].as_str() {
            "publish" => {
                let map =
                    json!({ "metadata": { "namespace": "shop", "name": "map" }, "data": { "colour": self.colour } });
                let map = self.maps.create(cx, &map).await?;
                self.maps.patch(cx, map.meta(), json!({ "data": { "at": cx.now().to_string() } })).await?;
                self.events.normal(cx, &service.object_ref(&()), "Published", "It is there").await;
                self.waker.wake(key("other"));
            }
            "report" => {
                let mut status = Status { conditions: Conditions::default() };
                status.conditions.set(service.meta(), "Ready", true, "Fine", "");
                let stored = self.status.apply_typed(cx, service.meta(), &status).await?;
                let stored = self.status.patch_typed(cx, &stored, &status).await?;
                self.status.replace_typed(cx, &stored, &status).await?;
            }
            "read" => {
                let live: Option<Secret> = self.secrets.live(cx, &Key::new(Some("vault"), "key")).await?;
                cx.waiting_for(format!(
                    "{} cached, live {:?}",
                    self.secrets.list().len(),
                    live.and_then(|it| it.type_)
                ));
            }
            "evict" => {
                for pod in self.pods.watch(cx, Some("shop"), Selector::labels("evict")).await?.list() {
                    let pod = pod?;
                    self.pods.delete_with(cx, pod.meta(), DeleteParams::default().dry_run()).await?;
                    self.pods.delete_with(cx, pod.meta(), DeleteParams::orphan().grace_period(5)).await?;
                }
            }
            "travel" => {
                let there = cx.cluster("far", "1", || "https://far.invalid".parse().map(kube::Config::new)).await?;
                let pods = kube::Api::<Pod>::namespaced(self.client.get(&there), "shop");
                cx.waiting_for(pods.list(&Default::default()).await?.items.len().to_string());
                pods.delete("web", &DeleteParams::default()).await?;
            }
            other => panic!("cannot {other}"),
        }
        Ok(Next::After(HOUR))
    }

    async fn gone(&self, _: &Key<Service>, _: &Context) -> Result<(), Error> {
        Err(Error::terminal("it has gone"))
    }
}

fn key(name: &str) -> Key<Service> {
    Key::new(Some("shop"), name)
}

fn object(kind: &str, namespace: &str, name: &str, mut metadata: Value) -> Value {
    (metadata["namespace"], metadata["name"]) = (namespace.into(), name.into());
    json!({ "apiVersion": "v1", "kind": kind, "metadata": metadata })
}

fn service(deed: &str) -> Value {
    object("Service", "shop", "web", json!({ "annotations": { "do": deed }, "finalizers": [FINALIZER] }))
}

fn about_to(deed: &str) -> Harness<Clerk> {
    let mut harness = Harness::with_flags(["--colour=blue"]);
    assert_eq!(harness.put(&service(deed)), [key("web")]);
    harness
}

fn lines(outcome: &Outcome<Service>) -> Vec<String> {
    outcome.writes.iter().map(Write::to_string).collect()
}

#[test]
fn a_reconcile_gives_its_result_writes_events_and_woken_keys_at_the_time_that_was_set() {
    let mut harness = about_to("publish");
    harness.set_time(START + HOUR);
    let outcome = harness.reconcile(&key("web"));
    assert_eq!(lines(&outcome), ["create configmaps shop/map", "patch configmaps shop/map"]);
    assert_eq!(outcome.writes[0].body["data"]["colour"], "blue");
    assert_eq!(outcome.writes[1].body["data"]["at"], "2030-01-01T01:00:00Z");
    let [event] = &outcome.events[..] else { panic!("{outcome:?}") };
    assert_eq!((event.reason.as_deref(), event.last_timestamp.clone().unwrap().0), (Some("Published"), START + HOUR));
    assert_eq!((outcome.result.unwrap(), outcome.woken), (Next::After(HOUR), vec![key("other")]));
    assert!(clock::now() != START + HOUR, "the clock runs again");
}

#[test]
fn a_scripted_failure_strikes_one_request_of_one_reconcile() {
    let mut harness = about_to("publish");
    harness.fail_next("create", "configmaps", 409);
    assert!(harness.reconcile(&key("web")).result.unwrap_err().request().unwrap().is_already_exists());
    harness.fail_next("patch", "configmaps", 409);
    let outcome = harness.reconcile(&key("web"));
    assert_eq!((outcome.writes.len(), outcome.events.len()), (2, 0));
    assert!(outcome.result.unwrap_err().request().unwrap().is_conflict());
    assert!(harness.reconcile(&key("web")).result.is_ok());
}

#[test]
fn a_typed_status_is_written_in_each_way() {
    let outcome = about_to("report").reconcile(&key("web"));
    let verbs = ["apply", "patch", "patch"].map(|verb| format!("{verb} services/status shop/web"));
    assert_eq!(lines(&outcome), verbs);
    let [applied, patched, replaced] = [0, 1, 2].map(|index| &outcome.writes[index].body);
    assert_eq!(applied["status"]["conditions"][0]["lastTransitionTime"], "2030-01-01T00:00:00Z");
    assert_eq!([&patched["status"], &replaced[2]["value"]], [&applied["status"]; 2]);
}

#[test]
fn a_change_wakes_the_keys_that_mappings_owners_selectors_and_predicates_allow() {
    let mut harness = about_to("read");
    let secret = |namespace, labels| object("Secret", namespace, "key", json!({ "labels": labels }));
    assert_eq!(harness.put(&secret("vault", json!({}))), []);
    assert_eq!(harness.put(&secret("shop", json!({ "for": "a" }))), []);
    assert_eq!(harness.put(&secret("vault", json!({ "for": "b" }))), [key("b")]);
    assert_eq!(harness.put(&secret("vault", json!({ "for": "a" }))), [key("a"), key("b")]);
    assert_eq!(harness.put(&secret("vault", json!({}))), [key("a")]);

    let owner = json!({ "apiVersion": "v1", "kind": "Service", "name": "web", "uid": "u", "controller": true });
    let owned = object("ConfigMap", "shop", "map", json!({ "ownerReferences": [owner] }));
    assert_eq!(
        [harness.put(&owned), harness.put(&owned), harness.remove(&owned)],
        [vec![key("web")], vec![], vec![key("web")]]
    );

    let mut labelled = service("read");
    labelled["metadata"]["labels"] = json!({ "a": "b" });
    assert_eq!(harness.put(&labelled), []);
}

#[test]
fn a_live_read_finds_what_was_put_unless_it_is_scripted() {
    let mut harness = about_to("read");
    let seen = |harness: &mut Harness<Clerk>| harness.reconcile(&key("web")).waiting_for.unwrap();
    assert_eq!(seen(&mut harness), "0 cached, live None");
    let mut secret = object("Secret", "vault", "key", json!({ "labels": { "for": "web" } }));
    secret["type"] = "old".into();
    harness.put(&secret);
    assert_eq!(seen(&mut harness), r#"1 cached, live Some("old")"#);
    secret["type"] = "new".into();
    harness.answer_next("get", "secrets", &secret);
    assert_eq!(seen(&mut harness), r#"1 cached, live Some("new")"#);
    harness.fail_next("get", "secrets", 404);
    assert_eq!(seen(&mut harness), "1 cached, live None");
}

#[test]
fn a_watch_that_is_opened_while_running_lists_what_was_put_and_a_delete_carries_its_options() {
    let mut harness = about_to("evict");
    assert_eq!(lines(&harness.reconcile(&key("web"))), [""; 0]);
    for (namespace, name, label) in [("shop", "a", "evict"), ("shop", "b", "keep"), ("blog", "c", "evict")] {
        harness.put(&object("Pod", namespace, name, json!({ "labels": { label: "" }, "resourceVersion": "7" })));
    }
    let outcome = harness.reconcile(&key("web"));
    assert_eq!(lines(&outcome), ["delete pods shop/a"]);
    let preconditions = json!({ "uid": "pods-shop-a", "resourceVersion": "7" });
    let options = json!({ "propagationPolicy": "Orphan", "gracePeriodSeconds": 5, "preconditions": preconditions });
    assert_eq!(outcome.writes[0].body, options);
}

#[test]
fn another_cluster_is_empty_and_its_writes_are_recorded_too() {
    let mut harness = about_to("travel");
    harness.put(&object("Pod", "shop", "web", json!({})));
    let outcome = harness.reconcile(&key("web"));
    assert!(outcome.result.is_ok(), "{outcome:?}");
    assert_eq!(outcome.waiting_for.as_deref(), Some("0"));
    assert_eq!(outcome.writes[0].server.as_deref(), Some("https://far.invalid/"));
}

#[test]
fn a_key_runs_the_hook_that_the_runtime_would() {
    let (mut harness, mut service) = (Harness::<Clerk>::new(), service("publish"));
    let mut finalizers_after = |service: &Value| {
        harness.put(service);
        let writes = harness.reconcile(&key("web")).writes;
        assert_eq!(writes.len(), 1);
        writes[0].body["metadata"]["finalizers"].clone()
    };
    service["metadata"]["finalizers"] = json!([]);
    assert_eq!(finalizers_after(&service), json!([FINALIZER]));
    service["metadata"]["finalizers"] = json!([FINALIZER]);
    service["metadata"]["deletionTimestamp"] = json!(START.to_string());
    assert_eq!(finalizers_after(&service), json!([]));
    harness.remove(&service);
    assert!(harness.reconcile(&key("web")).result.unwrap_err().is_terminal());
}

#[test]
fn a_mistake_of_the_test_or_a_panic_of_the_controller_fails_the_test_by_name() {
    let mistakes: [(fn(), &str); 6] = [
        (|| _ = Harness::<Clerk>::with_flags(["--color=red"]), "unexpected argument '--color'"),
        (|| _ = Harness::<Clerk>::new().put(&json!({ "metadata": { "name": "a" } })), "needs an apiVersion"),
        (|| _ = Harness::<Clerk>::new().put(&object("Service", "", "a", json!({}))), "needs a metadata.namespace"),
        (|| Harness::<Clerk>::new().fail_next("post", "pods", 500), "none of the verbs"),
        (|| _ = about_to("dance").reconcile(&key("web")), "cannot dance"),
        (
            || {
                let mut harness = about_to("publish");
                harness.fail_next("create", "configmap", 500);
                harness.reconcile(&key("web"));
            },
            r#"scripted, but not made: ["create configmap"]"#,
        ),
    ];
    for (mistake, expected) in mistakes {
        let panic = crate::core::panics::catch(mistake).unwrap_err();
        assert!(panic.contains(expected), "{panic}");
    }
}
