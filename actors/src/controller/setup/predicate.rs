//! Keeping some updates from waking a controller.

use std::rc::Rc;

use crate::{
    controller::{instance::Route, is_paused},
    core::Kind,
    informer::{Change, Entry},
};

/// Says whether an update of one view, from the first state to the second, matters.
pub(super) type Predicate = (Kind, Rc<dyn Fn(&Entry, &Entry) -> bool>);

/// Puts each predicate in front of the routes of its view. Other routes stay as they are.
pub(super) fn guard(routes: Vec<Route>, predicates: &[Predicate]) -> Vec<Route> {
    routes.into_iter().map(|route| predicates.iter().fold(route, guarded)).collect()
}

fn guarded((view, keys): Route, (judged, matters): &Predicate) -> Route {
    if view != judged.view {
        return (view, keys);
    }
    let matters = matters.clone();
    let keys = move |change: &Change| match (&change.old, &change.new) {
        (Some(old), Some(new)) if !concerns_the_runtime(old, new) && !matters(old, new) => Some(Vec::new()),
        _ => keys(change),
    };
    (view, Box::new(keys))
}

/// Whether an update must bypass predicates. Otherwise an object could miss its first reconcile, its cleanup or the end
/// of a pause.
fn concerns_the_runtime(old: &Entry, new: &Entry) -> bool {
    let (before, after) = (old.meta(), new.meta());
    before.finalizers != after.finalizers
        || before.deletion_timestamp != after.deletion_timestamp
        || is_paused(before) != is_paused(after)
        || old.controller() != new.controller()
}
