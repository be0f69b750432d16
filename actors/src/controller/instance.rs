//! What running `setup` yields, with the controller's type erased.

use std::{
    any::{Any, TypeId},
    cell::{Cell, RefCell},
    collections::HashMap,
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use futures::{future::LocalBoxFuture, stream::LocalBoxStream};
use troupe_config::{AnySetting, Config, Options};

use super::{Context, Controller, Error, ProbeChecks, Setup, TermId, installer::Definition, task::Task};
use crate::{
    cluster::DeclaredCaches,
    core::{Id, Key, Next, Rule, ViewId},
    crd::Owner,
    informer::{Cache, Change, Entry},
    telemetry::Telemetry,
    webhook::Webhook,
};

/// The program-wide inputs to every controller's `setup`.
pub(crate) struct Inputs {
    pub(crate) owner: Owner,
    pub(crate) config: Config,
    pub(crate) options: Options,
    pub(crate) caches: DeclaredCaches,
    pub(crate) checks: ProbeChecks,
    pub(crate) telemetry: Telemetry,
}

impl Inputs {
    pub(crate) fn new(owner: Owner, config: Config, options: Options) -> Arc<Self> {
        let telemetry = Telemetry::default();
        let caches = DeclaredCaches::new(telemetry.clone());
        Arc::new(Self { owner, config, options, caches, checks: ProbeChecks::default(), telemetry })
    }
}

/// A controller as an entry in a program's list.
#[derive(Clone, Copy)]
pub(crate) struct ControllerSpec {
    pub(crate) name: &'static str,
    pub(crate) id: TypeId,
    pub(crate) only_when_named: bool,
    pub(crate) has_webhooks: bool,
    pub(crate) settings: &'static [&'static dyn AnySetting],
    pub(super) set_up: fn(Arc<Inputs>, Rc<Kept>) -> Result<Instance, String>,
}

impl ControllerSpec {
    pub(crate) fn of<C: Controller>() -> Self {
        Self {
            name: C::NAME,
            id: TypeId::of::<C>(),
            only_when_named: C::ONLY_WHEN_NAMED,
            has_webhooks: C::WEBHOOKS,
            settings: C::SETTINGS,
            set_up: Setup::<C>::run,
        }
    }

    /// Runs `setup` only to learn what it declares.
    pub(crate) fn declarations(&self, inputs: &Arc<Inputs>) -> Result<Declarations, String> {
        let instance = crate::core::panics::catch(|| (self.set_up)(inputs.clone(), Rc::default()));
        match instance.map_err(|panic| format!("setup panicked: {panic}")).flatten() {
            Ok(instance) => Ok(instance.declared),
            Err(mistake) => Err(format!("controller {}: {mistake}", self.name)),
        }
    }
}

/// One cache as one controller uses it.
pub(crate) struct Source {
    pub(crate) cache: Arc<Cache>,
    pub(crate) optional: Cell<bool>,
    /// Whether its changes lead to keys.
    pub(crate) wakes: Cell<bool>,
}

impl Source {
    pub(super) fn is_ready(&self) -> bool {
        self.cache.state().is_usable(self.optional.get())
    }
}

pub(crate) struct Declarations {
    pub(super) kind: String,
    pub(crate) sources: Vec<Rc<Source>>,
    pub(crate) rules: Vec<Rule>,
    pub(crate) crds: Vec<Definition>,
    pub(crate) webhooks: Vec<Webhook>,
    /// Why the controller cannot be confined by `--namespaces`, if it cannot.
    pub(crate) needs_all_namespaces: Option<&'static str>,
    pub(super) workers: usize,
    pub(super) time_limit: Duration,
    pub(super) debounce: Duration,
    pub(super) resync_period: Option<Duration>,
    pub(super) finalizer: Option<Rc<str>>,
    pub(super) tasks: Vec<Task>,
    pub(super) term_hooks: Vec<Box<dyn Fn(TermId)>>,
    pub(super) resync_hooks: Vec<Box<dyn Fn()>>,
}

/// Turns a change of one view into keys. `None` means that any key may be concerned.
pub(super) type Route = (ViewId, Box<dyn Fn(&Change) -> Option<Vec<Id>>>);

pub(super) type OutsideKeys = Box<dyn FnOnce() -> LocalBoxStream<'static, Id>>;

pub(super) struct Instance {
    pub(super) logic: Rc<dyn Logic>,
    pub(super) objects: Arc<Cache>,
    pub(super) declared: Declarations,
    pub(super) routes: Vec<Route>,
    pub(super) outside_keys: Cell<Vec<OutsideKeys>>,
}

/// What outlives a controller when it is rebuilt: shared state and indexes.
#[derive(Default)]
pub(super) struct Kept {
    values: RefCell<HashMap<(TypeId, usize), Rc<dyn Any>>>,
    /// The last term that began, until the actor has handled its end.
    pub(super) term: Cell<Option<u64>>,
}

impl Kept {
    /// The `ordinal`-th value of this type.
    pub(super) fn get_or<T: 'static>(&self, ordinal: usize, make: impl FnOnce() -> T) -> Rc<T> {
        let slot = (TypeId::of::<T>(), ordinal);
        let kept = self.values.borrow().get(&slot).and_then(|kept| kept.clone().downcast().ok());
        kept.unwrap_or_else(|| {
            let made = Rc::new(make());
            self.values.borrow_mut().insert(slot, made.clone());
            made
        })
    }
}

/// [`Controller`]'s hooks, callable without knowing its type.
pub(super) trait Logic {
    fn reconcile<'a>(&'a self, entry: Entry, cx: &'a Context) -> LocalBoxFuture<'a, Result<Next, Error>>;
    fn cleanup<'a>(&'a self, entry: Entry, cx: &'a Context) -> LocalBoxFuture<'a, Result<Next, Error>>;
    fn paused<'a>(&'a self, entry: Entry, cx: &'a Context) -> LocalBoxFuture<'a, Result<(), Error>>;
    fn gone<'a>(&'a self, id: Id, cx: &'a Context) -> LocalBoxFuture<'a, Result<(), Error>>;
}

impl<C: Controller> Logic for C {
    fn reconcile<'a>(&'a self, entry: Entry, cx: &'a Context) -> LocalBoxFuture<'a, Result<Next, Error>> {
        match entry.typed() {
            Ok(object) => Box::pin(Controller::reconcile(self, object, cx)),
            Err(unreadable) => Box::pin(self.unreadable(unreadable, cx)),
        }
    }

    fn cleanup<'a>(&'a self, entry: Entry, cx: &'a Context) -> LocalBoxFuture<'a, Result<Next, Error>> {
        match entry.typed() {
            Ok(object) => Box::pin(Controller::cleanup(self, object, cx)),
            // Nothing has been cleaned up, so the finalizer must stay.
            Err(unreadable) => Box::pin(async { Err(Error::terminal(unreadable)) }),
        }
    }

    fn paused<'a>(&'a self, entry: Entry, cx: &'a Context) -> LocalBoxFuture<'a, Result<(), Error>> {
        match entry.typed() {
            Ok(object) => Box::pin(Controller::paused(self, object, cx)),
            Err(_) => Box::pin(async { Ok(()) }),
        }
    }

    fn gone<'a>(&'a self, id: Id, cx: &'a Context) -> LocalBoxFuture<'a, Result<(), Error>> {
        Box::pin(async move { Controller::gone(self, &Key::from_id(id), cx).await })
    }
}
