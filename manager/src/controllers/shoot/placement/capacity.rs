//! Who uses each Seed's capacity.

use std::collections::HashMap;

use troupe_actors::Key;

use crate::api::ExtendedShoot;

/// The Seed of every Shoot, including those whose placement has been decided and not yet written.
#[derive(Debug, Default)]
pub struct CapacityTracker {
    bookings: HashMap<Key<ExtendedShoot>, Booking>,
    /// Capacity held on the Seeds that Shoots are about to move to.
    reservations: HashMap<Key<ExtendedShoot>, Booking>,
    used: HashMap<String, u32>,
}

/// One Shoot's share of a Seed.
#[derive(Clone, Debug)]
pub struct Booking {
    pub(crate) seed: String,
    /// The Shoot's resourceVersion at booking. Until that changes, a write that seemed to fail may still succeed.
    pub(crate) resource_version: Option<String>,
}

impl CapacityTracker {
    /// Counts the Shoot for this Seed, and for no other.
    pub fn book(&mut self, shoot: &ExtendedShoot, seed: &str) {
        let key = Key::of(shoot);
        self.cancel(&key);
        let booking = self.take(shoot, seed);
        self.bookings.insert(key, booking);
    }

    /// Reserves capacity on the Seed that the Shoot moves to, or with `None` cancels the reservation. `None` is ignored
    /// for the resourceVersion that the reservation was made at, whose status cannot show the move yet.
    pub(crate) fn reserve(&mut self, shoot: &ExtendedShoot, seed: Option<&str>) {
        let key = Key::of(shoot);
        let is_pending =
            self.reservations.get(&key).is_some_and(|it| it.resource_version == shoot.metadata.resource_version);
        if seed.is_some() || !is_pending {
            self.cancel_reservation(&key);
            let booking = seed.map(|seed| (key, self.take(shoot, seed)));
            self.reservations.extend(booking);
        }
    }

    pub(crate) fn cancel_reservation(&mut self, shoot: &Key<ExtendedShoot>) {
        self.reservations.remove(shoot).inspect(|booking| self.give_back(booking));
    }

    fn take(&mut self, shoot: &ExtendedShoot, seed: &str) -> Booking {
        *self.used.entry(seed.to_owned()).or_default() += 1;
        Booking { seed: seed.to_owned(), resource_version: shoot.metadata.resource_version.clone() }
    }

    pub(crate) fn cancel(&mut self, shoot: &Key<ExtendedShoot>) -> Option<Booking> {
        self.bookings.remove(shoot).inspect(|booking| self.give_back(booking))
    }

    fn give_back(&mut self, booking: &Booking) {
        match self.used.get_mut(&booking.seed) {
            Some(used) if *used > 1 => *used -= 1,
            _ => _ = self.used.remove(&booking.seed),
        }
    }

    pub(crate) fn booking(&self, shoot: &Key<ExtendedShoot>) -> Option<&Booking> {
        self.bookings.get(shoot)
    }

    pub(crate) fn used(&self, seed: &str) -> u32 {
        self.used.get(seed).copied().unwrap_or_default()
    }
}
