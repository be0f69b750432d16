//! Counts Seeds or Shoots by their health, as a metric without their names.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use troupe_actors::prometheus::{IntGaugeVec, Opts};
use troupe_actors::{Controller, Key, Setup, View};

/// The values of the labels that each object is counted under.
type Counted<K> = RefCell<HashMap<Key<K>, [String; 2]>>;
/// By the metric's name, since a controller has one shared value of each type.
type All<K> = RefCell<HashMap<String, Rc<Counted<K>>>>;

pub(crate) struct Census<K> {
    gauge: IntGaugeVec,
    counted: Rc<Counted<K>>,
}

impl<K: View> Census<K> {
    /// Registers the gauge. It is reset when leadership ends, so that only the leader reports counts.
    pub fn new<C: Controller>(s: &mut Setup<C>, name: &str, help: &str) -> Self {
        let gauge = s.metric(IntGaugeVec::new(Opts::new(name, help), &["healthy", "reason"]));
        let counted = s.shared::<All<K>>().borrow_mut().entry(name.into()).or_default().clone();
        let census = Self { gauge: gauge.clone(), counted: counted.clone() };
        s.on_term_end(move |_| {
            counted.borrow_mut().clear();
            gauge.reset();
        });
        census
    }

    pub fn count(&self, key: Key<K>, is_healthy: bool, reason: &str) {
        let labels = [is_healthy.to_string(), reason.to_owned()];
        if self.counted.borrow().get(&key) != Some(&labels) {
            self.forget(&key);
            self.gauge.with_label_values(&labels).inc();
            self.counted.borrow_mut().insert(key, labels);
        }
    }

    pub fn forget(&self, key: &Key<K>) {
        if let Some(labels) = self.counted.borrow_mut().remove(key) {
            self.gauge.with_label_values(&labels).dec();
        }
    }
}
