//! Random forests and random histories, in which a Shoot asks again only when it is woken or its deadline comes.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};

use super::*;

#[derive(Clone, Copy, Debug)]
enum Step {
    Change,
    Drift,
    Delete,
    Ask,
    Succeed,
    Fail,
    /// The holder never comes back.
    Hang,
    LoseInterest,
    Sleep,
    NewTerm,
}

#[derive(Clone, Default)]
struct Actor {
    parent: Option<usize>,
    is_settled: bool,
    is_deleting: bool,
    is_hung: bool,
    wants: bool,
    is_awake: bool,
    alarm: Option<Instant>,
}

struct World {
    gate: Gate,
    actors: Vec<Actor>,
    now: Instant,
}

const TICKET: Ticket = Ticket::UNIX_EPOCH;

fn id(at: usize) -> Id {
    Key::new(Some("n"), &at.to_string())
}

impl World {
    fn new(parents: &[Index]) -> Self {
        let actor = |(at, parent): (usize, &Index)| Actor {
            parent: parent.index(at + 1).checked_sub(1),
            wants: true,
            ..Actor::default()
        };
        let actors = parents.iter().enumerate().map(actor).collect();
        let mut world = Self { gate: Gate::default(), actors, now: Instant::now() };
        world.new_term();
        world
    }

    fn new_term(&mut self) {
        let holders: Vec<_> = (0..self.actors.len()).filter(|&at| self.holds(at)).collect();
        self.gate = Gate::default();
        self.gate.set_seed("root", Some(Base::Static));
        for at in 0..self.actors.len() {
            self.gate.set_seed(&at.to_string(), Some(Base::Shoot(id(at))));
            self.settle(at, self.actors[at].is_settled);
            self.actors[at].is_awake = true;
        }
        for at in holders {
            self.gate.restore(&id(at), TICKET, self.now);
            assert!(self.holds(at));
        }
    }

    fn settle(&mut self, at: usize, is_settled: bool) {
        self.actors[at].is_settled = is_settled;
        let seed = self.actors[at].parent.map_or("root".into(), |parent| parent.to_string());
        self.gate.set_shoot(&id(at), Some(&seed), is_settled);
    }

    fn holds(&self, at: usize) -> bool {
        self.gate.ticket(&id(at)).is_some()
    }

    fn ancestors(&self, at: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.actors[at].parent, |&at| self.actors[at].parent)
    }

    fn may_ask(&self, at: usize) -> bool {
        let actor = &self.actors[at];
        actor.wants && !self.holds(at) && (actor.is_awake || actor.alarm.is_some_and(|alarm| alarm <= self.now))
    }

    fn ask(&mut self, at: usize) {
        let is_deletion = self.actors[at].is_deleting;
        let is_granted = self.gate.request(&id(at), Request { ticket: TICKET, is_deletion }, self.now).is_ok();
        for ancestor in self.ancestors(at).filter(|_| is_granted) {
            assert!(is_deletion || self.actors[ancestor].is_settled, "{at} went before {ancestor}");
            assert_ne!(self.gate.waiting.get(&id(ancestor)), Some(&Refusal::ChildActive), "{at} passed {ancestor}");
        }
        let actor = &mut self.actors[at];
        (actor.is_awake, actor.is_hung) = (false, false);
        actor.alarm = self.gate.deadline(&id(at));
    }

    fn step(&mut self, step: Step, at: usize) {
        let is_working = self.holds(at) && !self.actors[at].is_hung;
        match step {
            Step::Change | Step::Drift | Step::Delete => {
                let actor = &mut self.actors[at];
                (actor.wants, actor.is_awake) = (true, true);
                actor.is_deleting |= matches!(step, Step::Delete);
                let is_settled = actor.is_settled && !matches!(step, Step::Change);
                self.settle(at, is_settled);
            }
            Step::Ask if self.may_ask(at) => self.ask(at),
            Step::Succeed | Step::Fail if is_working => {
                let has_failed = matches!(step, Step::Fail);
                (self.actors[at].wants, self.actors[at].is_awake) = (has_failed, has_failed);
                self.settle(at, !has_failed);
                self.gate.release(&id(at), TICKET);
            }
            Step::Hang if is_working => self.actors[at].is_hung = true,
            Step::LoseInterest if self.actors[at].is_settled && !self.holds(at) => {
                self.actors[at].wants = false;
                self.gate.withdraw(&id(at));
            }
            Step::Sleep => self.now += STALL / 3,
            Step::NewTerm => self.new_term(),
            _ => {}
        }
        for woken in self.gate.take_woken() {
            self.actors[woken.name().parse::<usize>().unwrap()].is_awake = true;
        }
        for at in (0..self.actors.len()).filter(|&at| self.holds(at)) {
            assert!(!self.ancestors(at).any(|ancestor| self.holds(ancestor)), "{at} overlaps with an ancestor");
        }
    }

    /// Lets every operation succeed, children first, but for those that hang.
    fn finish(&mut self) {
        let all = 0..self.actors.len();
        for _ in 0..8 * all.len() {
            for at in all.clone().rev() {
                self.step(Step::Ask, at);
            }
            for at in all.clone() {
                self.step(Step::Succeed, at);
            }
            self.step(Step::Sleep, 0);
        }
        // A holder that hangs keeps its turn while it is in nobody's way, and may be a host that never succeeded.
        let is_stuck = |at: usize| self.holds(at) && self.actors[at].is_hung;
        let is_broken = |at: usize| is_stuck(at) && !self.actors[at].is_settled;
        let is_excused = |at: usize| is_stuck(at) || !self.actors[at].is_deleting && self.ancestors(at).any(is_broken);
        let left: Vec<_> = all.filter(|&at| self.actors[at].wants && !is_excused(at)).collect();
        assert!(left.is_empty(), "{left:?} never got a turn: {:?}", self.gate);
    }
}

fn steps() -> impl Strategy<Value = Step> {
    use Step::*;
    let rare = proptest::sample::select(vec![Change, Drift, Drift, Delete, Fail, Hang, LoseInterest, Sleep, NewTerm]);
    prop_oneof![4 => Just(Ask), 2 => Just(Succeed), 3 => rare]
}

proptest! {
    #![proptest_config(Config { cases: 256, rng_seed: RngSeed::Fixed(486), failure_persistence: None, ..Config::default() })]

    #[test]
    fn relatives_never_overlap_and_everyone_gets_a_turn_without_polling(
        parents in prop::collection::vec(any::<Index>(), 2..8),
        history in prop::collection::vec((steps(), any::<Index>()), 0..200),
    ) {
        let mut world = World::new(&parents);
        for (step, who) in history {
            world.step(step, who.index(parents.len()));
        }
        world.finish();
    }
}
