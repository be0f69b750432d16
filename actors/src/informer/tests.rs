use std::{
    collections::HashSet,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use actix::{Arbiter, System};
use bytes::Bytes;
use http::{Request, Response, Uri};
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use kube::{Resource, ResourceExt};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{Cache, CacheSpec, CacheWriter, Change, Event, Informer, Subscriber, Subscription};
use crate::{
    client::{ClusterConfig, Endpoint, Stub, Term, Transport},
    core::{EveryWrite, Id, Kind, Metadata, Selector, View},
    supervisor::{Child, Stage, Supervisor},
    telemetry::{InformerState, Telemetry},
};

#[derive(Default)]
struct Recorded(Mutex<Vec<Change>>);

impl Subscriber for Recorded {
    fn deliver(&self, change: Change) {
        self.0.lock().push(change);
    }

    fn announce(&self) {}

    fn resync(&self) {}
}

struct Rig {
    cache: Arc<Cache>,
    /// Of the first shard.
    writer: CacheWriter,
    subscriber: Arc<Recorded>,
}

impl Rig {
    fn new(namespaces: &[&str], optional: bool) -> Self {
        Self::of::<ConfigMap>(namespaces, optional)
    }

    fn of<K: View + Resource<DynamicType = ()>>(namespaces: &[&str], optional: bool) -> Self {
        let namespaces: Vec<_> = namespaces.iter().map(ToString::to_string).collect();
        let spec = CacheSpec::new::<K>(Kind::of::<K>(), Selector::default(), &namespaces);
        let (cache, subscriber) = (Cache::new(spec, None, Telemetry::default()), Arc::<Recorded>::default());
        cache.subscribe(&Subscription { subscriber: subscriber.clone(), wants_changes: true, optional });
        Self { writer: CacheWriter::new(cache.clone(), 0), cache, subscriber }
    }

    /// Stores `a/web`, with `changes` merged into a plain object.
    fn put(&self, changes: Value) {
        let mut object = json!({ "metadata": { "namespace": "a", "name": "web", "uid": "1", "resourceVersion": "1" } });
        json_patch::merge(&mut object, &changes);
        self.writer.put(&object.to_string()).unwrap();
    }

    fn events(&self) -> Vec<String> {
        let uid = |object: Arc<ConfigMap>| object.uid().unwrap();
        let describe = |event| match event {
            Some(Event::Added(new)) => format!("added {}", uid(new)),
            Some(Event::Updated { new, .. }) => format!("updated {}", uid(new)),
            Some(Event::Deleted(last)) => format!("deleted {}", uid(last)),
            None => "unreadable".into(),
        };
        self.subscriber.0.lock().drain(..).map(|change| describe(change.typed())).collect()
    }

    fn keys(&self, namespace: Option<&str>) -> Vec<String> {
        self.cache.store().within(namespace).map(|(id, _)| id.as_str().to_owned()).collect()
    }
}

#[test]
fn an_update_that_leaves_the_view_equal_emits_nothing_and_refreshes_the_version() {
    let rig = Rig::new(&[], false);
    rig.put(json!({}));
    rig.put(json!({ "metadata": { "resourceVersion": "2", "managedFields": [{ "manager": "x" }] }, "unknown": 1 }));
    assert_eq!(rig.events(), ["added 1"]);
    let cached = rig.cache.store().get(&Id::new(Some("a"), "web")).unwrap();
    assert_eq!((cached.meta().resource_version.as_deref(), &cached.meta().managed_fields), (Some("2"), &None));

    rig.put(json!({ "data": { "a": "b" } }));
    assert_eq!(rig.events(), ["updated 1"]);
}

#[test]
fn a_new_version_alone_is_an_event_for_the_metadata_of_secrets_and_config_maps_and_for_a_view_that_asks() {
    for (rig, events) in [
        (Rig::of::<Metadata<Secret>>(&[], false), 2),
        (Rig::of::<Metadata<ConfigMap>>(&[], false), 2),
        (Rig::of::<EveryWrite<Metadata<Pod>>>(&[], false), 2),
        (Rig::of::<Metadata<Pod>>(&[], false), 1),
        (Rig::of::<Secret>(&[], false), 1),
    ] {
        // The last is what a relist brings.
        for version in ["1", "2", "2"] {
            rig.put(json!({ "metadata": { "resourceVersion": version } }));
        }
        assert_eq!(rig.subscriber.0.lock().len(), events, "{}", rig.cache.kind().resource);
    }
}

#[test]
fn the_same_name_with_a_new_uid_is_a_delete_and_an_add() {
    let rig = Rig::new(&[], false);
    rig.put(json!({}));
    rig.put(json!({ "metadata": { "uid": "2" } }));
    assert_eq!(rig.events(), ["added 1", "deleted 1", "added 2"]);
}

#[test]
fn an_unreadable_object_stays_with_its_metadata_and_its_owner() {
    let rig = Rig::new(&[], false);
    let owner = json!({ "apiVersion": "v1", "kind": "Pod", "name": "p", "uid": "owner", "controller": true });
    rig.put(json!({ "metadata": { "ownerReferences": [owner] }, "data": 5 }));
    assert_eq!(rig.events(), ["unreadable"]);
    let owned = rig.cache.store().owned_by("owner");
    assert_eq!(owned[0].clone().typed::<ConfigMap>().unwrap_err().metadata.name.as_deref(), Some("web"));

    rig.put(json!({}));
    assert!(rig.cache.store().owned_by("owner").is_empty());
}

#[test]
fn a_relist_of_one_namespace_deletes_what_it_lacks_there_and_nowhere_else() {
    let rig = Rig::new(&["a", "a-b"], false);
    for (namespace, name) in [("a", "kept"), ("a", "lost"), ("a-b", "other")] {
        rig.put(json!({ "metadata": { "namespace": namespace, "name": name, "uid": name } }));
    }
    rig.events();
    rig.writer.retain(&HashSet::from([Id::new(Some("a"), "kept")]));
    assert_eq!(rig.events(), ["deleted lost"]);
    assert_eq!((rig.keys(Some("a")), rig.keys(Some("a-b"))), (vec!["a/kept".into()], vec!["a-b/other".into()]));
}

#[test]
fn a_cache_is_synced_when_all_its_namespaces_are_and_stays_warm_after() {
    let Rig { cache, writer: a, .. } = Rig::new(&["a", "b"], false);
    let b = CacheWriter::new(cache.clone(), 1);
    a.set_state(InformerState::Synced, None);
    assert_eq!((cache.state(), cache.is_warm()), (InformerState::Unsynced, false));
    b.set_state(InformerState::Synced, None);
    assert_eq!((cache.state(), cache.is_warm()), (InformerState::Synced, true));
    a.set_state(InformerState::Unsynced, None);
    assert_eq!((cache.state(), cache.is_warm()), (InformerState::Unsynced, true));
}

#[test]
fn an_absent_kind_loses_its_objects_only_if_it_is_optional() {
    for (optional, left) in [(false, 1), (true, 0)] {
        let rig = Rig::new(&[], optional);
        rig.put(json!({}));
        rig.writer.set_state(InformerState::Absent, None);
        assert_eq!(rig.keys(None).len(), left);
    }
}

#[test]
fn only_the_same_view_selector_and_namespaces_make_an_equal_cache() {
    let spec = |selector, namespaces| CacheSpec::new::<ConfigMap>(Kind::of::<ConfigMap>(), selector, namespaces);
    let (plain, namespaces) = (spec(Selector::default(), &[]), ["a".to_owned()]);
    let metadata = CacheSpec::new::<Metadata<ConfigMap>>(Kind::of::<Metadata<ConfigMap>>(), Selector::default(), &[]);
    assert!(plain == spec(Selector::default(), &[]));
    for other in [spec(Selector::labels("a=b"), &[]), spec(Selector::default(), &namespaces), metadata] {
        assert!(plain != other);
    }
}

#[test]
fn whoever_has_unsubscribed_is_told_nothing_more() {
    let rig = Rig::new(&[], false);
    rig.cache.unsubscribe(&(rig.subscriber.clone() as _));
    rig.writer.obey(rig.cache.next_command(0).unwrap());
    rig.put(json!({}));
    assert_eq!(rig.events(), [""; 0]);
}

#[test]
fn managed_fields_too_deep_to_decode_fail_nothing() {
    let deep = format!("{}1{}", r#"{"f:a":"#.repeat(500), "}".repeat(500));
    let json = format!(r#"{{"metadata":{{"name":"deep","uid":"1","managedFields":[{{"fieldsV1":{deep}}}]}}}}"#);
    let rig = Rig::new(&[], false);
    rig.writer.put(&json).unwrap();
    rig.writer.put(&json.replacen('{', &format!(r#"{{"data":{deep},"#), 1)).unwrap();
    assert_eq!((rig.events(), rig.keys(None)), (vec!["added 1".into(), "deleted 1".into()], vec!["deep".into()]));
    assert_eq!(serde_json::from_str::<Metadata<ConfigMap>>(&json).unwrap().name_any(), "deep");
}

#[derive(Default)]
struct PanicsOnce(AtomicBool);

impl Stub for PanicsOnce {
    fn answer(&self, _: &Uri, _: Request<Bytes>) -> Response<String> {
        assert!(self.0.swap(true, Relaxed));
        Response::new(json!({ "metadata": { "resourceVersion": "1" }, "items": [] }).to_string())
    }
}

#[test]
fn an_informer_crashes_with_its_reflector_and_takes_it_along_when_it_stops() {
    System::new().block_on(async {
        tokio::time::pause();
        let (telemetry, minute) = (Telemetry::default(), Duration::from_secs(60));
        let config = kube::Config::new("http://127.0.0.1:1".parse().unwrap());
        let keyring = ClusterConfig::new(String::new(), config).into_keyring();
        let endpoint = Endpoint::stubbed(keyring, Arc::<PanicsOnce>::default(), telemetry.clone());
        let spec = CacheSpec::new::<ConfigMap>(Kind::of::<ConfigMap>(), Selector::default(), &[]);
        let cache = Cache::new(spec, None, telemetry.clone());
        let (filled, transport) = (cache.clone(), Transport::new(endpoint, Term::endless()));
        let child = Child::new("informer".into(), Stage::Informers, Arbiter::current(), minute, move || {
            let informer = Informer::new(filled, 0, transport);
            move || informer.clone()
        });
        let running = Supervisor::start(telemetry).add(child);
        sleep(minute).await;
        assert_eq!(cache.state(), InformerState::Synced);

        drop(running);
        sleep(minute).await;
        assert_eq!(Arc::strong_count(&cache), 1);
    });
}
