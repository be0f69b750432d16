//! The queue against a model that is too slow to use and too simple to be wrong.

use std::{collections::BTreeSet, time::Duration};

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use tokio::time::Instant;

use super::{
    Cause, Outcome, Queue,
    lanes::{FRESH_IN_A_ROW, Lane},
    queue::{CURE, FIRST_RETRY, LONGEST_RETRY},
};
use crate::core::{Id, WriteId};

const KEYS: usize = 12;
const OURS: WriteId = WriteId(1);

#[derive(Clone, Debug)]
enum Step {
    Add(usize, Cause),
    Start,
    /// Finishes the n-th running key.
    Finish(usize, Outcome),
    Pass(Duration),
    Crash,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Idle,
    Ready,
    Delayed(Instant),
    Running,
}

#[derive(Clone, Copy)]
struct Record {
    state: State,
    lane: Lane,
    failures: u32,
    /// When it last joined a line, for the order within it.
    since: u64,
    news: Option<Lane>,
    echo: bool,
}

const IDLE: Record = Record { state: State::Idle, lane: Lane::Backlog, failures: 0, since: 0, news: None, echo: false };

struct Model {
    keys: [Record; KEYS],
    moves: u64,
    fresh_in_a_row: usize,
}

impl Model {
    fn place(&mut self, key: usize, state: State, lane: Lane) {
        self.moves += 1;
        self.keys[key] = Record { state, lane, failures: self.keys[key].failures, since: self.moves, ..IDLE };
    }

    fn all(&self, wanted: impl Fn(&Record) -> bool) -> Vec<usize> {
        let mut keys: Vec<_> = (0..KEYS).filter(|&key| wanted(&self.keys[key])).collect();
        let due = |record: &Record| {
            if let State::Delayed(due) = record.state { Some(due) } else { None }
        };
        keys.sort_by_key(|&key| (due(&self.keys[key]), self.keys[key].since));
        keys
    }

    fn add(&mut self, key: usize, cause: Cause, now: Instant) {
        let (record, lane) = (self.keys[key], cause.lane());
        match record.state {
            State::Running if matches!(cause, Cause::Change(OURS)) => self.keys[key].echo = true,
            State::Running => self.keys[key].news = record.news.max(Some(lane)),
            State::Ready if lane <= record.lane => {}
            State::Delayed(due) if record.failures > 0 => {
                self.place(key, State::Delayed(due.min(now + CURE)), lane.max(record.lane));
            }
            _ => self.place(key, State::Ready, lane),
        }
    }

    fn start(&mut self, now: Instant) -> Option<usize> {
        for key in self.all(|record| matches!(record.state, State::Delayed(due) if due <= now)) {
            self.place(key, State::Ready, self.keys[key].lane);
        }
        let first = |lane| self.all(|record| record.state == State::Ready && record.lane == lane).first().copied();
        let (fresh, backlog) = (first(Lane::Fresh), first(Lane::Backlog));
        let key = if self.fresh_in_a_row == FRESH_IN_A_ROW { backlog.or(fresh) } else { fresh.or(backlog) };
        self.fresh_in_a_row = if backlog.is_some() && key != backlog { self.fresh_in_a_row + 1 } else { 0 };
        key.inspect(|&key| self.keys[key].state = State::Running)
    }

    /// A retry's delay is random, so the model checks the queue's choice and then adopts it.
    fn finish(&mut self, key: usize, outcome: Outcome, now: Instant, chosen: Option<Instant>) {
        let Record { lane, failures, news, echo, .. } = self.keys[key];
        self.keys[key] = IDLE;
        match (outcome, news.max(echo.then_some(lane)), news) {
            (Outcome::Retry, ..) => {
                let longest = if news.is_some() { CURE } else { LONGEST_RETRY };
                let ideal = (FIRST_RETRY * 2u32.pow(failures.min(20))).min(LONGEST_RETRY);
                let allowed = ideal.mul_f64(0.79).min(longest)..=ideal.mul_f64(1.21).min(longest);
                assert!(allowed.contains(&(chosen.unwrap() - now)), "after {failures} failures");
                self.keys[key].failures = failures + 1;
                self.place(key, State::Delayed(chosen.unwrap()), lane.max(news.unwrap_or(lane)));
            }
            (Outcome::Terminal, _, Some(lane)) => self.place(key, State::Ready, lane),
            (Outcome::Done | Outcome::After(_), Some(lane), _) => self.place(key, State::Ready, lane),
            (Outcome::After(delay), None, _) => self.place(key, State::Delayed(now + delay), lane),
            (Outcome::Done | Outcome::Terminal, ..) => {}
            (Outcome::WaitFor(_) | Outcome::Hold(_), ..) => unreachable!("the model has one cluster and no fights"),
        }
    }
}

fn step() -> impl Strategy<Value = Step> {
    let cause =
        prop::sample::select(vec![Cause::Change(OURS), Cause::Change(WriteId(2)), Cause::Outside, Cause::Recovery]);
    let delay = || prop_oneof![0..20u64, 0..3000u64].prop_map(Duration::from_millis);
    let outcome = prop_oneof![
        1 => Just(Outcome::Done),
        1 => Just(Outcome::Terminal),
        1 => delay().prop_map(Outcome::After),
        6 => Just(Outcome::Retry),
    ];
    prop_oneof![
        30 => (0..KEYS, cause).prop_map(|(key, cause)| Step::Add(key, cause)),
        40 => Just(Step::Start),
        40 => (0..KEYS, outcome).prop_map(|(nth, outcome)| Step::Finish(nth, outcome)),
        20 => delay().prop_map(Step::Pass),
        1 => Just(Step::Crash),
    ]
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 128, ..Config::default() })]

    #[test]
    fn the_queue_does_what_the_model_does(steps in prop::collection::vec(step(), 0..1000)) {
        let id = |key: usize| Id::new(None, &key.to_string());
        let (mut queue, mut now) = (Queue::default(), Instant::now());
        let mut model = Model { keys: [IDLE; KEYS], moves: 0, fresh_in_a_row: 0 };
        for step in steps {
            let mut running = model.all(|record| record.state == State::Running);
            match step {
                Step::Add(key, cause) => {
                    queue.add(id(key), cause, now);
                    model.add(key, cause, now);
                }
                Step::Start => prop_assert_eq!(queue.next(now).map(|(id, _)| id), model.start(now).map(id)),
                Step::Finish(nth, outcome) if !running.is_empty() => {
                    let key = running[nth % running.len()];
                    queue.finish(id(key), outcome.clone(), &BTreeSet::from([OURS]), now);
                    model.finish(key, outcome, now, queue.due(&id(key)));
                }
                Step::Finish(..) => {}
                Step::Pass(time) => now += time,
                Step::Crash => {
                    queue.reclaim(now);
                    running.sort_by_key(|&key| id(key));
                    running.into_iter().for_each(|key| model.place(key, State::Ready, model.keys[key].lane));
                }
            }
            prop_assert_eq!(queue.len(), model.all(|record| record.state != State::Idle).len());
            let first_delayed = model.all(|record| matches!(record.state, State::Delayed(_))).first().copied();
            prop_assert!(queue.next_due().map(State::Delayed) == first_delayed.map(|key| model.keys[key].state));
        }
    }
}
