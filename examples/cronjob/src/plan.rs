//! Which Job to start and which to delete. Times are seconds since 1970.

use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};
use jiff::{Timestamp, tz::TimeZone};

use crate::api::{ConcurrencyPolicy, v1::CronJobSpec};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Active,
    Succeeded,
    Failed,
}

/// A Job that exists, known by the time that it was due.
pub type Run = (i64, State);

#[derive(Debug, PartialEq)]
pub struct Plan {
    pub start: Option<i64>,
    pub delete: Vec<i64>,
    pub next: i64,
}

pub fn parse(schedule: &str) -> Result<Cron, String> {
    if schedule.split_whitespace().count() != 5 {
        return Err(format!("{schedule:?} does not have five fields"));
    }
    let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).build();
    parser.parse(schedule).map_err(|error| format!("{schedule:?} is not a schedule: {error}"))
}

/// `since` is the time of the last run, or else of the CronJob's creation. Of several missed runs, only the last is made up.
pub fn plan(spec: &CronJobSpec, runs: &[Run], since: i64, now: i64) -> Result<Plan, String> {
    let cron = parse(&spec.schedule)?;
    let clock = Timestamp::from_second(now).map_err(|error| error.to_string())?.to_zoned_datetime(TimeZone::UTC);
    let [due, next] = [cron.find_previous_occurrence(&clock, true), cron.find_next_occurrence(&clock, false)]
        .map(|time| time.map(|time| time.timestamp().as_second()).map_err(|error| format!("it never runs: {error}")));
    let (due, next, spec) = (due?, next?, &spec.runs);

    let newest_first = |wanted| {
        let mut times: Vec<_> = runs.iter().filter(|(_, state)| *state == wanted).map(|(time, _)| *time).collect();
        times.sort_by(|a, b| b.cmp(a));
        times
    };
    let beyond = |state, limit: Option<u32>| newest_first(state).into_iter().skip(limit.unwrap_or(u32::MAX) as usize);
    let mut delete: Vec<_> = beyond(State::Succeeded, spec.successful_jobs_history_limit).collect();
    delete.extend(beyond(State::Failed, spec.failed_jobs_history_limit));

    let (active, policy) = (newest_first(State::Active), spec.concurrency_policy);
    let is_late = spec.starting_deadline_seconds.is_some_and(|deadline| now - due > deadline.into());
    let is_held = spec.suspend == Some(true) || (policy == Some(ConcurrencyPolicy::Forbid) && !active.is_empty());
    let start = (due > since && !is_late && !is_held).then_some(due);
    if start.is_some() && policy == Some(ConcurrencyPolicy::Replace) {
        delete.extend(active);
    }
    Ok(Plan { start, delete, next })
}

#[cfg(test)]
mod tests {
    use super::{State::*, *};
    use crate::api::Runs;

    /// For a schedule of every ten minutes, half a minute after the third run was due.
    fn planned(runs: Runs, existing: &[Run], since: i64) -> (Option<i64>, Vec<i64>) {
        let plan = plan(&CronJobSpec { schedule: "*/10 * * * *".into(), runs }, existing, since, 1830).unwrap();
        assert_eq!(plan.next, 2400);
        (plan.start, plan.delete)
    }

    #[test]
    fn only_the_last_missed_run_starts_and_only_once() {
        assert_eq!(planned(Runs::default(), &[], 0).0, Some(1800));
        assert_eq!(planned(Runs::default(), &[], 1800).0, None);
    }

    #[test]
    fn a_suspension_or_a_missed_deadline_starts_nothing() {
        assert_eq!(planned(Runs { suspend: Some(true), ..Runs::default() }, &[], 0).0, None);
        let within = |seconds| Runs { starting_deadline_seconds: Some(seconds), ..Runs::default() };
        assert_eq!([29, 30].map(|seconds| planned(within(seconds), &[], 0).0), [None, Some(1800)]);
    }

    #[test]
    fn the_policy_decides_about_a_run_that_goes_on() {
        let with =
            |policy| planned(Runs { concurrency_policy: Some(policy), ..Runs::default() }, &[(1200, Active)], 1200);
        assert_eq!(with(ConcurrencyPolicy::Allow), (Some(1800), vec![]));
        assert_eq!(with(ConcurrencyPolicy::Forbid), (None, vec![]));
        assert_eq!(with(ConcurrencyPolicy::Replace), (Some(1800), vec![1200]));
    }

    #[test]
    fn the_oldest_finished_runs_go() {
        let limits =
            Runs { successful_jobs_history_limit: Some(1), failed_jobs_history_limit: Some(0), ..Runs::default() };
        let existing = [(0, Succeeded), (600, Failed), (1200, Succeeded), (1800, Active)];
        assert_eq!(planned(limits, &existing, 1800), (None, vec![0, 600]));
    }
}
