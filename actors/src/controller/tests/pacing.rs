//! Debounce and periodic resync.

use super::*;

struct Patient;

impl Controller for Patient {
    type Object = ConfigMap;
    const NAME: &str = "test";

    fn setup(s: &mut Setup<Self>) -> Self {
        s.debounce(SECOND * 5);
        s.resync_every(SECOND * 100);
        Self
    }

    async fn reconcile(&self, map: Arc<ConfigMap>, _: &Context) -> Result<Next, Error> {
        note(value(&map));
        Ok(Next::Done)
    }
}

#[test]
fn a_burst_of_changes_is_one_run_and_each_period_brings_another_while_leading() {
    let (announcer, leadership) = Leadership::elected();
    with_running::<Patient>(leadership, async |cache, _| {
        announcer.send_replace(Some(Term::endless()));
        notes().await;
        for value in ["1", "2", "3"] {
            put(cache, "a", value);
            assert_eq!(notes().await, [""; 0]);
        }
        for (wait, runs) in [(3, 1), (80, 0), (20, 1), (200, 2)] {
            sleep(SECOND * wait).await;
            assert_eq!(notes().await, vec!["3"; runs], "after {wait} s more");
        }
        announcer.send_replace(None);
        sleep(SECOND * 200).await;
        assert_eq!(notes().await, [""; 0]);
    });
}
