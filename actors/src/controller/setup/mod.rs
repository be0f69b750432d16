//! Where a controller declares what it reads and writes.

mod kinds;
mod predicate;
mod reads;
mod webhooks;
mod writes;

use std::{marker::PhantomData, rc::Rc, sync::Arc, time::Duration};

use prometheus::core::Collector;
use troupe_config::{Setting, Value};

use self::predicate::{Predicate, guard};
use super::{
    Context, Controller, Error, Probe, ProbeCheck, TermId,
    installer::Definition,
    instance::{Declarations, Inputs, Instance, Kept, OutsideKeys, Route},
    task::Task,
};
use crate::{
    core::{DynamicKind, Kind, Next, Rule, Selector, is_dns_label},
    crd::Crd,
};

const DEFAULT_WORKERS: usize = 4;
const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(120);
const LONGEST_DEBOUNCE: Duration = Duration::from_secs(60 * 60);
const SHORTEST_RESYNC: Duration = Duration::from_secs(1);

/// Where a controller declares its watches, writes and CRDs. Its RBAC rules are derived from these. See
/// [`Controller::setup`].
pub struct Setup<C> {
    inputs: Arc<Inputs>,
    kept: Rc<Kept>,
    declared: Declarations,
    /// The kind of the controller's own objects, if their view is dynamic.
    object_kind: Option<DynamicKind>,
    /// The kind that a dynamic view stands for just now.
    dynamic_kind: Option<DynamicKind>,
    selectors: Vec<(Kind, Selector)>,
    /// Resources, each with a namespace that it is confined to.
    namespaces: Vec<(String, String)>,
    predicates: Vec<Predicate>,
    routes: Vec<Route>,
    outside_keys: Vec<OutsideKeys>,
    indexes: usize,
    webhooks: webhooks::Pending,
    mistake: Option<String>,
    controller: PhantomData<C>,
}

/// How the controller runs.
impl<C: Controller> Setup<C> {
    /// How many keys are reconciled at once, unless `--concurrency` says otherwise. The default is 4.
    pub fn workers(&mut self, workers: usize) {
        if workers == 0 {
            self.mistake("`workers` must be at least one");
        }
        self.declared.workers = workers;
    }

    /// How long a reconcile may take before it is cancelled and retried. The default is two minutes.
    pub fn time_limit(&mut self, limit: Duration) {
        if limit.is_zero() {
            self.mistake("`time_limit` must be above zero");
        }
        self.declared.time_limit = limit;
    }

    /// Delays a key's reconcile by `wait` after a change, so that one reconcile covers a burst of changes. The default
    /// is no delay, and the maximum is an hour.
    ///
    /// The delay counts from the first change, so a key that never stops changing is still reconciled. It does not
    /// apply to the key's own writes or to a waker, and does not extend a backoff or [`Next::After`].
    pub fn debounce(&mut self, wait: Duration) {
        if wait > LONGEST_DEBOUNCE {
            self.mistake("`debounce` must be at most an hour");
        }
        self.declared.debounce = wait;
    }

    /// Reconciles every object once per `period`, even if nothing has changed. Use it for drift that no watch shows, as
    /// in an external system. The period must be at least a second.
    ///
    /// The objects come from the cache, and queue behind fresh changes.
    pub fn resync_every(&mut self, period: Duration) {
        if period < SHORTEST_RESYNC {
            self.mistake("its resync period is shorter than a second");
        }
        self.declared.resync_period = Some(period);
    }

    /// Adds the check `controller/name` to `/readyz`. The check fails until you call [`ProbeCheck::pass`].
    ///
    /// Keep it up to date from a [`service`](Self::service), since a standby runs no reconcile or task.
    pub fn readiness_check(&mut self, name: &str) -> ProbeCheck {
        self.probe_check(Probe::Readiness, name)
    }

    /// Adds the check `controller/name` to `/healthz`. The check passes until you call [`ProbeCheck::fail`], which
    /// makes the kubelet restart the whole program.
    pub fn liveness_check(&mut self, name: &str) -> ProbeCheck {
        self.probe_check(Probe::Liveness, name)
    }

