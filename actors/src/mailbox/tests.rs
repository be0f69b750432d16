use std::{collections::BTreeSet, time::Duration};

use tokio::time::Instant;

use super::{
    Cause, Outcome, Queue,
    lanes::FRESH_IN_A_ROW,
    queue::{CURE, LONGEST_RETRY},
};
use crate::core::{Id, WriteId};

const OURS: WriteId = WriteId(1);
const THEIRS: WriteId = WriteId(2);
const MINUTE: Duration = Duration::from_secs(60);

/// A queue with a clock, whose every run makes the write `OURS`.
struct Rig {
    queue: Queue,
    now: Instant,
}

impl Rig {
    fn new() -> Self {
        Self { queue: Queue::default(), now: Instant::now() }
    }

    fn add(&mut self, name: &str, cause: Cause) {
        self.queue.add(Id::new(None, name), cause, self.now);
    }

    fn start(&mut self) -> Option<String> {
        self.queue.next(self.now).map(|(id, _)| id.name().to_owned())
    }

    fn finish(&mut self, name: &str, outcome: Outcome) {
        self.queue.finish(Id::new(None, name), outcome, &BTreeSet::from([OURS]), self.now);
    }

    fn drain(&mut self) -> Vec<String> {
        std::iter::from_fn(|| self.start()).collect()
    }

    fn wait(&self) -> Duration {
        self.queue.next_due().unwrap() - self.now
    }

    /// Leaves `name` running, after so many failures that its next wait is the longest.
    fn hopeless(name: &str) -> Self {
        let mut rig = Self::new();
        rig.add(name, Cause::Outside);
        for _ in 0..30 {
            rig.start().unwrap();
            rig.finish(name, Outcome::Retry);
            rig.now += rig.wait();
        }
        rig.start().unwrap();
        rig
    }
}

#[test]
fn a_waiting_key_is_held_once() {
    let mut rig = Rig::new();
    ["a", "b", "a"].iter().for_each(|name| rig.add(name, Cause::Outside));
    assert_eq!(rig.drain(), ["a", "b"]);
}

#[test]
fn a_key_that_changes_while_it_runs_runs_once_more_afterwards() {
    let mut rig = Rig::new();
    rig.add("a", Cause::Outside);
    rig.start();
    rig.add("a", Cause::Change(THEIRS));
    rig.add("a", Cause::Outside);
    assert_eq!(rig.start(), None);
    rig.finish("a", Outcome::Done);
    assert_eq!(rig.drain(), ["a"]);
    rig.finish("a", Outcome::Done);
    assert_eq!(rig.queue.len(), 0);
}

#[test]
fn a_fresh_change_overtakes_the_backlog_even_from_within_it() {
    let mut rig = Rig::new();
    ["a", "b", "c"].iter().for_each(|name| rig.add(name, Cause::Recovery));
    rig.add("new", Cause::Outside);
    rig.add("c", Cause::Change(THEIRS));
    assert_eq!(rig.drain(), ["new", "c", "a", "b"]);
}

#[test]
fn a_flood_of_fresh_changes_does_not_starve_the_backlog() {
    let mut rig = Rig::new();
    rig.add("old", Cause::Recovery);
    (0..100).for_each(|n| rig.add(&n.to_string(), Cause::Outside));
    assert_eq!(rig.drain().iter().position(|name| name == "old"), Some(FRESH_IN_A_ROW));
}

#[test]
fn an_echo_keeps_the_priority_of_its_cause() {
    let mut rig = Rig::new();
    ["a", "b"].iter().for_each(|name| rig.add(name, Cause::Recovery));
    rig.start();
    rig.add("a", Cause::Change(OURS));
    rig.finish("a", Outcome::Done);
    assert_eq!(rig.drain(), ["b", "a"]);
}

#[test]
fn an_echo_does_not_cut_a_backoff() {
    let mut rig = Rig::hopeless("a");
    rig.add("a", Cause::Change(OURS));
    rig.finish("a", Outcome::Retry);
    assert!(rig.wait() > LONGEST_RETRY / 2);
}

