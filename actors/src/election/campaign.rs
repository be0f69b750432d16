//! Reading, taking, renewing and releasing the Lease.

use std::{sync::Arc, time::Duration};

use futures::future::OptionFuture;
use k8s_openapi::{api::coordination::v1::Lease, jiff::Timestamp};
use kube::Resource;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::{LeaseLock, candidate::Candidate, record::Record};
use crate::{
    client::{RequestError, RestClient, Term, Transport, events},
    core::Kind,
    informer::Cache,
    telemetry::RuntimeEvent,
};

/// Short, so that work resumes soon after the API server does.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(400);
const PAUSE_AFTER_CONFLICT: Duration = Duration::from_millis(20);
/// How long writes that are on the wire may delay the release.
const DRAIN: Duration = Duration::from_secs(1);
/// How long writing the "stopped leading" Event may delay the release.
const FAREWELL: Duration = Duration::from_millis(100);
/// How long that Event may delay the exit afterwards.
const LATE_FAREWELL: Duration = Duration::from_secs(3);
const RELEASE_ATTEMPTS: usize = 3;

pub(super) struct Campaign {
    lock: Arc<LeaseLock>,
    candidate: Candidate,
    transport: Transport,
    kind: Kind,
    /// The watch on the Lease. It can stall, so it only triggers reads and never decides who leads.
    watched: Arc<Cache>,
    term: Option<Term>,
    renew_at: Instant,
}

impl Campaign {
    pub(super) fn new(lock: Arc<LeaseLock>, watched: Arc<Cache>) -> Self {
        Self {
            candidate: Candidate::new(lock.identity.clone(), lock.lease.clone(), lock.election.lease_duration),
            transport: Transport::new(lock.endpoint.clone(), Term::endless()),
            kind: Kind::of::<Lease>(),
            watched,
            term: None,
            renew_at: Instant::now(),
            lock,
        }
    }

    /// Tries to acquire the Lease and keeps renewing it, until this future is dropped.
    pub(super) async fn run(&mut self) {
        loop {
            let term = self.term.clone();
            if term.is_none() {
                let LeaseLock { identity, lease, telemetry, .. } = &*self.lock;
                telemetry.record(RuntimeEvent::StandingBy { identity, lease });
            }
            // The term must end at its deadline even if a request hangs.
            tokio::select! {
                biased;
                Some(()) = OptionFuture::from(term.as_ref().map(Term::expired)) => {
                    self.step_down("the Lease was not renewed in time");
                }
                () = self.until_the_term_changes() => {}
            }
        }
    }

    async fn until_the_term_changes(&mut self) {
        let (term, mut in_doubt) = (self.term.clone(), false);
        loop {
            let watched = self.watched_version();
            // A leader renews from the record that it wrote last, and saves the read.
            let next = self.round(in_doubt || term.is_none()).await;
            if next.is_ok() {
                self.lock.telemetry.record(RuntimeEvent::LeaseReached);
            }
            if self.term != term {
                return;
            }
            in_doubt = match next {
                Ok(next) => self.wait(next, watched).await,
                Err(error) if error.is_conflict() || error.is_already_exists() => {
                    sleep(PAUSE_AFTER_CONFLICT).await;
                    true
                }
                Err(error) => {
                    self.report(&error);
                    sleep(PAUSE_AFTER_FAILURE.min(self.lock.election.retry_period)).await;
                    true
                }
            };
        }
    }

    /// Acquires or renews the Lease if that is allowed and due, and returns when to check again.
    async fn round(&mut self, read_first: bool) -> Result<Instant, RequestError> {
        let period = self.lock.election.retry_period;
        if read_first {
            if self.term.is_some() {
                self.lock.telemetry.record(RuntimeEvent::RenewalInDoubt);
            }
            self.read().await?;
        }
        let now = Instant::now();
        if self.term.is_some() && !self.candidate.holds() {
            self.step_down(if self.candidate.lease().is_some() {
                "the Lease was taken"
            } else {
                "the Lease was deleted"
            });
            return Ok(now);
        }
        if let Some(expiry) = self.candidate.must_wait_until(now) {
            return Ok(expiry.min(now + period.mul_f64(1.2 + fastrand::f64())));
        }
        if self.term.is_none() || now >= self.renew_at {
            let bid = self.candidate.bid(Timestamp::now());
            self.write(&bid).await?;
            // Count from before the request was sent, since no other replica can have seen the record earlier.
            self.lead_until(now + self.lock.election.renew_deadline);
            self.renew_at = now + period;
        }
        Ok(self.renew_at)
    }

    /// Sleeps until `next`, or returns true as soon as the watch shows a record that we have not read.
    async fn wait(&self, next: Instant, watched_before: Option<String>) -> bool {
        let known = self.candidate.lease().and_then(|lease| lease.metadata.resource_version.clone());
        let news = self.watched.until(|_| {
            let watched = self.watched_version();
            watched != watched_before && watched != known
        });
        tokio::select! {
            () = news => true,
            () = sleep_until(next) => false,
        }
    }

    fn watched_version(&self) -> Option<String> {
        self.watched.store().get(&self.lock.lease)?.meta().resource_version.clone()
    }