    /// Makes the program refuse `--namespaces` while this controller is enabled. `why` goes into the error message.
    pub fn needs_all_namespaces(&mut self, why: &'static str) {
        self.declared.needs_all_namespaces = Some(why);
    }

    /// The value of one of [`Controller::SETTINGS`].
    ///
    /// # Panics
    /// If the setting is not listed there, which stops the program at start-up.
    pub fn setting<T: Value>(&self, setting: &Setting<T>) -> T {
        self.inputs.config.get(setting)
    }

    /// Whether `--controllers` has this controller's name, and not just `*`.
    pub fn is_named(&self) -> bool {
        self.inputs.options.controllers.is_named(C::NAME)
    }

    /// The name of the program that the controller runs in.
    pub fn program(&self) -> &str {
        &self.inputs.owner.program
    }

    /// Returns state that all keys share, one value per type. It survives panics and restarts, so do not leave it half
    /// updated while calling anything that may panic.
    pub fn shared<T: Default + 'static>(&mut self) -> Rc<T> {
        self.kept.get_or(0, T::default)
    }

    /// Adds a metric to the program's `/metrics`: `s.metric(IntCounter::new("widgets_built_total", "Widgets built."))`.
    /// Its value outlives panics and restarts, and controllers that declare the same metric share it.
    ///
    /// Pass a counter, a gauge, a histogram or a vector of those, and use the returned value. Only the first instance
    /// to be declared is served, so a custom collector would keep reading the state of a discarded `setup`.
    ///
    /// # Panics
    /// If it is invalid or another metric has its name, which stops the program at start-up.
    pub fn metric<M: Collector + Clone + 'static>(&mut self, metric: prometheus::Result<M>) -> M {
        let adopted = metric.and_then(|metric| self.inputs.telemetry.adopt(metric));
        adopted.unwrap_or_else(|error| panic!("{error}"))
    }

    /// Makes the leader install a CRD, as in `s.installs(Crd::of::<Widget>)`.
    ///
    /// If the program caches that kind, a CRD that is deleted is installed again.
    pub fn installs(&mut self, crd: impl Fn() -> Crd + 'static) {
        self.declared.crds.push(Definition::new(Rc::new(crd), false));
    }

    /// Like [`installs`](Self::installs), for a CRD that the controller can do without. If RBAC forbids the
    /// installation, as the roles of an earlier release may, the leader logs that once and does not try again in this
    /// term.
    pub fn installs_if_allowed(&mut self, crd: impl Fn() -> Crd + 'static) {
        self.declared.crds.push(Definition::new(Rc::new(crd), true));
    }

    /// Adds this finalizer to each object before its first reconcile. [`Controller::cleanup`] is then called when the
    /// object is deleted.
    ///
    /// An object that stops matching the controller's [selector](Self::select) keeps the finalizer, so its deletion
    /// cannot finish until it matches again.
    pub fn finalizer(&mut self, name: &str) {
        if !name.contains('/') {
            self.mistake(format!("the finalizer {name:?} needs a domain, as in \"example.com/cleanup\""));
        }
        let kind = self.own_kind();
        self.allow_on(&kind, Rule::on(&kind, &["patch"]));
        self.declared.finalizer = Some(name.into());
    }

    /// Runs `work` on the controller's thread when this replica begins to lead and the caches are synced.
    ///
    /// A task has no time limit, uses no worker, and is cancelled when the term ends. If it returns [`Next::After`], it
    /// runs again after the delay. If it returns [`Next::Done`], it runs again in the next term. After a panic or any
    /// error, even a terminal one, it is restarted with backoff and listed among the failing keys meanwhile.
    pub fn task(&mut self, name: &'static str, work: impl AsyncFn(&Context) -> Result<Next, Error> + 'static) {
        self.add_task(Task::new(name, false, async move |cx| match cx {
            Some(cx) => work(cx).await,
            None => Ok(Next::Done),
        }));
    }

    /// Runs `work` on the controller's thread on every replica, once the caches are synced: a server, say.
    ///
    /// A service is restarted like a [task](Self::task), except that after [`Next::Done`] it runs again only if the
    /// controller's actor crashes. It may read caches. It gets no [`Context`], since a standby must not write.
    pub fn service(&mut self, name: &'static str, work: impl AsyncFn() -> Result<Next, Error> + 'static) {
        self.add_task(Task::new(name, true, async move |_| work().await));
    }

    /// Calls `hook` once for each term as leader that ends, by a lost Lease or by a clean stop.
    ///
    /// By then the term's reconciles and tasks will not run again, and no later term has begun.
    pub fn on_term_end(&mut self, hook: impl Fn(TermId) + 'static) {
        self.declared.term_hooks.push(Box::new(hook));
    }
}

