//! Who uses each Seed's capacity.

use std::collections::HashMap;

use troupe_actors::Key;

use crate::api::ExtendedShoot;

/// The Seed of every Shoot, including those whose placement has been decided and not yet written.
#[derive(Debug, Default)]
pub struct CapacityTracker {
    bookings: HashMap<Key<ExtendedShoot>, Booking>,
    used: HashMap<String, u32>,
}

/// One Shoot's share of a Seed.
#[derive(Clone, Debug)]
pub struct Booking {
    pub(crate) seed: String,
    /// The state of the Shoot that it was made for. While that lasts, a write that seemed to fail may still land.
    pub(crate) resource_version: Option<String>,
}

impl CapacityTracker {
    /// Counts the Shoot for this Seed, and for no other.
    pub fn book(&mut self, shoot: &ExtendedShoot, seed: &str) {
        let key = Key::of(shoot);
        self.cancel(&key);
        *self.used.entry(seed.to_owned()).or_default() += 1;
        let resource_version = shoot.metadata.resource_version.clone();
        self.bookings.insert(key, Booking { seed: seed.to_owned(), resource_version });
    }

    pub(crate) fn cancel(&mut self, shoot: &Key<ExtendedShoot>) -> Option<Booking> {
        let booking = self.bookings.remove(shoot)?;
        match self.used.get_mut(&booking.seed) {
            Some(used) if *used > 1 => *used -= 1,
            _ => _ = self.used.remove(&booking.seed),
        }
        Some(booking)
    }

    pub(crate) fn booking(&self, shoot: &Key<ExtendedShoot>) -> Option<&Booking> {
        self.bookings.get(shoot)
    }

    pub(crate) fn used(&self, seed: &str) -> u32 {
        self.used.get(seed).copied().unwrap_or_default()
    }
}