#[test]
fn news_cuts_a_backoff_to_a_second_and_keeps_the_count() {
    let mut rig = Rig::hopeless("a");
    rig.finish("a", Outcome::Retry);
    rig.add("a", Cause::Change(THEIRS));
    assert_eq!((rig.start(), rig.wait()), (None, CURE));

    rig.now += CURE;
    rig.start();
    rig.finish("a", Outcome::Retry);
    assert!(rig.wait() > LONGEST_RETRY / 2);
}

#[test]
fn success_resets_the_count() {
    let mut rig = Rig::hopeless("a");
    rig.finish("a", Outcome::After(Duration::ZERO));
    rig.start();
    rig.finish("a", Outcome::Retry);
    assert!(rig.wait() < Duration::from_millis(10));
}

#[test]
fn a_namesake_does_not_inherit_a_backoff() {
    let mut rig = Rig::hopeless("a");
    rig.finish("a", Outcome::Retry);
    rig.queue.pardon(&Id::new(None, "a"));
    rig.add("a", Cause::Change(THEIRS));
    assert_eq!(rig.drain(), ["a"]);
}

#[test]
fn after_a_terminal_error_only_news_brings_another_run() {
    for (write_id, runs) in [(OURS, 0), (THEIRS, 1)] {
        let mut rig = Rig::hopeless("a");
        rig.add("a", Cause::Change(write_id));
        rig.finish("a", Outcome::Terminal);
        assert_eq!(rig.queue.len(), runs);
    }
}

#[test]
fn a_change_absorbs_a_delay_and_leaves_nothing_behind() {
    let mut rig = Rig::hopeless("a");
    rig.finish("a", Outcome::After(MINUTE));
    rig.add("a", Cause::Outside);
    assert_eq!(rig.drain(), ["a"]);
    rig.finish("a", Outcome::Done);
    assert_eq!((rig.queue.len(), rig.queue.next_due()), (0, None));
}

#[test]
fn an_absurd_delay_does_not_overflow() {
    let mut rig = Rig::hopeless("a");
    rig.finish("a", Outcome::After(Duration::MAX));
    assert!(rig.wait() > MINUTE * 60 * 24);
}

#[test]
fn keys_whose_workers_died_run_again() {
    let mut rig = Rig::hopeless("a");
    rig.queue.reclaim(rig.now);
    assert_eq!(rig.drain(), ["a"]);
}

#[test]
fn nothing_brings_a_held_key_forward() {
    let mut rig = Rig::new();
    rig.add("a", Cause::Outside);
    rig.start();
    rig.add("a", Cause::Change(THEIRS));
    rig.finish("a", Outcome::Hold(MINUTE));
    for cause in [Cause::Change(THEIRS), Cause::Outside, Cause::Recovery] {
        rig.add("a", cause);
    }
    assert_eq!((rig.start(), rig.wait()), (None, MINUTE));
    rig.now += MINUTE;
    assert_eq!(rig.drain(), ["a"]);
}

#[test]
fn a_debounce_gathers_changes_and_is_not_prolonged_by_them() {
    let mut rig = Rig::new();
    rig.queue.debounce = MINUTE;
    for _ in 0..3 {
        rig.add("a", Cause::Change(THEIRS));
        assert_eq!(rig.start(), None);
        rig.now += MINUTE / 3;
    }
    assert_eq!(rig.drain(), ["a"]);
    rig.add("a", Cause::Change(THEIRS));
    rig.finish("a", Outcome::Done);
    assert_eq!(rig.wait(), MINUTE);
}

#[test]
fn a_debounce_delays_no_echo_timer_or_waker() {
    let mut rig = Rig::new();
    rig.queue.debounce = MINUTE;
    rig.add("a", Cause::Outside);
    assert_eq!(rig.drain(), ["a"]);
    rig.add("a", Cause::Change(OURS));
    rig.finish("a", Outcome::Done);
    assert_eq!(rig.drain(), ["a"]);
    rig.finish("a", Outcome::After(MINUTE / 2));
    rig.add("a", Cause::Change(THEIRS));
    assert_eq!(rig.wait(), MINUTE / 2);
}
