//! What outlasts a reconcile: workers, services and the hook for the end of a term.

use std::fmt;

use super::*;

#[derive(Debug)]
struct Unspeakable;

impl fmt::Display for Unspeakable {
    fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        panic!("words fail")
    }
}

impl std::error::Error for Unspeakable {}

/// Has one worker, a service that fails once, and a hook. It fails with an error that panics when it is shown.
struct Host;

impl Controller for Host {
    type Object = ConfigMap;
    const NAME: &str = "test";

    fn setup(s: &mut Setup<Self>) -> Self {
        s.workers(1);
        let has_failed = s.shared::<Cell<bool>>();
        s.service("server", async move || {
            note("serving");
            if has_failed.replace(true) { std::future::pending().await } else { Err(Error::retry("the port is taken")) }
        });
        s.on_term_end(|_| note("term ended"));
        Self
    }

    async fn reconcile(&self, map: Arc<ConfigMap>, _: &Context) -> Result<Next, Error> {
        if value(&map) == "unspeakable" {
            return Err(Unspeakable.into());
        }
        note(map.name_any());
        Ok(Next::Done)
    }
}

#[test]
fn a_panic_in_the_display_of_an_error_leaks_neither_the_worker_nor_the_key() {
    with_running::<Host>(Leadership::uncontested(), async |cache, inputs| {
        notes().await;
        put(cache, "a", "unspeakable");
        put(cache, "b", "x");
        assert_eq!(notes().await, ["b"]);
        let failing = inputs.telemetry.snapshot(&ProgramInfo::default(), "").keys;
        assert!(failing.iter().any(|key| key.key == "a/a" && format!("{:?}", key.error).contains("words fail")));
        put(cache, "a", "x");
        assert_eq!(notes().await, ["a"]);
    });
}

#[test]
fn a_service_runs_on_a_standby_and_through_terms_and_the_hook_runs_once_after_each() {
    let (announcer, leadership) = Leadership::elected();
    with_running::<Host>(leadership, async |cache, _| {
        put(cache, "a", "x");
        assert_eq!(notes().await, ["serving", "serving"]);
        for _ in 0..2 {
            announcer.send_replace(Some(Term::endless()));
            assert_eq!(notes().await, ["a"]);
            announcer.send_replace(None);
            assert_eq!(notes().await, ["term ended"]);
        }
    });
}
