//! Reaching a Seed, for the `seed` and `shoot` controllers alike.
//!
//! A kubeconfig's Secret is read when it is needed, so no other Secret's data is ever in memory, and a changed one
//! takes effect at its next use.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client, ResourceExt};
use troupe_actors::{ClusterContext, Context, Controller, Key, RawClient, Reader, Rule, Setup};

use crate::api::{ExtendedSeed, ExtendedShoot, Reference, Seed, Shoot};

/// How long the credentials of a hosting Shoot are used before they are read again.
const REFRESH: Duration = Duration::from_secs(60);
/// How soon the credentials are read again if the reconcile that was reading them is cancelled to wait for a busy Seed.
const RETRY: Duration = Duration::from_secs(1);

/// Why there is no client for a Seed. The text is safe to show in a status.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("the Secret {0} does not exist")]
    NoSecret(Reference),
    #[error("the Secret {0} has no key {key:?}", key = Seed::KUBECONFIG_KEY)]
    NoKey(Reference),
    #[error("the kubeconfig in the Secret {0} {1}")]
    Refused(Reference, String),
    #[error("cannot read the Secret {0}: {1}")]
    Unreadable(Reference, String),
    #[error("the Shoot {0} {1}")]
    NoHost(Reference, &'static str),
    #[error("the Shoot {0} is hosted on itself, directly or through other Seeds")]
    Cycle(Reference),
}

/// Finds the credentials of a Seed, and connects to it.
pub(crate) struct SeedConnector {
    secrets: RawClient,
    seeds: Reader<ExtendedSeed>,
    shoots: Reader<ExtendedShoot>,
    /// Cached credentials, by the hosting Shoot's UID. They keep a hosted Seed reachable while its parent Seed is not.
    hosts: Rc<RefCell<HashMap<String, HostAccess>>>,
}

struct HostAccess {
    host: Arc<ExtendedShoot>,
    secret: Rc<Secret>,
    due: Instant,
    /// Alive while a reconcile refreshes the Secret, so that only one reconcile waits for a Seed that hangs.
    reading: Weak<()>,
}

impl SeedConnector {
    pub(crate) fn new<C: Controller>(s: &mut Setup<C>) -> Self {
        Self {
            secrets: s.client(&[Rule::cluster_wide("", "secrets", &["get"])]),
            seeds: s.reads(),
            shoots: s.reads(),
            hosts: s.shared(),
        }
    }

