//! What a Shoot must pass before it is changed: placement, its Seed's health, and the gate.
//!
//! [`placement`](super::placement) and the [`gate`](super::gate) decide. This module feeds them from the caches, and
//! writes their decisions to the Shoot, where the next leader finds them.

mod bind;
mod cache;
mod permit;

use std::cell::RefCell;
use std::collections::HashSet;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use kube::ResourceExt;
use serde_json::json;
use troupe_actors::{
    Context, Controller, Editor, Error, Event, Index, Key, Next, Reader, Recorder, Setup, StatusWriter, Waker,
};

use self::cache::SchedulerCache;
pub(super) use self::permit::Permit;
use super::gate::Refusal;
use super::maintenance::Updates;
use super::placement::{STRATEGY, Strategy, choose};
use crate::api::{ExtendedSeed, ExtendedShoot, Seed, TurnState};
use crate::seeds::key_of;

/// The key of unplaced Shoots in the index of Shoots by Seed.
const UNPLACED: &str = "";

/// What a reconcile is to do next.
#[must_use]
pub(super) enum Verdict<T> {
    Go(T),
    /// The Shoot was written, so this reconcile's copy is stale. The write's watch event triggers the next reconcile.
    Recorded,
    /// Nothing was written. The Shoot is woken when the reason may have passed.
    Wait(Wait),
}

/// Why a Shoot waits.
#[derive(Debug)]
pub(super) struct Wait {
    pub reason: &'static str,
    pub message: String,
    pub is_error: bool,
    pub next: Next,
}

impl Wait {
    pub const UNSCHEDULABLE: &str = "Unschedulable";
    pub const SEED_NOT_READY: &str = "SeedNotReady";
    pub const GATE: &str = "WaitingForTurn";
    pub const CYCLE: &str = "Cycle";
    pub const STALLED: &str = "Stalled";
    pub const SERVES_AS_SEED: &str = "ServesAsSeed";

    fn new(reason: &'static str, message: impl ToString) -> Self {
        let is_error = [Self::CYCLE, Self::STALLED].contains(&reason);
        Self { reason, message: message.to_string(), is_error, next: Next::Done }
    }
}

impl From<Refusal> for Wait {
    fn from(refusal: Refusal) -> Self {
        let reason = match refusal {
            Refusal::Cycle(_) => Self::CYCLE,
            Refusal::Stalled => Self::STALLED,
            _ => Self::GATE,
        };
        Self::new(reason, refusal)
    }
}

pub(super) struct Scheduler {
    strategy: Strategy,
    cache: SharedCache,
    /// Lets one reconcile load the scheduler cache while the others wait.
    loading: Rc<LoadLock>,
    seeds: Reader<ExtendedSeed>,
    shoots: Reader<ExtendedShoot>,
    seeds_by_host: Index<ExtendedSeed>,
    shoots_by_seed: Index<ExtendedShoot>,
    editor: Editor<ExtendedShoot>,
    status: StatusWriter<ExtendedShoot>,
    events: Recorder,
}

#[derive(Default)]
struct LoadLock(tokio::sync::Mutex<()>);

/// Wraps every access to the scheduler cache, so that the Shoots that the gate wakes are always queued.
#[derive(Clone)]
struct SharedCache {
    cache: Rc<RefCell<SchedulerCache>>,
    waker: Waker<ExtendedShoot>,
}

impl SharedCache {
    fn with<T>(&self, then: impl FnOnce(&mut SchedulerCache) -> T) -> T {
        let mut cache = self.cache.borrow_mut();
        let result = then(&mut cache);
        cache.gate.take_woken().into_iter().for_each(|key| self.waker.wake(key));
        result
    }
}

impl Scheduler {
    pub fn new<C: Controller<Object = ExtendedShoot>>(s: &mut Setup<C>) -> Self {
        s.needs_all_namespaces("capacity and the gate depend on the Shoots of every namespace");
        let cache = SharedCache { cache: s.shared(), waker: s.waker() };
        let shoots_by_seed = s.index(|shoot: &ExtendedShoot| vec![shoot.placed_on().unwrap_or(UNPLACED).to_owned()]);
        let seeds = s.reads();
        // Both handlers read the informer's cache, because a reconcile may have noted a newer state than the event's.
        s.watches::<ExtendedSeed>({
            let (cache, seeds, shoots_by_seed) = (cache.clone(), seeds.clone(), shoots_by_seed.clone());
            move |event, _| {
                for seed in event.objects() {
                    note_seed(&cache, &seeds, &seed.name_any());
                }
                concerned(event, &shoots_by_seed)
            }
        });
        let shoots = s.watches::<ExtendedShoot>({
            let cache = cache.clone();
            move |event, shoots| {
                if let Some(Ok(shoot)) = event.objects().last().and_then(|shoot| shoots.get(&Key::of(&**shoot))) {
                    cache.with(|cache| cache.note_shoot(&shoot));
                }
                Vec::new()
            }
        });
        Self {
            strategy: s.setting(&STRATEGY),
            cache,
            loading: s.shared(),
            seeds,
            shoots,
            seeds_by_host: s.index(|seed: &ExtendedSeed| seed.spec.shoot_ref.iter().map(ToString::to_string).collect()),
            shoots_by_seed,
            editor: s.edits(),
            status: s.status(),
            events: s.events("shoot-placement"),
        }
    }

