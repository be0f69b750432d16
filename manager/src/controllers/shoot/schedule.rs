//! Decides whether a Shoot should be hibernated. The most recent event wins: a change of `hibernation.enabled`, or a
//! schedule's start or end.

use croner::parser::{CronParser, Seconds, Year};
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};

use super::credentials::whole_seconds;
use crate::api::{Hibernation, HibernationStatus};

#[derive(Debug, PartialEq)]
pub(super) struct Sleep {
    pub(super) asleep: bool,
    /// When a schedule next starts or ends.
    pub(super) next: Option<Timestamp>,
    /// What to keep in the status. Nothing is needed without schedules.
    pub(super) memory: Option<HibernationStatus>,
}

pub(super) fn decide(spec: &Hibernation, memory: Option<&HibernationStatus>, now: Timestamp) -> Result<Sleep, String> {
    let observed = spec.enabled.map_or("unset".into(), |enabled| enabled.to_string());
    let since = memory.filter(|memory| memory.observed == observed).map_or(whole_seconds(now), |memory| memory.since.0);
    let (mut past, mut future) = (Vec::new(), Vec::new());
    for schedule in &spec.schedules {
        let zone = schedule.location.as_deref().unwrap_or("UTC");
        let local = jiff::Timestamp::from_second(now.as_second()).and_then(|now| now.in_tz(zone));
        let local = local.map_err(|_| format!("the time zone {zone:?} of a hibernation schedule is unknown"))?;
        for (text, asleep) in [(&schedule.start, true), (&schedule.end, false)] {
            let Some(text) = text else { continue };
            let invalid = |error| format!("the hibernation schedule {text:?} is invalid: {error}");
            let cron = parser().parse(text).map_err(invalid)?;
            past.push((cron.find_previous_occurrence(&local, true).map_err(invalid)?.timestamp().as_second(), asleep));
            future.push(cron.find_next_occurrence(&local, false).map_err(invalid)?.timestamp().as_second());
        }
    }
    // If a start and an end coincide, waking wins.
    let last = past.into_iter().filter(|(at, _)| *at > since.as_second()).max_by_key(|&(at, asleep)| (at, !asleep));
    Ok(Sleep {
        asleep: last.map_or(spec.enabled == Some(true), |(_, asleep)| asleep),
        next: future.into_iter().min().and_then(|next| Timestamp::from_second(next).ok()),
        memory: (!spec.schedules.is_empty()).then_some(HibernationStatus { observed, since: Time(since) }),
    })
}

/// The first time on a backup's schedule after this one.
pub(super) fn next_after(cron: &str, time: Timestamp) -> Result<Timestamp, String> {
    let invalid = |error: &dyn std::fmt::Display| format!("the backup schedule {cron:?} is invalid: {error}");
    let time = jiff::Timestamp::from_second(time.as_second()).map_err(|error| invalid(&error))?;
    let next = parser()
        .parse(cron)
        .and_then(|cron| cron.find_next_occurrence(&time.to_zoned_datetime(jiff::tz::TimeZone::UTC), false));
    Timestamp::from_second(next.map_err(|error| invalid(&error))?.timestamp().as_second())
        .map_err(|error| invalid(&error))
}

fn parser() -> CronParser {
    CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).build()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// Decides at each time in turn, with each flag, carrying the memory along.
    fn story(schedule: Value, steps: &[(&str, Option<bool>)]) -> Result<Vec<Sleep>, String> {
        let mut sleeps: Vec<Sleep> = Vec::new();
        for (time, enabled) in steps {
            let spec = serde_json::from_value(json!({ "enabled": enabled, "schedules": [schedule] })).unwrap();
            let memory = sleeps.last().and_then(|sleep| sleep.memory.as_ref());
            sleeps.push(decide(&spec, memory, format!("2026-{time}Z").parse().unwrap())?);
        }
        Ok(sleeps)
    }

    fn asleep(schedule: Value, steps: &[(&str, Option<bool>)]) -> Vec<bool> {
        story(schedule, steps).unwrap().iter().map(|sleep| sleep.asleep).collect()
    }

    #[test]
    fn a_schedule_follows_the_clock_of_its_zone_in_winter_and_summer() {
        let nights = json!({ "start": "0 20 * * *", "end": "0 8 * * *", "location": "Europe/Berlin" });
        let times = ["01-05T18:59", "01-05T19:00", "01-06T06:59", "01-06T07:00", "07-01T17:59", "07-01T18:00"];
        let steps = times.map(|time| (time, None));
        assert_eq!(asleep(nights.clone(), &steps), [false, true, true, false, false, true]);
        assert_eq!(story(nights, &steps).unwrap()[1].next, "2026-01-06T07:00Z".parse().ok());
    }

    #[test]
    fn a_change_of_the_flag_holds_until_the_schedule_speaks_again() {
        let steps =
            [("01-05T12:00", None), ("01-05T21:00", None), ("01-05T22:00", Some(false)), ("01-06T20:00", Some(false))];
        assert_eq!(asleep(json!({ "start": "0 20 * * *" }), &steps), [false, true, false, true]);
        let steps = [("01-05T12:00", Some(true)), ("01-06T08:00", Some(true))];
        assert_eq!(asleep(json!({ "end": "0 8 * * *" }), &steps), [true, false]);
    }

    #[test]
    fn a_bad_schedule_is_named() {
        let error = |schedule| story(schedule, &[("01-05T12:00", None)]).unwrap_err();
        assert!(error(json!({ "start": "0 25 * * *" })).contains("0 25 * * *"));
        assert!(error(json!({ "start": "0 8 * * *", "location": "Mars/Olympus" })).contains("Mars/Olympus"));
    }
}
