//! Asks a Shoot whether it works, where its Pods on the Seed cannot tell.

use super::Reconciliation;
use crate::controllers::shoot::{
    addons::{AddOn, Setting},
    apply::Cluster,
    object::Inventory,
    plan::{self, Action, Idle, Login, Problem},
    report::Insight,
};

impl Reconciliation<'_> {
    /// What keeps the controller manager or the scheduler from leading. A read that fails is reported by others.
    pub(super) async fn check_leaders(&self, seed: &Inventory, server: &Cluster<'_>) -> Option<Problem> {
        let now = self.report.now;
        let idle = Idle::find(&server.read(Idle::leases()).await.ok()?, seed, now)?;
        let trial = Idle::trial(now);
        let mut seen = server.read([trial.id.clone()]).await.ok()?;
        let refusal = server.apply(vec![Action::Put(trial)], &self.home, &mut seen).await.err();
        idle.problem(refusal.filter(|error| !error.is_conflict()).map(|error| error.to_string()))
    }

    pub(super) async fn check_workers(
        &mut self,
        setting: Setting<'_>,
        inside: &Inventory,
        seed: &Inventory,
        server: &Cluster<'_>,
    ) {
        let insights = &mut self.report.insights;
        if !self.shoot.extensions.access.is_empty() {
            let lacking: Vec<_> = Login::all(self.shoot).filter_map(|login| login.missing_role(inside)).collect();
            insights.push((
                Insight::Access,
                (!lacking.is_empty()).then(|| Problem::new("RoleMissing", lacking.join("; "))),
            ));
        }
        let Ok(nodes) = server.nodes().await else { return };
        if nodes.count > 0 {
            insights.push((Insight::Nodes, nodes.problem()));
        }
        if AddOn::enabled_in(self.shoot).next().is_some() {
            insights.push((Insight::AddOns, plan::add_on_problem(setting, &nodes, inside, seed)));
        }
    }
}
