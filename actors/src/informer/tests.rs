use std::{collections::HashSet, sync::Arc};

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{Cache, Caches, Event, Phase, Selector, Subscription};
use crate::{key::Id, kind::Kind, mailbox::Inbox, monitor::Monitor, view::Metadata};

struct Rig {
    cache: Arc<Cache>,
    inbox: Arc<Inbox>,
}

impl Rig {
    fn new(namespaces: &[&str], optional: bool) -> Self {
        let namespaces: Vec<_> = namespaces.iter().map(ToString::to_string).collect();
        let cache =
            Cache::new::<ConfigMap>(Kind::of::<ConfigMap>(), Selector::default(), &namespaces, Monitor::default());
        let inbox = Arc::<Inbox>::default();
        cache.subscribe(Subscription { inbox: inbox.clone(), wants_changes: true, optional });
        inbox.take();
        Self { cache, inbox }
    }

    /// Stores `a/web`, with `changes` merged into a plain object.
    fn put(&self, changes: Value) {
        let mut object = json!({ "metadata": { "namespace": "a", "name": "web", "uid": "1", "resourceVersion": "1" } });
        json_patch::merge(&mut object, &changes);
        self.cache.put(&object.to_string()).unwrap();
    }

    fn events(&self) -> Vec<String> {
        let uid = |object: Arc<ConfigMap>| object.uid().unwrap();
        let describe = |event| match event {
            Some(Event::Added(new)) => format!("added {}", uid(new)),
            Some(Event::Updated { new, .. }) => format!("updated {}", uid(new)),
            Some(Event::Deleted(last)) => format!("deleted {}", uid(last)),
            None => "unreadable".into(),
        };
        self.inbox.take().unwrap().iter().map(|change| describe(change.typed())).collect()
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
    rig.cache.retain(Some("a"), &HashSet::from([Id::new(Some("a"), "kept")]));
    assert_eq!(rig.events(), ["deleted lost"]);
    assert_eq!((rig.keys(Some("a")), rig.keys(Some("a-b"))), (vec!["a/kept".into()], vec!["a-b/other".into()]));
}

#[test]
fn a_cache_is_synced_when_all_its_namespaces_are_and_stays_warm_after() {
    let Rig { cache, .. } = Rig::new(&["a", "b"], false);
    cache.set_phase(Some("a"), Phase::Synced);
    assert_eq!((cache.phase(), cache.is_warm()), (Phase::Unsynced, false));
    cache.set_phase(Some("b"), Phase::Synced);
    assert_eq!((cache.phase(), cache.is_warm()), (Phase::Synced, true));
    cache.set_phase(Some("a"), Phase::Unsynced);
    assert_eq!((cache.phase(), cache.is_warm()), (Phase::Unsynced, true));
}

#[test]
fn an_absent_kind_loses_its_objects_only_if_it_is_optional() {
    for (optional, left) in [(false, 1), (true, 0)] {
        let rig = Rig::new(&[], optional);
        rig.put(json!({}));
        rig.cache.set_phase(None, Phase::Absent);
        assert_eq!(rig.keys(None).len(), left);
    }
}

#[test]
fn only_the_same_view_and_selector_share_a_cache() {
    let caches = Caches::new(Vec::new(), Monitor::default());
    caches.of::<ConfigMap>(Kind::of::<ConfigMap>(), Selector::default());
    caches.of::<ConfigMap>(Kind::of::<ConfigMap>(), Selector::default());
    assert_eq!(caches.all().len(), 1);
    caches.of::<ConfigMap>(Kind::of::<ConfigMap>(), Selector::labels("a=b"));
    caches.of::<Metadata<ConfigMap>>(Kind::of::<Metadata<ConfigMap>>(), Selector::default());
    assert_eq!(caches.all().len(), 3);
}

#[test]
fn managed_fields_too_deep_to_decode_fail_nothing() {
    let deep = format!("{}1{}", r#"{"f:a":"#.repeat(500), "}".repeat(500));
    let json = format!(r#"{{"metadata":{{"name":"deep","uid":"1","managedFields":[{{"fieldsV1":{deep}}}]}}}}"#);
    let rig = Rig::new(&[], false);
    rig.cache.put(&json).unwrap();
    rig.cache.put(&json.replacen('{', &format!(r#"{{"data":{deep},"#), 1)).unwrap();
    assert_eq!((rig.events(), rig.keys(None)), (vec!["added 1".into(), "unreadable".into()], vec!["deep".into()]));
    assert_eq!(serde_json::from_str::<Metadata<ConfigMap>>(&json).unwrap().name_any(), "deep");
}