    /// Places the Shoot if need be, and gives a permit if its Seed is current and healthy.
    pub async fn admit(&self, shoot: &Arc<ExtendedShoot>, cx: &Context) -> Result<Verdict<Permit<'_>>, Error> {
        self.load_cache(cx).await?;
        self.note_lineage(shoot);
        let wait = match (self.obstacle(shoot), shoot.placed_on()) {
            (Some(wait), _) => wait,
            // A Shoot that may have objects on its Seed stays there, whatever its spec says, until a move takes it
            // away.
            (None, Some(seed)) if shoot.spec.seed_name.as_deref() == Some(seed) || cache::turn(shoot).is_some() => {
                match self.healthy_seed(seed) {
                    Ok(seed) => return Ok(Verdict::Go(Permit::new(self, shoot.clone(), seed))),
                    Err(message) => Wait::new(Wait::SEED_NOT_READY, message),
                }
            }
            (None, _) => match self.place(shoot, cx).await? {
                Ok(()) => return Ok(Verdict::Recorded),
                Err(message) => Wait::new(Wait::UNSCHEDULABLE, message),
            },
        };
        // End the turn in the status before leaving the gate, so that no two statuses claim conflicting turns.
        let verdict = self.turn_away(shoot, wait, cx).await?;
        self.cache.with(|cache| cache.gate.leave(&Key::of(&**shoot)));
        Ok(verdict)
    }

    /// Frees the turn and the capacity of a Shoot that is gone.
    pub async fn forget(&self, key: &Key<ExtendedShoot>, cx: &Context) -> Result<(), Error> {
        self.load_cache(cx).await?;
        // Read live: the scheduler cache may be ahead of the informer, and already know a new Shoot of this name.
        let namesake = self.shoots.live::<ExtendedShoot>(cx, key).await?;
        let freed = self.cache.with(|cache| {
            if namesake.as_ref().and_then(cache::held).is_none() {
                cache.gate.forget(key);
            }
            cache.updates.note(key.clone(), None);
            cache.usage.cancel_reservation(key);
            let freed = cache.usage.cancel(key);
            namesake.inspect(|shoot| cache.note_shoot(shoot));
            freed
        });
        if freed.is_some() {
            self.wake_unplaced();
        }
        Ok(())
    }

    /// Keeps room for a Shoot on the Seed that it is to move to, if that passes placement.
    pub fn reserve(&self, shoot: &ExtendedShoot, seed: &ExtendedSeed) -> Result<(), String> {
        self.cache.with(|cache| {
            cache.usage.cancel_reservation(&Key::of(shoot));
            let seed = choose(shoot, [seed], &cache.usage, self.strategy).map_err(|why| why.to_string())?;
            cache.usage.reserve(shoot, Some(seed));
            Ok(())
        })
    }

    pub fn updates<T>(&self, then: impl FnOnce(&mut Updates) -> T) -> T {
        self.cache.with(|cache| then(&mut cache.updates))
    }

    /// Loads the scheduler cache, once in each leadership term. It lists live, because the informers' caches may lack
    /// the previous leader's last writes.
    pub async fn load_cache(&self, cx: &Context) -> Result<(), Error> {
        let _loading = self.loading.0.lock().await;
        if self.cache.with(|cache| cache.term) != Some(cx.term()) {
            let seeds: Vec<ExtendedSeed> = self.seeds.live_list(cx, None, None).await?.into_iter().flatten().collect();
            let shoots: Vec<ExtendedShoot> =
                self.shoots.live_list(cx, None, None).await?.into_iter().flatten().collect();
            self.cache.with(|cache| {
                *cache = SchedulerCache::load(&seeds, &shoots, Instant::now());
                cache.term = Some(cx.term());
            });
        }
        Ok(())
    }

    /// Updates the scheduler cache for a Shoot and the Seeds and Shoots that host it, since watch events may be
    /// dropped.
    fn note_lineage(&self, shoot: &Arc<ExtendedShoot>) {
        let mut seen = HashSet::new();
        let mut next = Some(shoot.clone());
        while let Some(shoot) = next.take_if(|shoot| seen.insert(Key::of(&**shoot))) {
            self.cache.with(|cache| cache.note_shoot(&shoot));
            let seed = shoot.bound_to().and_then(|name| note_seed(&self.cache, &self.seeds, name));
            next = seed.and_then(|seed| self.shoots.get(&key_of(seed.spec.shoot_ref.as_ref()?))?.ok());
        }
    }

    /// What stops a Shoot whatever the state of its Seed.
    fn obstacle(&self, shoot: &ExtendedShoot) -> Option<Wait> {
        if shoot.metadata.deletion_timestamp.is_some()
            && let Some(seed) = self.serves_as(shoot)
        {
            let message = format!("the Shoot serves as the Seed {seed}, which must be deleted first");
            return Some(Wait::new(Wait::SERVES_AS_SEED, message));
        }
        let refusal = self.cache.with(|cache| cache.gate.ancestors(&Key::of(shoot))).err();
        refusal.filter(|refusal| matches!(refusal, Refusal::Cycle(_))).map(Wait::from)
    }

    /// The name of a Seed that this Shoot serves as. The Shoot's finalizers reveal one that is not in the cache yet.
    pub fn serves_as(&self, shoot: &ExtendedShoot) -> Option<String> {
        let cached = self.seeds_by_host.get(&Key::of(shoot).to_string());
        let mut holding = shoot.finalizers().iter().filter_map(|name| name.strip_prefix(Seed::HOST_FINALIZER_PREFIX));
        cached.first().map(|seed| seed.name_any()).or_else(|| holding.next().map(str::to_owned))
    }

    fn healthy_seed(&self, name: &str) -> Result<Arc<ExtendedSeed>, String> {
        let seed = self.seeds.get(&Key::new(None, name)).ok_or_else(|| format!("the Seed {name} does not exist"))?;
        let seed = seed.map_err(|_| format!("the Seed {name} cannot be read"))?;
        match seed.current_health() {
            // Only the reason: the Seed's message may name a Secret or an address that the tenant must not see.
            Some(ready) if !seed.is_ready() => Err(format!("the Seed {name} is not ready: {}", ready.reason)),
            Some(_) => Ok(seed),
            None => Err(format!("the Seed {name} has not been probed since it changed")),
        }
    }

    /// Makes a Shoot wait. If its status still claims a turn, first ends that turn as failed.
    async fn turn_away<T>(&self, shoot: &ExtendedShoot, wait: Wait, cx: &Context) -> Result<Verdict<T>, Error> {
        if cache::held(shoot).is_some() {
            self.status.patch(cx, &shoot.metadata, json!({"turn": {"state": TurnState::Failed}})).await?;
            return Ok(Verdict::Recorded);
        }
        cx.waiting_for(&wait.message);
        Ok(Verdict::Wait(wait))
    }

    fn wake_unplaced(&self) {
        for shoot in self.shoots_by_seed.get(UNPLACED) {
            self.cache.waker.wake(Key::of(&*shoot));
        }
    }
}