    /// Returns a context for requests to the Seed, which may be the cluster that Troupe runs on.
    pub(crate) async fn connect<'a>(&self, seed: &ExtendedSeed, cx: &'a Context) -> Result<ClusterContext<'a>, Error> {
        let secret = match (&seed.spec.secret_ref, &seed.spec.shoot_ref) {
            (Some(secret), _) => Rc::new(read(self.secrets.get(cx), secret).await?),
            (None, Some(host)) => self.access_to(host, cx).await?,
            (None, None) => return Ok(cx.home()),
        };
        let reference = || Reference { namespace: secret.namespace().unwrap_or_default(), name: secret.name_any() };
        let kubeconfig = secret.data.as_ref().and_then(|data| data.get(Seed::KUBECONFIG_KEY));
        let kubeconfig = kubeconfig.ok_or_else(|| Error::NoKey(reference()))?;
        let cluster = cx.cluster_from_kubeconfig(&cluster_name(&seed.name_any()), &kubeconfig.0).await;
        cluster.map_err(|error| Error::Refused(reference(), error.problem()))
    }

    /// The hosting Shoot's credentials, from the Secret beside its control plane. The copy in the Shoot's own namespace
    /// is not used, because the tenant can edit it.
    async fn access_to(&self, reference: &Reference, cx: &Context) -> Result<Rc<Secret>, Error> {
        let host = self.shoot(reference).ok_or_else(|| Error::NoHost(reference.clone(), "does not exist"))?;
        let uid = host.uid().unwrap_or_default();
        let (mut earlier, reading) = (None, Rc::new(()));
        if let Some(known) = self.hosts.borrow_mut().get_mut(&uid) {
            let is_fresh = known.host.status == host.status && Instant::now() < known.due;
            if is_fresh || known.reading.strong_count() > 0 {
                return Ok(known.secret.clone());
            }
            (known.host, known.due, known.reading) = (host.clone(), Instant::now() + RETRY, Rc::downgrade(&reading));
            earlier = Some(known.secret.clone());
        }
        let secret = self.read_access(reference, &host, cx).await.map(Rc::new).or_else(|error| earlier.ok_or(error))?;
        let mut hosts = self.hosts.borrow_mut();
        hosts.retain(|_, known| known.due.elapsed() < 10 * REFRESH);
        hosts.insert(
            uid,
            HostAccess { host, secret: secret.clone(), due: Instant::now() + REFRESH, reading: Weak::new() },
        );
        Ok(secret)
    }

    async fn read_access(&self, reference: &Reference, host: &ExtendedShoot, cx: &Context) -> Result<Secret, Error> {
        if self.is_in_cycle(host) {
            return Err(Error::Cycle(reference.clone()));
        }
        let not_running = || Error::NoHost(reference.clone(), "has no control plane yet");
        let namespace = host.status.as_ref().and_then(|status| status.technical_id.clone());
        let (namespace, beneath) = namespace.zip(self.seed_of(host)).ok_or_else(not_running)?;
        let client = self.secrets.get(&*Box::pin(self.connect(&beneath, cx)).await?);
        let name = Shoot::ACCESS_SECRET.to_owned();
        match read(client, &Reference { namespace, name }).await {
            Ok(secret) if secret.labels().get(Shoot::UID) == host.metadata.uid.as_ref() => Ok(secret),
            Ok(_) | Err(Error::NoSecret(_)) => Err(not_running()),
            Err(error) => Err(error),
        }
    }

    fn is_in_cycle(&self, host: &ExtendedShoot) -> bool {
        let parent = |shoot: &ExtendedShoot| self.shoot(self.seed_of(shoot)?.spec.shoot_ref.as_ref()?);
        let mut seen = std::collections::HashSet::new();
        std::iter::successors(parent(host), |shoot| parent(shoot)).any(|shoot| !seen.insert(Key::of(&*shoot)))
    }

    fn shoot(&self, reference: &Reference) -> Option<Arc<ExtendedShoot>> {
        self.shoots.get(&key_of(reference))?.ok()
    }

    fn seed_of(&self, shoot: &ExtendedShoot) -> Option<Arc<ExtendedSeed>> {
        self.seeds.get(&Key::new(None, shoot.bound_to()?))?.ok()
    }
}

/// The name of a Seed's cluster in status, metrics and traces.
pub(crate) fn cluster_name(seed: &str) -> String {
    format!("seed/{seed}")
}

/// The Shoot that a Seed's `shootRef` names.
pub(crate) fn key_of(host: &Reference) -> Key<ExtendedShoot> {
    Key::new(Some(&host.namespace), &host.name)
}

/// Describes a failed request to a Seed. The response body is left out, because it could echo our credentials.
pub(crate) fn describe(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => {
            let code = http::StatusCode::from_u16(status.code).unwrap_or(http::StatusCode::BAD_GATEWAY);
            format!("the server answered {code}")
        }
        kube::Error::SerdeError(_) | kube::Error::FromUtf8(_) => "the answer is not an API server's".to_owned(),
        _ => root_cause(error),
    }
}

pub(crate) fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

async fn read(client: Client, reference: &Reference) -> Result<Secret, Error> {
    let found = Api::namespaced(client, &reference.namespace).get_opt(&reference.name).await;
    let found = found.map_err(|error| Error::Unreadable(reference.clone(), describe(&error)))?;
    found.ok_or_else(|| Error::NoSecret(reference.clone()))
}
