//! Gardener's scenarios for its reconcile scheduler, and a test for each fault that it had.

use super::*;

/// A gate, and a short way to tell it things. Each Shoot serves as a Seed of the same name; `R` is static.
struct Stage {
    gate: Gate,
    now: Instant,
}

fn id(name: &str) -> Id {
    Key::new(Some("garden"), name)
}

fn parent(name: &str) -> &'static str {
    match name {
        "A" => "R",
        "B" | "a" => "A",
        "b" | "c" => "B",
        "X" => "Z",
        "Y" => "X",
        "Z" => "Y",
        _ => "S",
    }
}

impl Stage {
    fn cold() -> Self {
        let mut gate = Gate::default();
        gate.set_seed("R", Some(Base::Static));
        for host in ["A", "B", "X", "Y", "Z", "S"] {
            gate.set_seed(host, Some(Base::Shoot(id(host))));
        }
        Self { gate, now: Instant::now() }
    }

    fn warm() -> Self {
        let mut stage = Self::cold();
        stage.play("A yes; A done; B yes; B done");
        stage
    }

    /// Each step is a Shoot and then `done`, `failed`, or the answer that its request must get. After the name, `*`
    /// means that its spec has changed and `-` that it is being deleted.
    #[track_caller]
    fn play(&mut self, script: &str) -> &mut Self {
        for step in script.split("; ") {
            let (who, what) = step.split_once(' ').unwrap();
            let name = who.trim_end_matches(['*', '-']);
            let (id, ticket) = (id(name), Ticket::UNIX_EPOCH);
            let is_settled = match what {
                "done" => true,
                "failed" => false,
                _ => !who.ends_with('*') && self.gate.forest.is_settled(&id),
            };
            self.gate.set_shoot(&id, Some(parent(name)), is_settled);
            if ["done", "failed"].contains(&what) {
                assert_eq!(self.gate.ticket(&id), Some(ticket), "{step} in {script}");
                self.gate.release(&id, ticket);
            } else {
                let request = Request { ticket, is_deletion: who.ends_with('-') };
                let answer = self.gate.request(&id, request, self.now);
                let answer = answer.map_or_else(|refusal| format!("{refusal:?}"), |()| "yes".into());
                assert_eq!(answer.split('(').next(), Some(what), "{step} in {script}");
            }
        }
        self
    }

    fn woken(&mut self) -> String {
        let woken: BTreeSet<_> = self.gate.take_woken().into_iter().collect();
        woken.iter().map(Id::name).collect()
    }
}

#[test]
fn gardeners_scenarios_from_a_cold_start_pass() {
    for script in [
        "A yes; B ParentActive; A done; B yes",
        "a ParentUnknown; A yes; a ParentActive; A done; a yes",
        "a* ParentUnknown; A yes; a* ParentActive; A done; a* yes",
        "A yes; A done; B yes; b ParentActive; c ParentActive; a yes; a done; B done; b yes; c yes",
        "A yes; A done; B* yes; c ParentActive; B done; c yes; B* ChildActive; c done; B* yes",
    ] {
        Stage::cold().play(script);
    }
}

#[test]
fn gardeners_scenarios_from_a_warm_start_pass() {
    for script in [
        "B yes; B done; B* yes",
        "a yes; b yes; c yes",
        "a yes; a done; a yes",
        "b yes; B* ChildActive; c ParentPending; B* ChildActive; b done; B* yes; c ParentActive; B done; c yes",
    ] {
        Stage::warm().play(script);
    }
}

#[test]
fn a_waiting_parent_always_reserves_where_gardener_let_a_sibling_in() {
    Stage::warm()
        .play("b yes; B* ChildActive; c ParentPending; B* ChildActive; b done; c ParentPending; B* yes; B done; c yes")
        .play("B ChildActive; b ParentPending; c done; c ParentPending; B yes");
}

#[test]
fn a_cycle_is_an_error_for_all_its_members_where_gardener_let_one_run() {
    let mut stage = Stage::cold();
    assert_eq!(stage.play("X ParentUnknown; Y ParentUnknown; Z Cycle").woken(), "XY");
    stage.play("Y Cycle; X Cycle; S Cycle; below Cycle");
    assert_eq!(stage.gate.ancestors(&id("Z")), Err(Refusal::Cycle(id("X"))));
    assert_eq!(stage.gate.ancestors(&id("below")), Err(Refusal::Cycle(id("S"))));
}