    fn lead_until(&mut self, deadline: Instant) {
        match &self.term {
            _ if !self.candidate.holds() => {}
            // If the term has just expired, `run` is about to notice.
            Some(term) => _ = term.extend(deadline),
            None if Instant::now() < deadline => {
                let term = self.term.insert(Term::until(deadline)).clone();
                self.lock.telemetry.record(RuntimeEvent::Leading { identity: &self.lock.identity });
                self.lock.announcer.send_replace(Some(term.clone()));
                self.watched.hurry();
                actix::spawn(self.event("became leader", Transport::new(self.lock.endpoint.clone(), term)));
            }
            None => {}
        }
    }

    /// Ends the term, which fences all writes, and tells the controllers to cancel their work.
    fn step_down(&mut self, reason: &str) -> Option<Term> {
        let term = self.term.take()?;
        term.shut();
        self.lock.announcer.send_replace(None);
        self.lock.telemetry.record(RuntimeEvent::StoppedLeading { reason });
        Some(term)
    }

    /// Ends the term and frees the Lease, so that a standby need not wait for it to expire.
    pub(super) async fn resign(&mut self) {
        let was_leading = self.is_leading();
        let term = self.step_down("shutting down");
        // A replica that may have lost the Lease writes nothing, not even this Event.
        let farewell = was_leading.then(|| actix::spawn(self.event("stopped leading", self.transport.clone())));
        let mut farewell = OptionFuture::from(farewell);
        let drained = OptionFuture::from(term.as_ref().map(Term::drained));
        let (_, said) = tokio::join!(timeout(DRAIN, drained), timeout(FAREWELL, &mut farewell));
        self.insist_on_release().await;
        if said.is_err() {
            _ = timeout(LATE_FAREWELL, farewell).await;
        }
    }

    async fn insist_on_release(&mut self) {
        for _ in 0..RELEASE_ATTEMPTS {
            match self.release().await {
                Ok(()) => return,
                // A renewal that was in flight has landed.
                Err(error) if error.is_conflict() => {}
                Err(error) => self.report(&error),
            }
        }
    }

    async fn release(&mut self) -> Result<(), RequestError> {
        if self.candidate.has_claim() {
            self.read().await?;
        }
        if let Some(release) = self.candidate.release(Timestamp::now()) {
            self.write(&release).await?;
            self.lock.telemetry.record(RuntimeEvent::LeaseReleased);
        }
        Ok(())
    }

    async fn read(&mut self) -> Result<(), RequestError> {
        let record = self.bounded("get", self.api().get(&self.lock.lease)).await?;
        let before = self.candidate.holder().map(str::to_owned);
        self.observe(record)?;
        let holder = self.candidate.holder();
        if holder != before.as_deref() && holder != Some(&self.lock.identity) {
            self.lock.telemetry.record(RuntimeEvent::NewHolder { holder });
        }
        Ok(())
    }

    /// An update carries the UID and version that were read, so it fails if anybody else wrote in between.
    async fn write(&mut self, lease: &Lease) -> Result<(), RequestError> {
        let (api, id) = (self.api(), &self.lock.lease);
        let reply = match lease.metadata.resource_version {
            Some(_) => self.bounded("update", api.replace(id, None, lease)).await?,
            None => self.bounded("create", api.create(id, lease)).await?,
        };
        let stored = api.decode("update", id, &reply)?;
        self.observe(Some(stored))
    }

    fn observe(&mut self, record: Option<Record>) -> Result<(), RequestError> {
        let lease = record.map(Record::into_lease).transpose();
        let lease = lease.map_err(|error| self.api().failure("get", self.lock.lease.as_str(), error))?;
        self.candidate.observe(lease, self.is_leading(), Instant::now());
        Ok(())
    }

    /// Gives up on a request early enough to try again before the renew deadline.
    async fn bounded<T>(
        &self,
        verb: &'static str,
        request: impl Future<Output = Result<T, RequestError>>,
    ) -> Result<T, RequestError> {
        let limit = (self.lock.election.renew_deadline / 2).max(Duration::from_secs(1));
        timeout(limit, request).await.unwrap_or_else(|_| {
            self.transport.reconnect();
            Err(self.api().failure(verb, self.lock.lease.as_str(), format!("no answer within {limit:?}")))
        })
    }

    fn event(&self, what: &str, transport: Transport) -> impl Future<Output = ()> + use<> {
        let about = self.candidate.lease().map(|lease| lease.object_ref(&())).unwrap_or_default();
        let message = format!("{} {what}", self.lock.identity);
        let event = events::new(&self.lock.program, &about, "Normal", "LeaderElection", &message);
        async move { events::record(&transport, &event).await }
    }

    fn report(&self, error: &RequestError) {
        self.lock.telemetry.record(RuntimeEvent::LeaseFailed { cause: error.message(), error: &error.to_string() });
    }

    fn is_leading(&self) -> bool {
        self.term.as_ref().is_some_and(Term::is_open)
    }

    fn api(&self) -> RestClient<'_> {
        RestClient::new(&self.transport, &self.kind)
    }
}

impl Drop for Campaign {
    fn drop(&mut self) {
        self.step_down("the elector stopped");
    }
}
