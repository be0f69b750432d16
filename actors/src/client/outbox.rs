//! The queue of Events for one cluster. They are written in the background, in order, and rate-limited.

use std::{
    cell::{OnceCell, RefCell},
    collections::HashMap,
    time::Duration,
};

use k8s_openapi::api::core::v1::Event;
use tokio::{
    sync::{mpsc, watch},
    time::Instant,
};

use super::{Transport, events};
use crate::{core::digest, telemetry::RuntimeEvent};

// All four are client-go's.
const MOST_QUEUED: usize = 1000;
const BURST: u32 = 25;
const REFILL: Duration = Duration::from_secs(300);
const MOST_SUBJECTS: usize = 4096;

pub(crate) struct Outbox {
    transport: Transport,
    filter: RefCell<SpamFilter>,
    /// Its reader is started by the first Event, and ends when this is dropped and the queue is empty.
    queue: OnceCell<mpsc::UnboundedSender<Box<Event>>>,
    unwritten: watch::Sender<usize>,
}

impl Outbox {
    pub(crate) fn new(transport: Transport) -> Self {
        Self { transport, filter: RefCell::default(), queue: Default::default(), unwritten: Default::default() }
    }

    pub(crate) fn post(&self, event: Event) {
        if *self.unwritten.borrow() >= MOST_QUEUED {
            let error = "the queue is full: 1,000 Events are waiting to be written";
            return self.transport.telemetry().record(RuntimeEvent::EventLost { code: None, error });
        }
        let about = &event.involved_object;
        let subject =
            (&event.reporting_component, &event.type_, &about.kind, &about.namespace, &about.name, &about.uid);
        if self.filter.borrow_mut().admits(digest(subject), Instant::now())
            && self.queue.get_or_init(|| self.start()).send(event.into()).is_ok()
        {
            self.unwritten.send_modify(|count| *count += 1);
        }
    }

    pub(crate) async fn emptied(&self) {
        _ = self.unwritten.subscribe().wait_for(|&count| count == 0).await;
    }

    fn start(&self) -> mpsc::UnboundedSender<Box<Event>> {
        let (sender, mut queue) = mpsc::unbounded_channel::<Box<Event>>();
        let (transport, unwritten) = (self.transport.clone(), self.unwritten.clone());
        tokio::task::spawn_local(async move {
            while let Some(event) = queue.recv().await {
                if transport.term().is_open() {
                    events::record(&transport, &event).await;
                }
                unwritten.send_modify(|count| *count -= 1);
            }
        });
        sender
    }
}

/// A token bucket for each subject, kept as the time when it will be full again.
#[derive(Default)]
struct SpamFilter(HashMap<u64, Instant>);

impl SpamFilter {
    fn admits(&mut self, subject: u64, now: Instant) -> bool {
        if self.0.len() >= MOST_SUBJECTS {
            self.forget_the_quieter_half();
        }
        let full_at = self.0.entry(subject).or_insert(now);
        let has_token = *full_at - now <= REFILL * (BURST - 1);
        if has_token {
            *full_at = now.max(*full_at) + REFILL;
        }
        has_token
    }

    fn forget_the_quieter_half(&mut self) {
        let mut times: Vec<_> = self.0.values().copied().collect();
        let (_, &mut median, _) = times.select_nth_unstable(self.0.len() / 2);
        self.0.retain(|_, full_at| *full_at > median);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subject_gets_a_burst_and_then_one_event_in_five_minutes_however_many_others_there_are() {
        let (mut filter, now) = (SpamFilter::default(), Instant::now());
        let admitted = |filter: &mut SpamFilter, at| (0..100).filter(|_| filter.admits(0, at)).count();
        assert_eq!(admitted(&mut filter, now), 25);
        assert!((1..20_000).all(|other| filter.admits(other, now)));
        assert!(filter.0.len() <= MOST_SUBJECTS);
        assert_eq!(admitted(&mut filter, now + REFILL / 2), 0);
        assert_eq!(admitted(&mut filter, now + REFILL), 1);
    }
}
