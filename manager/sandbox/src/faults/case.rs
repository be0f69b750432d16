//! One fault at one write.

use std::fmt;
use std::str::FromStr;

use crate::audit::is_write;
use crate::proxy::{Match, Request};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Disturbance {
    CrashBefore,
    CrashAfter,
    LostReply,
    StaleCaches,
}

impl Disturbance {
    const ALL: [Self; 4] = [Self::CrashBefore, Self::CrashAfter, Self::LostReply, Self::StaleCaches];

    fn name(self) -> &'static str {
        match self {
            Self::CrashBefore => "crash-before",
            Self::CrashAfter => "crash-after",
            Self::LostReply => "lost-reply",
            Self::StaleCaches => "stale-caches",
        }
    }

    /// Describes the fault, as a phrase that is followed by the write.
    pub(super) fn story(self) -> &'static str {
        match self {
            Self::CrashBefore => "the operator was killed before the server saw",
            Self::CrashAfter => "the operator was killed after the server applied",
            Self::LostReply => "the reply was lost to",
            Self::StaleCaches => "a successor took over with caches from just before",
        }
    }
}

/// One fault at one write, written as `crash-after:patch:deployments/status:2`.
///
/// Writes are numbered per verb and resource, because concurrent workers make the overall order vary.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Case {
    pub(super) disturbance: Disturbance,
    /// `verb:resource`.
    target: String,
    /// From 1.
    ordinal: usize,
}

impl Case {
    /// Each disturbance at each of a run's writes, or at `sample` of them that are spread over the run.
    pub(super) fn plan(writes: &[Request], sample: Option<usize>) -> Vec<Self> {
        let targets: Vec<_> = writes.iter().map(target).collect();
        let count = sample.unwrap_or(usize::MAX).min(targets.len());
        let mut cases = Vec::new();
        for (turn, disturbance) in Disturbance::ALL.into_iter().enumerate() {
            // Each disturbance starts a little later than the last, so that a sample meets more of the writes.
            let offset = targets.len() * turn / Disturbance::ALL.len();
            cases.extend((0..count).map(|step| (step * targets.len() + offset) / count).map(|index| {
                let ordinal = targets[..=index].iter().filter(|earlier| **earlier == targets[index]).count();
                Self { disturbance, target: targets[index].clone(), ordinal }
            }));
        }
        cases
    }

    pub(super) fn write(&self) -> Match {
        let wanted = self.target.clone();
        fault_points().and(move |request| target(request) == wanted).skip(self.ordinal - 1).times(1)
    }
}

/// The writes that show that an operator is still active. Leases are renewed for ever and reviews store nothing, so
/// neither counts.
pub(super) fn writes() -> Match {
    Match::any().and(|request| {
        let stores = !request.uri.contains("dryRun=")
            && !request.resource.ends_with("accessreviews")
            && request.resource != "tokenreviews";
        is_write(request.verb) && stores && request.resource != "leases"
    })
}

/// The writes at which faults are injected. Events are left out: they are best effort, and not part of the state.
pub(super) fn fault_points() -> Match {
    writes().and(|request| request.resource != "events")
}

fn target(request: &Request) -> String {
    format!("{}:{}/{}", request.verb, request.resource, request.subresource).trim_end_matches('/').to_owned()
}

/// As in `patch deployments/status web`.
pub(super) fn describe(write: &Request) -> String {
    format!("{} {}", target(write).replace(':', " "), write.object).trim_end().to_owned()
}

impl fmt::Display for Case {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}:{}", self.disturbance.name(), self.target, self.ordinal)
    }
}

impl FromStr for Case {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let parse = || {
            let [name, verb, resource, ordinal] = text.split(':').collect::<Vec<_>>().try_into().ok()?;
            let disturbance = Disturbance::ALL.into_iter().find(|disturbance| disturbance.name() == name)?;
            let ordinal = ordinal.parse().ok().filter(|&ordinal| ordinal > 0 && is_write(verb))?;
            Some(Self { disturbance, target: format!("{verb}:{resource}"), ordinal })
        };
        let names = Disturbance::ALL.map(Disturbance::name).join(", ");
        parse().ok_or_else(|| {
            anyhow::anyhow!("{text:?} is not a case such as crash-after:create:secrets:1; the faults are {names}")
        })
    }
}

#[cfg(test)]
mod tests {
    use http::Method;

    use super::*;

    fn planned(sample: Option<usize>) -> Vec<String> {
        let write =
            |number| Request::new(number, &Method::PATCH, ["/api/v1/nodes/a", "/api/v1/nodes/a/status"][number % 2]);
        Case::plan(&(0..4).map(write).collect::<Vec<_>>(), sample).iter().map(Case::to_string).collect()
    }

    #[test]
    fn the_full_plan_has_each_fault_at_each_write_and_a_sample_is_spread_over_them() {
        let mut all = planned(None);
        assert_eq!(all, planned(Some(100)));
        assert!(all.iter().all(|name| name.parse::<Case>().unwrap().to_string() == *name));
        all.dedup();
        assert_eq!(all.len(), 16);
        let sample = [
            "crash-before:patch:nodes:1",
            "crash-after:patch:nodes/status:1",
            "lost-reply:patch:nodes:2",
            "stale-caches:patch:nodes/status:2",
        ];
        assert_eq!(planned(Some(1)), sample);
    }

    #[test]
    fn a_text_that_is_no_case_is_refused() {
        for text in
            ["", "crash:create:pods:1", "lost-reply:get:pods:1", "lost-reply:create:pods:0", "lost-reply:create:1"]
        {
            assert!(text.parse::<Case>().unwrap_err().to_string().contains("is not a case"), "{text}");
        }
    }
}