impl<C: Controller> Setup<C> {
    pub(super) fn run(inputs: Arc<Inputs>, kept: Rc<Kept>) -> Result<Instance, String> {
        let mut setup = Self {
            inputs,
            kept,
            declared: Declarations {
                kind: String::new(),
                needs_all_namespaces: None,
                sources: Vec::new(),
                rules: Vec::new(),
                crds: Vec::new(),
                webhooks: Vec::new(),
                workers: DEFAULT_WORKERS,
                time_limit: DEFAULT_TIME_LIMIT,
                debounce: Duration::ZERO,
                resync_period: None,
                finalizer: None,
                tasks: Vec::new(),
                term_hooks: Vec::new(),
                resync_hooks: Vec::new(),
            },
            object_kind: None,
            dynamic_kind: None,
            predicates: Vec::new(),
            selectors: Vec::new(),
            namespaces: Vec::new(),
            routes: Vec::new(),
            outside_keys: Vec::new(),
            indexes: 0,
            webhooks: webhooks::Pending::default(),
            mistake: None,
            controller: PhantomData,
        };
        let controller = C::setup(&mut setup);
        setup.route::<C::Object>(|change| Some(vec![change.id.clone()]));
        let objects = setup.source::<C::Object>().cache.clone();
        setup.check_narrowing();
        setup.finish_webhooks();
        let Self { inputs, mut declared, routes, predicates, outside_keys, mistake, .. } = setup;
        let routes = guard(routes, &predicates);
        declared.kind.clone_from(&objects.kind().name);
        if let Some(&workers) = inputs.options.concurrency.get(C::NAME) {
            declared.workers = workers;
        }
        mistake.map_or(
            Ok(Instance { logic: Rc::new(controller), objects, declared, routes, outside_keys: outside_keys.into() }),
            Err,
        )
    }

    fn add_task(&mut self, task: Task) {
        if self.declared.tasks.iter().any(|other| other.name == task.name) {
            self.mistake(format!("two tasks have the name {:?}", task.name));
        }
        self.declared.tasks.push(task);
    }

    fn allow(&mut self, rule: Rule) {
        self.declared.rules.push(rule);
    }

    /// Allows `rule` wherever the controller uses `kind`.
    fn allow_on(&mut self, kind: &Kind, rule: Rule) {
        match self.namespaces_of(kind).as_slice() {
            [] => self.allow(rule),
            namespaces => namespaces.iter().for_each(|namespace| self.allow(rule.clone().only_in(namespace))),
        }
    }

    /// The namespaces that [`in_namespace`](Self::in_namespace) has set for a kind.
    fn namespaces_of(&self, kind: &Kind) -> Vec<String> {
        let named = self.namespaces.iter().filter(|(resource, _)| *resource == kind.resource);
        named.map(|(_, namespace)| namespace.clone()).collect()
    }

    fn probe_check(&mut self, probe: Probe, name: &str) -> ProbeCheck {
        if !is_dns_label(name) {
            self.mistake(format!("the check {name:?} needs a name of up to 63 lower-case letters, digits and dashes"));
        }
        self.inputs.checks.declare(probe, format!("{}/{name}", C::NAME))
    }

    fn mistake(&mut self, mistake: impl Into<String>) {
        self.mistake.get_or_insert(mistake.into());
    }
}
