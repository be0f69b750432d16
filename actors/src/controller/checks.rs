//! Checks that controllers add to the probes.

use std::{collections::BTreeMap, fmt::Display, sync::Arc};

use parking_lot::Mutex;

use crate::core::printable;

const LONGEST_REASON: usize = 1024;
const UNCHECKED: &str = "not checked yet";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Probe {
    Liveness,
    Readiness,
}

/// One line of `/readyz` or `/healthz`. From [`Setup::readiness_check`](crate::Setup::readiness_check) or
/// [`Setup::liveness_check`](crate::Setup::liveness_check).
///
/// A probe reports the last result that was set, so controller code cannot block it. The result survives panics and
/// restarts, and any thread may change it.
#[derive(Clone, Debug)]
pub struct ProbeCheck {
    failure: Arc<Mutex<Option<String>>>,
}

impl ProbeCheck {
    /// Marks the check as passing.
    pub fn pass(&self) {
        *self.failure.lock() = None;
    }

    /// Marks the check as failing, which fails its probe. The first KiB of `reason` is visible to anyone who can reach
    /// the probe port.
    pub fn fail(&self, reason: impl Display) {
        let reason = reason.to_string();
        *self.failure.lock() = Some(printable(&reason[..reason.floor_char_boundary(LONGEST_REASON)]));
    }
}

/// The checks of all of a program's controllers.
#[derive(Default)]
pub(crate) struct ProbeChecks(Mutex<BTreeMap<(Probe, String), ProbeCheck>>);

impl ProbeChecks {
    /// Gives the same check each time that `setup` runs.
    pub(super) fn declare(&self, probe: Probe, name: String) -> ProbeCheck {
        let failure = (probe == Probe::Readiness).then(|| UNCHECKED.to_owned());
        self.0.lock().entry((probe, name)).or_insert_with(|| ProbeCheck { failure: Arc::new(failure.into()) }).clone()
    }

    /// Like [`of`](Self::of), without the checks whose result has never been set.
    pub(crate) fn told(&self, probe: Probe) -> Vec<(String, Option<String>)> {
        self.of(probe).into_iter().filter(|(_, failure)| failure.as_deref() != Some(UNCHECKED)).collect()
    }

    /// The name of each of a probe's checks, and why it fails if it does.
    pub(crate) fn of(&self, probe: Probe) -> Vec<(String, Option<String>)> {
        let all = self.0.lock();
        let own = all.iter().filter(|((of, _), _)| *of == probe);
        own.map(|((_, name), check)| (name.clone(), check.failure.lock().clone())).collect()
    }
}