#[test]
fn a_deleted_seed_is_unmarked_and_its_return_wakes_those_on_it() {
    let mut stage = Stage::warm();
    stage.gate.set_seed("never seen", None);
    stage.gate.set_seed("R", None);
    assert_eq!(stage.play("A ParentUnknown; b ParentUnknown").woken(), "");
    stage.gate.set_seed("R", Some(Base::Static));
    assert_eq!(stage.woken(), "Ab");
}

#[test]
fn only_its_own_ticket_ends_a_turn() {
    let mut stage = Stage::warm();
    stage.play("b yes; b AlreadyActive; B ChildActive");
    stage.gate.release(&id("b"), Ticket::MAX);
    stage.gate.release(&id("B"), Ticket::UNIX_EPOCH);
    stage.play("B ChildActive; c ParentPending");
}

#[test]
fn a_deletion_takes_a_turn_but_does_not_wait_for_a_host_that_failed() {
    Stage::warm()
        .play("B yes; b- ParentActive; B failed; c ParentNotReconciled; b- yes; B- ChildActive")
        .play("b done; B- yes; A ChildActive; c- ParentActive");
}

#[test]
fn a_creation_takes_a_turn_however_often_it_was_refused() {
    Stage::warm().play("B yes; b ParentActive; b ParentActive; B done; b yes; B ChildActive");
}

#[test]
fn a_host_that_has_not_succeeded_lets_no_child_in() {
    Stage::cold().play("A yes; A failed; B ParentNotReconciled; b ParentNotReconciled; A yes; A done; B yes");
}

#[test]
fn a_grandparent_and_its_grandchild_exclude_each_other() {
    Stage::warm().play("b yes; A ChildActive; c ParentPending; b done; A yes; c ParentActive");
}

#[test]
fn the_seed_alone_says_who_is_a_parent() {
    let mut stage = Stage::warm();
    stage.gate.set_seed("B", Some(Base::Static));
    stage.play("b yes; B yes");
    stage.gate.set_seed("B", Some(Base::Shoot(id("B"))));
    assert_eq!(stage.woken(), "b");
    stage.play("b ParentActive");
}

#[test]
fn a_child_without_progress_loses_its_turn_and_then_goes_behind_its_host() {
    let mut stage = Stage::warm();
    stage.play("b yes; B ChildActive").now += STALL / 2;
    stage.gate.report(&id("b"), 10, stage.now);
    let deadline = stage.now + STALL;
    stage.now += STALL / 2;
    stage.gate.report(&id("b"), 10, stage.now);
    assert_eq!(stage.play("B ChildActive").gate.deadline(&id("B")), Some(deadline));
    stage.now = deadline;
    assert!(stage.play("B yes").woken().contains('b'));
    assert_eq!(stage.play("b Stalled").gate.deadline(&id("b")), Some(deadline + REST));
    stage.now += REST;
    stage.play("b ParentActive; B done; b yes");
}

#[test]
fn a_turn_is_not_taken_from_a_reconcile_that_is_using_it() {
    let mut stage = Stage::warm();
    stage.play("b yes").gate.set_in_use(&id("b"), true);
    stage.now += STALL;
    stage.play("B ChildActive").gate.set_in_use(&id("b"), false);
    stage.play("B yes");
}

#[test]
fn a_reservation_ends_when_the_parent_no_longer_wants_it_or_is_gone() {
    let mut stage = Stage::warm();
    stage.play("b yes; B ChildActive; c ParentPending").gate.withdraw(&id("B"));
    assert_eq!(stage.woken(), "c");
    stage.play("c yes; A ChildActive; a ParentPending").gate.forget(&id("A"));
    assert_eq!(stage.woken(), "a");
}

#[test]
fn a_release_wakes_only_those_whom_it_may_let_in() {
    let mut stage = Stage::warm();
    assert_eq!(stage.play("a yes; b yes; c yes; B ChildActive; a done; b done").woken(), "");
    assert_eq!(stage.play("c done").woken(), "B");
    assert_eq!(stage.play("B yes; b ParentActive; c ParentActive; a yes; a done").woken(), "");
    assert_eq!(stage.play("B done").woken(), "bc");
}

#[test]
fn a_restored_turn_excludes_as_a_granted_one_does() {
    let mut stage = Stage::warm();
    stage.gate.set_shoot(&id("b"), Some("B"), false);
    stage.gate.restore(&id("b"), Ticket::UNIX_EPOCH, stage.now);
    stage.play("c yes; c done; A ChildActive; b done; A yes");
}
