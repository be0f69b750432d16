//! The actor that keeps a serving certificate, from the program's own authority or from files.
//!
//! Every replica runs it, not only the leader, because webhooks must be served before any replica can lead. Each write
//! is conditional, so replicas that race end up agreeing.

mod authority;
mod injection;
mod secret;

use std::{path::Path, sync::Arc, time::Duration};

use actix::{Actor, ActorContext, AsyncContext, Context, Handler, WrapFuture};
use futures::future::{join_all, select_all};
use k8s_openapi::{api::core::v1::Secret, jiff::Timestamp};
use parking_lot::Mutex;
use rustls::{
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use self::{
    authority::Authority,
    injection::{Injection, Target},
};
use super::{WebhookOptions, Webhooks};
use crate::{
    client::{Endpoint, Term, Transport, tls},
    core::{Backoff, EveryWrite, Kind, Metadata, Rule, Selector},
    informer::{Cache, CacheSpec},
    supervisor::Stop,
    telemetry::{RuntimeEvent, Telemetry, WebhookStats},
};

/// How often the files are reread. The kubelet replaces a mounted Secret's files without notice.
const FILES_PERIOD: Duration = Duration::from_secs(2);
const FIRST_RETRY: Duration = Duration::from_millis(100);
/// Certificates go by the wall clock, which can jump.
const LONGEST_SLEEP: Duration = Duration::from_secs(3600);

/// The certificate that new connections are shown.
#[derive(Debug, Default)]
pub(crate) struct Serving {
    key: Mutex<Option<Arc<CertifiedKey>>>,
    ready: watch::Sender<bool>,
}

impl Serving {
    pub(crate) fn is_ready(&self) -> bool {
        *self.ready.borrow()
    }

    pub(crate) async fn ready(&self) {
        _ = self.ready.subscribe().wait_for(|ready| *ready).await;
    }
}

impl ResolvesServerCert for Serving {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.key.lock().clone()
    }
}

impl Webhooks {
    /// The RBAC rules for managing the program's own CA: first for its namespace, then cluster-wide. `None` if
    /// certificates come from files.
    pub(crate) fn rules(&self) -> Option<[Vec<Rule>; 2]> {
        let secret = Rule::to_keep(&Kind::of::<Secret>(), &self.options.secret());
        let targets = Target::all(self).iter().map(Target::rule).collect();
        self.options.cert_dir.is_none().then(|| [secret.into(), targets])
    }
}

#[derive(Clone)]
pub(super) struct Keeper(Arc<Shared>);

struct Shared {
    options: WebhookOptions,
    targets: Vec<Target>,
    /// Caches that are used only to notice that the Secret or a target has changed.
    watched: Vec<Arc<Cache>>,
    endpoint: Arc<Endpoint>,
    serving: Arc<Serving>,
    stats: Arc<WebhookStats>,
    telemetry: Telemetry,
}

impl Keeper {
    pub(super) fn new(
        webhooks: &Webhooks,
        endpoint: Arc<Endpoint>,
        stats: Arc<WebhookStats>,
        telemetry: &Telemetry,
    ) -> Self {
        let (options, targets) = (webhooks.options.clone(), Target::all(webhooks));
        let secret = spec::<Secret>(&options.secret(), std::slice::from_ref(&options.namespace));
        let specs = targets.iter().map(|target| target.watch.clone()).chain([secret]);
        let watched =
            specs.filter(|_| options.cert_dir.is_none()).map(|spec| Cache::new(spec, None, telemetry.clone()));
        let (watched, serving, telemetry) = (watched.collect(), Arc::default(), telemetry.clone());
        Self(Arc::new(Shared { options, targets, watched, endpoint, serving, stats, telemetry }))
    }

    pub(super) fn watched(&self) -> &[Arc<Cache>] {
        &self.0.watched
    }

    pub(super) fn serving(&self) -> Arc<Serving> {
        self.0.serving.clone()
    }
}

impl Actor for Keeper {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        let shared = self.0.clone();
        let keep = async move {
            match &shared.options.cert_dir {
                Some(folder) => shared.follow_files(folder).await,
                None => shared.keep_authority().await,
            }
        };
        ctx.spawn(keep.into_actor(self));
    }
}

impl Handler<Stop> for Keeper {
    type Result = ();

