//! What `setup` may declare.

use std::{cell::Cell, sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::{ConfigMap, Node, Secret};
use kube::core::DynamicObject;
use prometheus::{IntCounter, IntGauge};

use super::inputs;
use crate::{
    controller::{Context, Controller, ControllerSpec, Error, Inputs, Setup},
    core::{Metadata, Next, Selector},
};

type Declare = fn(&mut Setup<Puppet>);

thread_local! {
    static DECLARE: Cell<Declare> = const { Cell::new(|_| {}) };
}

struct Puppet;

impl Controller for Puppet {
    type Object = ConfigMap;
    const NAME: &str = "puppet";

    fn setup(s: &mut Setup<Self>) -> Self {
        DECLARE.get()(s);
        Self
    }

    async fn reconcile(&self, _: Arc<ConfigMap>, _: &Context) -> Result<Next, Error> {
        Ok(Next::Done)
    }
}

fn set_up(inputs: &Arc<Inputs>, declare: Declare) -> Result<(), String> {
    DECLARE.set(declare);
    ControllerSpec::of::<Puppet>().declarations(inputs).map(drop)
}

#[test]
fn a_mistake_is_reported_by_name_at_start_up() {
    let mistakes: [(Declare, &str); 12] = [
        (|s| s.debounce(Duration::MAX), "`debounce` must be at most an hour"),
        (|s| s.resync_every(Duration::ZERO), "its resync period is shorter than a second"),
        (|s| _ = s.readiness_check("a b"), "the check \"a b\" needs a name"),
        (|s| s.in_namespace::<Node>("a"), "`in_namespace` names Node, which is cluster-scoped"),
        (|s| s.in_namespace::<Secret>(""), "is not a namespace name"),
        (
            |s| {
                s.status::<Metadata<Secret>>();
                s.in_namespace::<Secret>("a");
            },
            "`in_namespace` must come before any other use of Secret",
        ),
        (|s| _ = s.reads::<DynamicObject>(), "a dynamic view has no kind"),
        (
            |s| {
                s.owns::<Secret>();
                s.select::<Secret>(Selector::labels("a=b"));
            },
            "`select` must come once, and before any other use of Secret",
        ),
        (
            |s| {
                s.select::<Secret>(Selector::labels("a=b"));
                s.owns::<Metadata<Secret>>();
            },
            "`select` names a view of Secret that is not read",
        ),
        (
            |s| {
                s.reads::<Secret>();
                s.wakes_if::<Secret>(|_, _| false);
            },
            "`wakes_if` names a view of Secret that wakes nothing; use it with `owns` or `watches`",
        ),
        (|s| _ = s.metric(IntGauge::new("two words", "Help.")), "'two words' is not a valid metric name"),
        (|s| _ = s.metric(IntGauge::new("workqueue_depth", "Help.")), "the metric workqueue_depth cannot be added"),
    ];
    for (declare, expected) in mistakes {
        let mistake = set_up(&inputs(), declare).unwrap_err();
        assert!(mistake.starts_with("controller puppet: ") && mistake.contains(expected), "{mistake}");
    }
}

#[test]
fn a_metric_is_served_and_keeps_its_value_when_setup_runs_again() {
    let inputs = inputs();
    for _ in 0..2 {
        set_up(&inputs, |s| s.metric(IntCounter::new("builds_total", "Help.")).inc()).unwrap();
    }
    assert!(inputs.telemetry.metrics().contains("\nbuilds_total 2\n"));
}
