//! Wakes a Shoot whose operation waits, as soon as its workloads change on the Seed.
//!
//! To poll quickly enough would cost the Seed about 70 requests a second for each Shoot.

use std::{cell::RefCell, collections::HashSet, rc::Rc, time::Duration};

use futures::future::join_all;
use tokio::time::{sleep, timeout};
use troupe_actors::{Key, Waker};

use super::{
    blueprint::Home,
    object::{Inventory, Kind},
    remote::Remote,
};
use crate::api::Shoot;

const WATCHED: [Kind; 3] = [Kind::Deployment, Kind::Pod, Kind::StatefulSet];
/// Less than the silence after which a connection to another cluster is given up.
const SHIFT: Duration = Duration::from_secs(8);

pub(super) struct Lookouts {
    waker: Waker<Shoot>,
    posted: Rc<RefCell<HashSet<Key<Shoot>>>>,
}

impl Lookouts {
    pub(super) fn new(waker: Waker<Shoot>) -> Self {
        Self { waker, posted: Rc::default() }
    }

    /// Watches for one shift, from what was `seen`. It holds no worker, and if it fails the next visit only comes later.
    pub(super) fn post(&self, shoot: Key<Shoot>, remote: &Remote, home: &Home, seen: &Inventory) {
        let listed = WATCHED.into_iter().filter_map(|kind| Some((kind, seen.listed_at.get(&kind)?.clone())));
        let listed: Vec<_> = listed.collect();
        if listed.is_empty() || !self.posted.borrow_mut().insert(shoot.clone()) {
            return;
        }
        let (waker, posted) = (self.waker.clone(), self.posted.clone());
        let (remote, namespace) = (remote.clone(), home.namespace.clone());
        tokio::task::spawn_local(async move {
            let wake = || waker.wake(shoot.clone());
            let watch = async |(kind, version): &(Kind, String)| {
                if let Err(error) = remote.watch(&kind.path(&namespace), version, SHIFT, wake).await {
                    tracing::debug!(%shoot, %error, "cannot watch the seed");
                }
            };
            // A watch that ends at once must not be opened again at once.
            _ = tokio::join!(timeout(SHIFT * 2, join_all(listed.iter().map(watch))), sleep(SHIFT));
            posted.borrow_mut().remove(&shoot);
            wake();
        });
    }
}
