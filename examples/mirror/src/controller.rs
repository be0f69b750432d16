//! Keeps each Mirror's copies. Those of a Mirror that is deleted are left to the garbage collector.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::api::core::v1::Namespace;
use serde_json::json;
use troupe_actors::config::{AnySetting, Setting};
use troupe_actors::kube::{Resource, ResourceExt, core::DynamicObject};
use troupe_actors::{
    Context, Controller, Crd, DynamicKind, Error, Event, Index, Key, Metadata, Next, Reader, Recorder, Setup,
    StatusWriter, Writer, changed,
};

use crate::api::{Mirror, Source};

static KINDS: Setting<Vec<DynamicKind>> =
    Setting::new("kinds", "v1:ConfigMap:configmaps,v1:Secret:secrets", "The kinds that can be mirrored");

pub struct Mirrors {
    kinds: BTreeMap<String, Objects>,
    namespaces: Reader<Metadata<Namespace>>,
    status: StatusWriter<Mirror>,
    events: Recorder,
}

/// The sources and copies of one kind.
struct Objects {
    cached: Reader<DynamicObject>,
    writer: Writer<DynamicObject>,
}

impl Controller for Mirrors {
    type Object = Mirror;
    const NAME: &str = "mirror";
    const SETTINGS: &[&dyn AnySetting] = &[&KINDS];

    fn setup(s: &mut Setup<Self>) -> Self {
        s.installs(Crd::of::<Mirror>);
        s.wakes_if::<Mirror>(changed::generation);
        s.wakes_if::<Metadata<Namespace>>(changed::labels);
        let by_name = s.index(|mirror: &Mirror| vec![mirror.spec.source.name.clone()]);
        let kinds = s
            .setting(&KINDS)
            .into_iter()
            .map(|kind| (kind.resource().kind.clone(), s.with_kind(&kind, |s| Objects::declare(s, by_name.clone()))));
        Self {
            kinds: kinds.collect(),
            namespaces: s.watches(|_, mirrors| mirrors.keys()),
            status: s.status(),
            events: s.events(Self::NAME),
        }
    }

    async fn reconcile(&self, mirror: Arc<Mirror>, cx: &Context) -> Result<Next, Error> {
        let (reason, message) = self.reflect(&mirror, cx).await?;
        let (ready, mut status) = (reason == "Copied", mirror.status.clone().unwrap_or_default());
        if status.conditions.set(mirror.meta(), "Ready", ready, reason, &message) {
            self.status.apply(cx, mirror.meta(), json!({ "conditions": [status.conditions.get("Ready")] })).await?;
            if !ready {
                self.events.warning(cx, &mirror.object_ref(&()), reason, &message).await;
            }
        }
        Ok(Next::Done)
    }
}

impl Mirrors {
    /// Gives the reason and message for the condition. While the source is missing, the copies stay.
    async fn reflect(&self, mirror: &Mirror, cx: &Context) -> Result<(&'static str, String), Error> {
        let Source { kind, namespace: home, name } = &mirror.spec.source;
        let Some(objects) = self.kinds.get(kind) else {
            return Ok(("UnknownKind", format!("{kind} is not in --kinds")));
        };
        let Some(source) = objects.cached.get(&Key::new(Some(home), name)).transpose()? else {
            return Ok(("NoSource", format!("{kind} {home}/{name} does not exist")));
        };
        let namespaces = self.namespaces.list().into_iter().flatten().filter(|namespace| wants(mirror, namespace));
        let targets: Vec<_> = namespaces.map(|namespace| Key::new(Some(&namespace.name_any()), name)).collect();

        let mut taken = Vec::new();
        for target in &targets {
            if !objects.copy(mirror, &source, target, cx).await? {
                taken.push(target.to_string());
            }
        }
        for (its_kind, objects) in &self.kinds {
            objects.prune(mirror, if its_kind == kind { &targets } else { &[] }, cx).await?;
        }
        Ok(match taken.is_empty() {
            true => ("Copied", format!("Copies: {}", targets.len())),
            false => ("NameTaken", format!("These are somebody else's: {}", taken.join(", "))),
        })
    }
}

impl Objects {
    fn declare(s: &mut Setup<Mirrors>, by_name: Index<Mirror>) -> Self {
        // Wake by name: both a source and an object that blocks a copy have the source's name.
        s.watches(move |event: &Event<DynamicObject>, _| by_name.keys(event.key().name()));
        Self { cached: s.owns(), writer: s.writes() }
    }

    /// Returns false if the name is taken.
    async fn copy(
        &self,
        mirror: &Mirror,
        source: &DynamicObject,
        target: &Key<DynamicObject>,
        cx: &Context,
    ) -> Result<bool, Error> {
        // On a cache miss, ask the API server, or the apply could overwrite an object that the cache has not seen yet.
        let found = match self.cached.get(target).transpose()? {
            Some(cached) => Some(cached),
            None => self.cached.live(cx, target).await?.map(Arc::new),
        };
        match found {
            Some(found)
                if !found.owner_references().iter().any(|owner| Some(&owner.uid) == mirror.meta().uid.as_ref()) =>
            {
                return Ok(false);
            }
            Some(found) if found.data == source.data => return Ok(true),
            _ => {}
        }
        let (mut copy, owner) = (source.data.clone(), mirror.controller_owner_ref(&()));
        copy["metadata"] =
            json!({ "namespace": target.namespace(), "name": target.name(), "ownerReferences": [owner] });
        self.writer.apply(cx, &copy).await?;
        Ok(true)
    }

    async fn prune(&self, mirror: &Mirror, kept: &[Key<DynamicObject>], cx: &Context) -> Result<(), Error> {
        let copies = self.cached.owned_by(&mirror.uid().unwrap_or_default());
        for copy in copies.iter().flatten().filter(|copy| !kept.contains(&Key::of(copy))) {
            self.writer.delete(cx, copy.meta()).await?;
        }
        Ok(())
    }
}

fn wants(mirror: &Mirror, namespace: &Metadata<Namespace>) -> bool {
    let has = |(label, value)| namespace.labels().get(label) == Some(value);
    let is_open = namespace.metadata.deletion_timestamp.is_none();
    is_open && namespace.name_any() != mirror.spec.source.namespace && mirror.spec.namespace_labels.iter().all(has)
}
