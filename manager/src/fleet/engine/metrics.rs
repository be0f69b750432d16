//! Per-fleet metrics. No other metrics have the names of users' objects in their labels.

use troupe_actors::prometheus::{IntGaugeVec, Opts};
use troupe_actors::{Controller, Setup};

use crate::fleet::Flavor;
use crate::fleet::plan::{Fleet, Slot};
use crate::fleet::status::conditions;

type Test = fn(&Slot) -> bool;

const STATES: [(&str, Test); 4] = [
    ("selected", |_| true),
    ("updated", conditions::is_current),
    ("offline", |slot| slot.standing.is_offline),
    ("unavailable", |slot| !slot.standing.is_offline && !slot.standing.is_available),
];

#[derive(Clone)]
pub struct Metrics {
    kind: &'static str,
    pools: IntGaugeVec,
    stalled: IntGaugeVec,
}

impl Metrics {
    pub fn new<C: Controller>(s: &mut Setup<C>, flavor: Flavor) -> Self {
        let gauges = |name, help, labels| IntGaugeVec::new(Opts::new(name, help), labels);
        let pools =
            gauges("troupe_fleet_pools", "The pools of a daemon or set, by state.", &["kind", "fleet", "state"][..]);
        let stalled =
            gauges("troupe_fleet_stalled", "Whether a daemon or set needs a person to go on.", &["kind", "fleet"]);
        Self { kind: flavor.kind(), pools: s.metric(pools), stalled: s.metric(stalled) }
    }

    /// Sets the gauges. If `fleet` is `None`, the pool counts keep their last values.
    pub fn set(&self, key: &str, fleet: Option<&Fleet>, is_stalled: bool) {
        self.stalled.with_label_values(&[self.kind, key]).set(is_stalled.into());
        for (fleet, (state, test)) in fleet.iter().flat_map(|fleet| STATES.map(|state| (fleet, state))) {
            let count = fleet.selected().filter(|slot| test(slot)).count();
            self.pools.with_label_values(&[self.kind, key, state]).set(count as i64);
        }
    }

    pub fn remove(&self, key: &str) {
        _ = self.stalled.remove_label_values(&[self.kind, key]);
        STATES.iter().for_each(|(state, _)| _ = self.pools.remove_label_values(&[self.kind, key, state]));
    }
}
