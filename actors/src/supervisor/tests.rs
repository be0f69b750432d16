use std::{sync::Arc, time::Duration};

use actix::{Actor, ActorContext, Arbiter, AsyncContext, Context, Handler, System};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::{
    Child, ChildGuard, Stage, Stop, Supervisor, Threads,
    crashes::{FIRST_DELAY, LONGEST_DELAY, WINDOW},
    threads::STUCK_AFTER,
};
use crate::telemetry::Telemetry;

const SECOND: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    PanicsWhenBuilt,
    Panics,
    PanicsInItsFirstTurn,
    /// The case that aborts a process whose actor is dropped while unwinding.
    PanicsAndPanicsAgainWhenStopped,
    Quits,
    IgnoresStop,
}

#[derive(Clone, Default)]
struct Diary(Arc<Mutex<Vec<(String, Instant)>>>);

impl Diary {
    fn note(&self, line: String) {
        self.0.lock().push((line, Instant::now()));
    }

    fn lines(&self) -> Vec<String> {
        self.0.lock().iter().map(|(line, _)| line.clone()).collect()
    }

    fn times(&self, wanted: &str) -> Vec<Instant> {
        self.0.lock().iter().filter(|(line, _)| line == wanted).map(|(_, at)| *at).collect()
    }

    /// A child on this thread, whose n-th incarnation has the n-th flaw.
    fn child(&self, name: &'static str, flaws: Vec<Flaw>) -> Child {
        let (diary, mut flaws) = (self.clone(), flaws.into_iter());
        let build = move || {
            diary.note(format!("{name} built"));
            let flaw = flaws.next();
            assert!(flaw != Some(Flaw::PanicsWhenBuilt));
            Extra { name, flaw, diary: diary.clone() }
        };
        Child::new(name.into(), Stage::Informers, Arbiter::current(), SECOND, || build)
    }
}

struct Extra {
    name: &'static str,
    flaw: Option<Flaw>,
    diary: Diary,
}

impl Actor for Extra {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        match self.flaw {
            Some(Flaw::Panics | Flaw::PanicsAndPanicsAgainWhenStopped) => {
                _ = ctx.run_later(Duration::ZERO, |_, _| panic!())
            }
            Some(Flaw::PanicsInItsFirstTurn) => _ = ctx.spawn(actix::fut::wrap_future(async { panic!() })),
            Some(Flaw::Quits) => ctx.stop(),
            _ => {}
        }
    }

    fn stopped(&mut self, _: &mut Context<Self>) {
        assert!(self.flaw != Some(Flaw::PanicsAndPanicsAgainWhenStopped));
    }
}

impl Handler<Stop> for Extra {
    type Result = ();

    fn handle(&mut self, Stop: Stop, ctx: &mut Context<Self>) {
        self.diary.note(format!("{} asked to stop", self.name));
        if self.flaw != Some(Flaw::IgnoresStop) {
            ctx.stop();
        }
    }
}

fn supervise(children: impl IntoIterator<Item = Child>) -> (Supervisor, Vec<ChildGuard>) {
    let supervisor = Supervisor::start(Telemetry::default());
    let guards = children.into_iter().map(|child| supervisor.add(child)).collect();
    (supervisor, guards)
}

fn in_paused_time(test: impl Future<Output = ()>) {
    System::new().block_on(async {
        tokio::time::pause();
        test.await;
    });
}

#[test]
fn a_child_is_built_afresh_however_it_ends_and_its_sibling_is_not() {
    in_paused_time(async {
        let diary = Diary::default();
        let flaws = vec![Flaw::PanicsWhenBuilt, Flaw::Panics, Flaw::PanicsAndPanicsAgainWhenStopped, Flaw::Quits];
        let _supervisor = supervise([diary.child("a", flaws), diary.child("b", vec![])]);
        sleep(WINDOW).await;
        assert_eq!((diary.times("a built").len(), diary.times("b built").len()), (5, 1));
    });
}

#[test]
fn restarts_slow_down_to_the_longest_delay_and_never_cease() {
    in_paused_time(async {
        let diary = Diary::default();
        let _supervisor = supervise([diary.child("a", vec![Flaw::Quits; 40])]);
        sleep(LONGEST_DELAY * 40).await;
        let delays: Vec<_> = diary.times("a built").windows(2).map(|pair| pair[1] - pair[0]).collect();
        assert_eq!(delays.len(), 40);
        assert!((FIRST_DELAY..FIRST_DELAY * 2).contains(&delays[0]));
        assert!(delays[10..].iter().all(|delay| (LONGEST_DELAY / 2..LONGEST_DELAY + FIRST_DELAY).contains(delay)));
    });
}

