//! Testing an operator against crashes, lost replies and stale caches, on a real API server.
//!
//! Write one [`Scenario`] and hand it to a [`FaultTest`]. The guide is `docs/testing-an-operator.md` in the repository.

mod case;
mod instance;
mod scenario;
mod state;
mod trial;

use std::time::Duration;
use std::{env, fmt};

use anyhow::anyhow;

use self::case::{Case, describe};
pub use self::scenario::{Run, Scenario};
pub use self::state::cluster_state;
use self::trial::Trial;
use crate::sandbox::Sandbox;
use crate::wait::PATIENCE;

const VARIABLE: &str = "TROUPE_FAULTS";

/// Runs a [`Scenario`] once without faults, and then once for each of four faults at each write that the operator made.
///
/// | Fault | What happens |
/// |---|---|
/// | `crash-before` | The operator is killed before the server sees the write, and another is started |
/// | `crash-after` | The same, after the server has applied the write |
/// | `lost-reply` | The server applies the write, and the connection is cut |
/// | `stale-caches` | When the scenario is over, a successor takes over whose caches are from just before the write. They catch up once it has acted on them |
///
/// Each run must reach the same end state as the run without faults, and then write nothing for a second. A successor
/// with stale caches must also delete nothing that it did not create. Writes of Events and Leases get no faults.
///
/// The environment variable `TROUPE_FAULTS` overrides a [sample](Self::sample). Set it to `all`, or to [one
/// case](Failure::case) to replay.
#[must_use]
pub struct FaultTest<'a> {
    sandbox: &'a Sandbox,
    sample: Option<usize>,
    only: Option<String>,
    patience: Duration,
    may_write_on_restart: bool,
}

/// What a [`FaultTest`] that passed has tried.
#[derive(Debug)]
#[non_exhaustive]
pub struct Report {
    /// How many writes the undisturbed run made.
    pub writes: usize,
    /// The cases that passed.
    pub cases: Vec<String>,
    /// The cases that tested nothing because their run never made the write, for example because it was a retry.
    pub skipped: Vec<String>,
}

/// Why a [`FaultTest`] failed. It displays the fault, the write, what went wrong and how to replay it.
pub struct Failure {
    case: Option<String>,
    message: String,
}

impl<'a> FaultTest<'a> {
    /// A test of every fault at every write.
    pub fn new(sandbox: &'a Sandbox) -> Self {
        Self { sandbox, sample: None, only: None, patience: PATIENCE, may_write_on_restart: true }
    }

    /// Tries each fault at only this many writes, spread over the scenario. If all of a fault's cases are
    /// [skipped](Report::skipped), it is tried at other writes until it is injected once.
    pub fn sample(self, writes: usize) -> Self {
        Self { sample: Some(writes), ..self }
    }

    /// Tries [one case](Failure::case) only, whatever `TROUPE_FAULTS` says.
    pub fn only(self, case: impl Into<String>) -> Self {
        Self { only: Some(case.into()), ..self }
    }

    /// Sets how long the operator may take to reach the end state after the scenario has been played. The default is
    /// [`PATIENCE`]. Only a failing test waits that long.
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Also fails if the operator, restarted on the undisturbed end state, makes any write, even one that changes
    /// nothing.
    pub fn forbid_writes_on_restart(self) -> Self {
        Self { may_write_on_restart: false, ..self }
    }

    /// Runs the cases one after another, and stops at the first that fails.
    pub async fn run(self, scenario: &impl Scenario) -> Result<Report, Failure> {
        let asked = self.only.clone().or_else(|| env::var(VARIABLE).ok().filter(|value| !value.is_empty()));
        let only = asked.as_deref().filter(|asked| *asked != "all").map(str::parse::<Case>).transpose();
        let only = only.map_err(|error| Failure::without_case("cannot choose the cases", &error))?;
        let trial = Trial::new(self.sandbox, scenario, self.patience);
        let baseline = trial.undisturbed(self.may_write_on_restart).await;
        let baseline = baseline.map_err(|error| Failure::without_case("the undisturbed run failed", &error))?;

        let sample = self.sample.filter(|_| asked.is_none());
        let planned = only.map_or_else(|| Case::plan(&baseline.writes, sample), |case| vec![case]);
        let spare = sample.filter(|&writes| writes > 0).map(|_| Case::plan(&baseline.writes, None)).unwrap_or_default();
        let (mut cases, mut skipped) = (Vec::<&Case>::new(), Vec::new());
        for case in planned.iter().chain(spare.iter().filter(|case| !planned.contains(case))) {
            if !planned.contains(case) && cases.iter().any(|passed| passed.disturbance == case.disturbance) {
                continue;
            }
            match trial.disturbed(case, &baseline).await {
                (Some(_), Ok(())) => cases.push(case),
                (None, Ok(())) => skipped.push(case.to_string()),
                (write, Err(error)) => {
                    let what = match write {
                        Some(write) => format!("{} `{}`", case.disturbance.story(), describe(&write)),
                        None => "the run failed before its fault was injected".into(),
                    };
                    let message = format!("{case}: {what}, and then: {error:#}\nTo replay it, set {VARIABLE}={case}");
                    return Err(Failure { case: Some(case.to_string()), message });
                }
            }
        }
        if cases.is_empty() {
            let made: Vec<_> = baseline.writes.iter().map(describe).collect();
            let why = anyhow!("no run made a write that was asked for; the undisturbed one made {made:?}");
            return Err(Failure::without_case("nothing was tested", &why));
        }
        Ok(Report { writes: baseline.writes.len(), cases: cases.iter().map(ToString::to_string).collect(), skipped })
    }
}

impl Failure {
    /// The case that failed, such as `crash-after:patch:deployments/status:2`: the fault, and the second write with that
    /// verb and resource. `None` if the test did not get that far.
    pub fn case(&self) -> Option<&str> {
        self.case.as_deref()
    }

    fn without_case(what: &str, error: &anyhow::Error) -> Self {
        Self { case: None, message: format!("{what}: {error:#}") }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

/// As `Display`, since `unwrap` prints this.
impl fmt::Debug for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}
