//! Puts nodes in their pools, keeps a pool's labels, annotations and taints on its nodes, and counts them.
//!
//! The reconcile key is a pool's name. Every node maps to exactly one key, its "home", so no two workers write to the
//! same node. If the pool does not exist, `gone` removes the pool's labels, annotations and taints from its nodes.

mod apply;
mod attributes;
mod memory;
mod node;
mod plan;
mod propagate;
mod record;
mod share;
mod status;
#[cfg(test)]
mod tests;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;
use troupe_actors::{
    Context, Controller, Crd, Editor, Error, Index, Key, Metadata, Next, Reader, Recorder, Selector, Setup,
    StatusWriter,
};

pub(crate) use self::attributes::Attributes;
use self::memory::Memory;
use self::node::NO_POOL;
pub(crate) use self::node::NodeView;
pub(crate) use self::plan::{Definition, plan};
use crate::api::NodePool;

pub(crate) const STANDING_DOWN: &str = "nodepool stands down: Troupe did not install the NodePool CRD, so OpenYurt \
    may still manage pools. Name nodepool in --controllers to take them over";

type CrdView = Metadata<CustomResourceDefinition>;

pub(crate) struct Pools {
    pools: Reader<NodePool>,
    crds: Reader<CrdView>,
    nodes: Reader<NodeView>,
    nodes_by_home: Index<NodeView>,
    node_editor: Editor<NodeView>,
    pool_editor: Editor<NodePool>,
    status: StatusWriter<NodePool>,
    events: Recorder,
    program: String,
    is_named: bool,
    has_stood_down: Rc<Cell<bool>>,
    /// By pool.
    memories: Rc<RefCell<HashMap<String, Memory>>>,
}

impl Controller for Pools {
    type Object = NodePool;
    const NAME: &str = "nodepool";

    fn setup(s: &mut Setup<Self>) -> Self {
        s.installs(Crd::of::<NodePool>);
        let nodes = s.watches::<NodeView>(|event, _| keys(event.objects().filter_map(|node| node.home())));
        s.select::<CrdView>(Selector::fields(format!("metadata.name={}", NodePool::crd_name())));
        let crds = s.watches::<CrdView>(move |_, pools| {
            let (nodes, pools) = (nodes.list(), pools.list());
            let homes = nodes.iter().flatten().filter_map(|node| node.home());
            let names = pools.iter().flatten().filter_map(|pool| pool.metadata.name.as_deref());
            // With `NO_POOL`, standing down is announced even in a cluster without pools.
            keys(homes.chain(names).chain([NO_POOL]))
        });
        Self {
            pools: s.objects(),
            crds,
            nodes: s.reads(),
            nodes_by_home: s.index::<NodeView>(|node| node.home().into_iter().map(Into::into).collect()),
            node_editor: s.edits(),
            pool_editor: s.edits(),
            status: s.status(),
            events: s.events("nodepool-controller"),
            program: s.program().into(),
            is_named: s.is_named(),
            has_stood_down: s.shared(),
            memories: s.shared(),
        }
    }

    async fn reconcile(&self, pool: Arc<NodePool>, cx: &Context) -> Result<Next, Error> {
        match self.mandate() {
            Some(definition) => self.tend(&pool, definition, cx).await,
            None => Ok(Next::Done),
        }
    }

    async fn gone(&self, key: &Key<NodePool>, cx: &Context) -> Result<(), Error> {
        self.remember(key, |memory| memory.trouble = None);
        match self.mandate() {
            _ if self.nodes_by_home.get(key.name()).is_empty() => {
                self.memories.borrow_mut().remove(key.name());
                Ok(())
            }
            // If the pool was already recreated, skip the cleanup, so that its nodes never lose their taints.
            Some(definition) if self.pools.get(key).is_none() => self.release(key, definition, cx).await,
            _ => Ok(()),
        }
    }
}

impl Pools {
    fn remember<T>(&self, key: &Key<NodePool>, use_it: impl FnOnce(&mut Memory) -> T) -> T {
        use_it(self.memories.borrow_mut().entry(key.name().into()).or_default())
    }

    /// Who installed the NodePool CRD, or `None` if this controller must not manage pools.
    fn mandate(&self) -> Option<Definition> {
        let crd = self.crds.list().pop()?.ok()?;
        let definition = Definition::of(&crd.metadata, &self.program);
        let stands_down = definition == Definition::Foreign && !self.is_named;
        let stood_down = self.has_stood_down.replace(stands_down);
        if stands_down && !stood_down {
            tracing::warn!("{STANDING_DOWN}");
        }
        (!stands_down).then_some(definition)
    }
}

fn keys<'a>(names: impl Iterator<Item = &'a str>) -> Vec<Key<NodePool>> {
    let names: BTreeSet<_> = names.collect();
    names.into_iter().map(|name| Key::new(None, name)).collect()
}