#[test]
fn six_crashes_in_a_minute_degrade_a_child_until_it_has_run_for_a_minute() {
    in_paused_time(async {
        let diary = Diary::default();
        let children = vec![diary.child("five", vec![Flaw::Quits; 5]), diary.child("six", vec![Flaw::Quits; 6])];
        let (supervisor, _children) = supervise(children);
        sleep(WINDOW).await;
        assert_eq!(supervisor.degraded().await, ["six"]);
        sleep(WINDOW).await;
        assert_eq!(supervisor.degraded().await, [""; 0]);
    });
}

#[test]
fn stages_start_in_order_and_stop_in_reverse_within_their_allowance() {
    in_paused_time(async {
        let diary = Diary::default();
        let last = Child { stage: Stage::Controllers, ..diary.child("last", vec![Flaw::IgnoresStop]) };
        let (supervisor, _children) = supervise([diary.child("first", vec![]), last]);
        sleep(SECOND).await;
        supervisor.stop().await;
        assert_eq!(diary.lines(), ["first built", "last built", "last asked to stop", "first asked to stop"]);
        assert_eq!((diary.times("first asked to stop")[0] - diary.times("last asked to stop")[0]).as_secs(), 1);
    });
}

#[test]
fn a_child_that_was_stopped_before_it_started_gets_no_turn() {
    in_paused_time(async {
        let (diary, stop) = (Diary::default(), CancellationToken::new());
        stop.cancel();
        let mut life = (diary.child("a", vec![Flaw::PanicsInItsFirstTurn]).prepare)();
        assert_eq!(life(stop).await, Ok(()));
        assert_eq!(diary.lines(), ["a built", "a asked to stop"]);
    });
}

#[test]
fn a_child_that_awaits_its_restart_is_not_restarted_after_the_stop() {
    in_paused_time(async {
        let diary = Diary::default();
        let (supervisor, _children) = supervise([diary.child("a", vec![Flaw::Quits])]);
        sleep(FIRST_DELAY / 2).await;
        supervisor.stop().await;
        sleep(WINDOW).await;
        assert_eq!(diary.lines(), ["a built"]);
    });
}

#[test]
fn a_child_comes_and_goes_while_the_others_run_and_is_not_restarted_once_removed() {
    in_paused_time(async {
        let diary = Diary::default();
        let (supervisor, _children) = supervise([diary.child("resident", vec![])]);
        sleep(SECOND).await;
        let guests = [diary.child("guest", vec![]), diary.child("quitter", vec![Flaw::Quits])];
        let guests = guests.map(|child| supervisor.add(child));
        sleep(FIRST_DELAY / 2).await;
        drop(guests);
        sleep(WINDOW).await;
        assert_eq!(diary.lines(), ["resident built", "guest built", "quitter built", "guest asked to stop"]);
    });
}

#[test]
fn a_blocked_thread_is_named_instead_of_joined() {
    System::new().block_on(async {
        let mut threads = Threads::default();
        let ((_release, blocked), (entered, inside)) = (std::sync::mpsc::channel::<()>(), std::sync::mpsc::channel());
        threads.spawn("blocked").unwrap().spawn_fn(move || _ = (entered.send(()), blocked.recv()));
        inside.recv().unwrap();
        assert_eq!(threads.join(FIRST_DELAY).await, ["blocked"]);
    });
}

#[test]
fn a_thread_is_stuck_only_while_a_ping_has_long_gone_unanswered() {
    in_paused_time(async {
        let mut threads = Threads::default();
        let thread = threads.spawn("blocked").unwrap();
        let (release, blocked) = std::sync::mpsc::channel::<()>();
        thread.spawn_fn(move || _ = blocked.recv());
        assert!(threads.responsive().eq([("blocked", true)]));
        sleep(STUCK_AFTER).await;
        assert!(threads.responsive().eq([("blocked", false)]));

        drop(release);
        let (caught_up, wait) = std::sync::mpsc::channel();
        thread.spawn_fn(move || caught_up.send(()).unwrap());
        wait.recv().unwrap();
        assert!(threads.responsive().eq([("blocked", true)]));
    });
}
