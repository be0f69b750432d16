//! Limits concurrent tasks per namespace, so that a hanging webhook in one namespace does not block the others.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Permits reserved for each namespace.
const OWN: u32 = 2;
/// Extra permits that any namespace may use.
const SHARED: usize = 8;
/// The overall limit. The client allows 32 requests in flight, and some must be left for status writes.
const TOTAL: usize = 26;
/// A task holds several parsed copies of its template, so one above this size runs alone in its namespace.
const LARGE: usize = 256 << 10;

pub struct Permits {
    own: RefCell<HashMap<String, Arc<Semaphore>>>,
    shared: Arc<Semaphore>,
    total: Arc<Semaphore>,
}

/// Separate permits for status writes, so that the status can still report a webhook that hangs on workloads.
#[derive(Default)]
pub struct StatusPermits(pub Permits);

impl Default for Permits {
    fn default() -> Self {
        let (shared, total) = (Arc::new(Semaphore::new(SHARED)), Arc::new(Semaphore::new(TOTAL)));
        Self { own: RefCell::default(), shared, total }
    }
}

impl Permits {
    /// The most that one namespace can have.
    pub const WIDTH: usize = OWN as usize + SHARED;

    /// Waits for a permit, first come first served within a namespace. `size` is the owner's size in bytes.
    pub async fn acquire(&self, namespace: &str, size: usize) -> [Option<OwnedSemaphorePermit>; 2] {
        let own = {
            let mut all = self.own.borrow_mut();
            all.retain(|_, own| Arc::strong_count(own) > 1);
            all.entry(namespace.into()).or_insert_with(|| Arc::new(Semaphore::new(OWN as usize))).clone()
        };
        let permit = tokio::select! {
            biased;
            own = own.acquire_many_owned(if size > LARGE { OWN } else { 1 }) => own,
            shared = self.shared.clone().acquire_owned(), if size <= LARGE => shared,
        };
        [permit.ok(), self.total.clone().acquire_owned().await.ok()]
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn all_of(permits: &Permits, namespace: &str, size: usize) -> Vec<[Option<OwnedSemaphorePermit>; 2]> {
        std::iter::from_fn(|| permits.acquire(namespace, size).now_or_never()).collect()
    }

    #[test]
    fn eight_namespaces_that_hang_leave_a_ninth_its_own() {
        let permits = Permits::default();
        let held: Vec<_> = (0..9).map(|namespace| all_of(&permits, &namespace.to_string(), 0)).collect();
        assert_eq!(held.iter().map(Vec::len).collect::<Vec<_>>(), [10, 2, 2, 2, 2, 2, 2, 2, 2]);
    }

    #[test]
    fn a_large_template_is_written_to_one_pool_at_a_time() {
        assert_eq!(all_of(&Permits::default(), "a", 1 << 20).len(), 1);
    }
}