/// Tells the gate what the cache has under a Seed's name, and returns it.
fn note_seed(cache: &SharedCache, seeds: &Reader<ExtendedSeed>, name: &str) -> Option<Arc<ExtendedSeed>> {
    let seed = seeds.get(&Key::new(None, name)).and_then(Result::ok);
    cache.with(|cache| cache.note_seed(name, seed.as_deref()));
    seed
}

/// The Shoots to reconcile when a Seed changes: those on it, the unplaced ones, and the one that serves as it. A change
/// of the Seed's usage alone affects none of them.
fn concerned(event: &Event<ExtendedSeed>, shoots_by_seed: &Index<ExtendedShoot>) -> Vec<Key<ExtendedShoot>> {
    let identity = |seed: &ExtendedSeed| seed.status.as_ref()?.cluster_identity.clone();
    let seed = match event {
        Event::Updated { old, new }
            if old.metadata.generation == new.metadata.generation
                && old.labels() == new.labels()
                && identity(old) == identity(new)
                && old.is_lost() == new.is_lost()
                && old.current_health() == new.current_health() =>
        {
            return Vec::new();
        }
        Event::Added(seed) | Event::Deleted(seed) | Event::Updated { new: seed, .. } => seed,
    };
    let shoots = shoots_by_seed.get(&seed.name_any()).into_iter().chain(shoots_by_seed.get(UNPLACED));
    shoots.map(|shoot| Key::of(&*shoot)).chain(seed.spec.shoot_ref.as_ref().map(key_of)).collect()
}