    fn handle(&mut self, Stop: Stop, ctx: &mut Context<Self>) {
        ctx.stop();
    }
}

impl Shared {
    /// Reloads the certificate files periodically. While they are unusable, as when only one of the two has been
    /// replaced, the last good certificate is served.
    async fn follow_files(&self, folder: &Path) {
        loop {
            let loaded = tls::server_certificate(folder).and_then(|key| {
                let validity = key.cert.first().and_then(|own| authority::validity(own));
                let [_, expires] =
                    validity.ok_or_else(|| format!("tls.crt in {folder:?} has no readable validity period"))?;
                self.serve(key, expires);
                Ok(())
            });
            self.report(loaded.err());
            sleep(FILES_PERIOD).await;
        }
    }

    async fn keep_authority(&self) {
        let client = Transport::new(self.endpoint.clone(), Term::endless()).into_client();
        let (mut backoff, mut signer) = (Backoff::new(FIRST_RETRY, Duration::from_secs(10)), None);
        loop {
            let seen: Vec<_> = self.watched.iter().map(|cache| version(cache)).collect();
            let pause = match self.pass(&client, &mut signer).await {
                Ok(pause) => {
                    backoff.reset();
                    pause.min(LONGEST_SLEEP)
                }
                Err(error) => {
                    self.report(Some(error));
                    backoff.next()
                }
            };
            let changes = self.watched.iter().zip(seen);
            let changes = changes.map(|(cache, seen)| Box::pin(cache.until(move |cache| version(cache) != seen)));
            _ = timeout(pause, select_all(changes)).await;
        }
    }

    /// Returns how long it is until the next pass is due, if nothing changes.
    async fn pass(&self, client: &kube::Client, signer: &mut Option<Authority>) -> Result<Duration, String> {
        // Read the targets before the Secret, and write them conditionally, so that none can go back to an older
        // bundle.
        let found = join_all(self.targets.iter().map(|target| target.read(client))).await;
        let now = Timestamp::now().as_second();
        let authorities = secret::ensure(client, &self.options, now).await?;

        let (bundle, mut failure, mut unused, mut is_overtaken) = (authorities.bundle(), None, None, false);
        for (target, found) in self.targets.iter().zip(found) {
            match async { target.inject(client, found?, &self.options, &bundle).await }.await {
                Ok(Injection::Done) => {}
                Ok(Injection::Overtaken) => is_overtaken = true,
                Ok(Injection::Unused(why)) => unused = unused.or(Some(why)),
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        let chosen = authorities.signer(now, failure.is_none() && !is_overtaken);
        if signer.as_ref() != Some(chosen) {
            self.serve(chosen.issue(&self.options.host, now)?, chosen.expires);
            *signer = Some(chosen.clone());
        }
        failure.map_or(Ok(()), Err)?;
        if is_overtaken {
            return Ok(FIRST_RETRY);
        }
        self.report(unused);
        let due = authorities.next_step(now).saturating_mul(1000) - Timestamp::now().as_millisecond();
        Ok(Duration::from_millis(due.try_into().unwrap_or_default()))
    }

    fn serve(&self, key: CertifiedKey, expires: i64) {
        let key = Arc::new(key);
        if self.serving.key.lock().replace(key.clone()).is_none_or(|old| old.cert != key.cert) {
            self.stats.serves_until(expires);
            self.serving.ready.send_replace(true);
            self.telemetry.record(RuntimeEvent::CertificateLoaded { expires });
        }
    }

    fn report(&self, trouble: Option<String>) {
        trouble.iter().for_each(|error| self.telemetry.record(RuntimeEvent::CertificateFailed { error }));
        self.stats.set_trouble(trouble);
    }
}

/// A watch on one object of kind `K`.
fn spec<K>(name: &str, namespaces: &[String]) -> CacheSpec
where
    K: kube::Resource<DynamicType = (), Scope: 'static> + 'static,
{
    let by_name = Selector::fields(format!("metadata.name={name}"));
    CacheSpec::new::<EveryWrite<Metadata<K>>>(Kind::of::<EveryWrite<Metadata<K>>>(), by_name, namespaces)
}

fn version(cache: &Cache) -> Option<String> {
    cache.store().unordered().next().and_then(|(_, entry)| entry.meta().resource_version.clone())
}
