//! Places a Shoot in two writes: `status.seedName` takes the capacity, and `spec.seedName` makes the choice final.
//!
//! The Seed is read live between the two writes. If it is not being deleted then, the `seed` controller will see the
//! Shoot before it removes the Seed's finalizer. If it is, the placement can still be undone.

use std::sync::Arc;

use kube::Resource;
use serde_json::json;
use tracing::info;
use troupe_actors::{Context, Error, Key};

use super::Scheduler;
use crate::api::{ExtendedSeed, ExtendedShoot};
use crate::controllers::shoot::placement::choose;

impl Scheduler {
    /// Makes the next write, or says why no Seed will do.
    pub(super) async fn place(&self, shoot: &ExtendedShoot, cx: &Context) -> Result<Result<(), String>, Error> {
        if let Some(seed) = shoot.placed_on() {
            return self.confirm(shoot, seed, cx).await.map(Ok);
        }
        let booked = match self.standing_booking(shoot, cx).await? {
            Some(seed) => Ok(seed),
            None => self.book(shoot, cx).await?,
        };
        match &booked {
            Ok(seed) => {
                self.status.patch(cx, &shoot.metadata, json!({"seedName": seed})).await?;
                info!(shoot = %Key::of(shoot), seed, "placed a Shoot");
            }
            Err(why) => {
                let operation = shoot.status.as_ref().and_then(|status| status.last_operation.as_ref());
                if operation.is_none_or(|operation| operation.description != *why) {
                    self.events.warning(cx, &shoot.object_ref(&()), "SchedulingFailed", why).await;
                }
            }
        }
        Ok(booked.map(drop))
    }

    /// The Seed booked by an earlier attempt whose write may still succeed. If it no longer can, cancels the booking.
    async fn standing_booking(&self, shoot: &ExtendedShoot, cx: &Context) -> Result<Option<String>, Error> {
        let key = Key::of(shoot);
        let Some(booking) = self.cache.with(|cache| cache.usage.booking(&key).cloned()) else {
            return Ok(None);
        };
        if booking.resource_version == shoot.metadata.resource_version {
            return Ok(Some(booking.seed));
        }
        let live = self.shoots.live::<ExtendedShoot>(cx, &key).await?;
        if live.is_none_or(|live| live.metadata.resource_version != shoot.metadata.resource_version) {
            return Err(Error::retry("the cache is stale and does not show yet where the Shoot is placed"));
        }
        self.cancel(&key);
        Ok(None)
    }

    async fn book(&self, shoot: &ExtendedShoot, cx: &Context) -> Result<Result<String, String>, Error> {
        let seeds: Vec<Arc<ExtendedSeed>> = match &shoot.spec.seed_name {
            // The spec already names the Seed, so there is no second write, and the live read must happen now.
            Some(name) => match self.live_seed(name, cx).await? {
                Some(seed) => vec![Arc::new(seed)],
                None => return Ok(Err(format!("the Seed {name} does not exist"))),
            },
            None => self.seeds.list().into_iter().flatten().collect(),
        };
        Ok(self.cache.with(|cache| {
            let seeds = seeds.iter().map(Arc::as_ref);
            let seed = choose(shoot, seeds, &cache.usage, self.strategy).map_err(|why| why.to_string())?;
            cache.usage.book(shoot, seed);
            Ok(seed.to_owned())
        }))
    }

    async fn confirm(&self, shoot: &ExtendedShoot, name: &str, cx: &Context) -> Result<(), Error> {
        let is_staying = |seed: ExtendedSeed| seed.metadata.deletion_timestamp.is_none();
        if shoot.spec.seed_name.is_none() && self.live_seed(name, cx).await?.is_some_and(is_staying) {
            self.editor.patch(cx, &shoot.metadata, json!({"spec": {"seedName": name}})).await?;
        } else {
            // The Seed is being deleted, or the user has just named another. Nothing is built until spec and status
            // agree.
            self.status.patch(cx, &shoot.metadata, json!({"seedName": null})).await?;
            self.cancel(&Key::of(shoot));
        }
        Ok(())
    }

    async fn live_seed(&self, name: &str, cx: &Context) -> Result<Option<ExtendedSeed>, Error> {
        Ok(self.seeds.live(cx, &Key::new(None, name)).await?)
    }

    fn cancel(&self, key: &Key<ExtendedShoot>) {
        self.cache.with(|cache| cache.usage.cancel(key));
        self.wake_unplaced();
    }
}
