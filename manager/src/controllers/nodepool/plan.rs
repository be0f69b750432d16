//! Decides what to write for one pool. No I/O.

use std::rc::Rc;

use kube::ResourceExt;
use kube::api::ObjectMeta;
use troupe_actors::Crd;

use super::attributes::Attributes;
use super::node::NodeView;
use super::propagate::propagate;
use super::share::Share;
use crate::api::{NodePool, NodePoolSpec, keys};

/// Who installed the NodePool CRD.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Definition {
    Ours,
    /// Someone else, usually OpenYurt. Its CRD validates nothing, and prunes the status fields that Troupe adds.
    Foreign,
}

impl Definition {
    pub fn of(crd: &ObjectMeta, program: &str) -> Self {
        if Crd::installed_by(crd) == Some(program) { Self::Ours } else { Self::Foreign }
    }
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Plan<'a> {
    /// The type label to put on the pool.
    pub type_label: Option<String>,
    /// The nodes to write, by name.
    pub changes: Vec<Change<'a>>,
    /// What is wrong with the pool.
    pub errors: Vec<String>,
}

/// A change to one node. Its attributes are computed on demand, since they can be large and a pool has many nodes.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Change<'a> {
    pub node: &'a NodeView,
    pool: Option<Rc<str>>,
    share: Rc<Share>,
}

impl Change<'_> {
    /// The attributes that the node should have.
    pub fn after(&self) -> Attributes {
        self.applied_to(&self.node.attributes())
    }

    pub(super) fn applied_to(&self, before: &Attributes) -> Attributes {
        let mut after = propagate(before, &self.share);
        after.labels.extend(self.pool.as_deref().map(|pool| (keys::NODE_POOL.into(), pool.into())));
        after
    }

    /// Whether the node gets a `NoExecute` taint that its pods may not tolerate.
    pub fn evicts_pods(&self) -> bool {
        let mut taints = self.after().taints.into_iter();
        taints.any(|taint| taint.effect == "NoExecute" && !self.node.taints.contains(&taint))
    }
}

/// Plans for the `nodes` whose home is `pool`. With no pool, they lose what it gave them and keep their membership.
pub(crate) fn plan<'a>(pool: Option<&NodePool>, nodes: &[&'a NodeView], definition: Definition) -> Plan<'a> {
    let share = Rc::new(pool.map(|pool| Share::of(&pool.spec)).unwrap_or_default());
    let name: Option<Rc<str>> = pool.map(|pool| pool.name_any().into());
    let changes = nodes.iter().map(|&node| Change { node, pool: name.clone(), share: share.clone() });
    let changes =
        changes.filter(|it| !troupe_actors::is_paused(&it.node.metadata) && it.after() != it.node.attributes());
    let mut plan = Plan { changes: changes.collect(), errors: share.errors.clone(), type_label: None };
    plan.changes.sort_by_key(|change| &change.node.metadata.name);
    if let Some(pool) = pool {
        plan.label_type(pool, definition);
    }
    plan
}

impl Plan<'_> {
    fn label_type(&mut self, pool: &NodePool, definition: Definition) {
        let kind = pool.spec.type_or_default();
        if ![NodePoolSpec::EDGE, NodePoolSpec::CLOUD].contains(&kind) {
            return;
        }
        let wanted = kind.to_lowercase();
        match pool.labels().get(keys::POOL_TYPE) {
            Some(label) if *label == wanted => {}
            // Only our CRD makes the type immutable. Relabelling the pool would move the daemons that select on the
            // label.
            Some(label) if definition == Definition::Foreign => self.errors.push(format!(
                "type cannot be changed: spec.type is {kind}, but the label {} is {label:?}",
                keys::POOL_TYPE
            )),
            _ => self.type_label = Some(wanted),
        }
    }
}
