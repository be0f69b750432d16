//! Carries out each CronJob's plan.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use serde_json::{Value, json};
use troupe_actors::kube::{Resource, ResourceExt};
use troupe_actors::{Context, Controller, Crd, Error, Next, Reader, Setup, StatusWriter, Writer};

use crate::api::{CronJobStatus, v1::CronJob, v2};
use crate::plan::{Run, State, plan};
use crate::webhooks;

pub struct CronJobs {
    cached: Reader<Job>,
    jobs: Writer<Job>,
    status: StatusWriter<CronJob>,
}

impl Controller for CronJobs {
    type Object = CronJob;
    const NAME: &str = "cronjob";
    const WEBHOOKS: bool = true;

    fn setup(s: &mut Setup<Self>) -> Self {
        s.installs(Crd::of::<CronJob>);
        s.converts::<v2::CronJob, CronJob>(v2::to_v1, v2::from_v1);
        s.defaults::<CronJob>(webhooks::default);
        s.validates::<CronJob>(webhooks::validate);
        Self { cached: s.owns(), jobs: s.writes(), status: s.status() }
    }

    async fn reconcile(&self, cron_job: Arc<CronJob>, cx: &Context) -> Result<Next, Error> {
        let (meta, now) = (cron_job.meta(), cx.now().as_second());
        let owned = self.cached.owned_by(meta.uid.as_deref().unwrap_or_default());
        let jobs: Vec<_> = owned.into_iter().flatten().filter_map(|job| Some((run_of(&job)?, job))).collect();
        let runs: Vec<Run> = jobs.iter().map(|(run, _)| *run).collect();

        // Take the last run from the Jobs too, in case the last reconcile stopped between creating one and writing the
        // status.
        let old = cron_job.status.clone().unwrap_or_default();
        let recorded = old.last_schedule_time.as_ref().map(|time| time.0.as_second());
        let last = runs.iter().map(|(due, _)| *due).chain(recorded).max();
        let created = meta.creation_timestamp.as_ref().map_or(now, |time| time.0.as_second());
        let plan = plan(&cron_job.spec, &runs, last.unwrap_or(created), now).map_err(Error::terminal)?;

        // The status comes first, so that a run is on record before its Job can be deleted.
        let active = jobs.iter().filter(|((_, state), _)| *state == State::Active).map(|(_, job)| job.name_any());
        let last_schedule_time = last.map(Timestamp::from_second).transpose()?.map(Time);
        let status = CronJobStatus { active: active.collect(), last_schedule_time };
        if status != old {
            self.status.apply(cx, meta, json!(status)).await?;
        }
        for (_, job) in jobs.iter().filter(|((due, _), _)| plan.delete.contains(due)) {
            self.jobs.delete(cx, job.meta()).await?;
        }
        if let Some(due) = plan.start {
            self.jobs.create(cx, &job(&cron_job, due)).await?;
        }
        Ok(Next::After(Duration::from_secs(plan.next.abs_diff(now))))
    }
}

/// Builds the Job for a run. Its name contains the minute that it is due, so no run can start twice.
fn job(cron_job: &CronJob, due: i64) -> Value {
    let template = &cron_job.spec.runs.job_template;
    let metadata = json!({
        "namespace": cron_job.namespace(),
        "name": format!("{}-{}", cron_job.name_any(), due / 60),
        "ownerReferences": [cron_job.controller_owner_ref(&())],
        "labels": template["metadata"]["labels"],
        "annotations": template["metadata"]["annotations"],
    });
    json!({ "metadata": metadata, "spec": template["spec"] })
}

fn run_of(job: &Job) -> Option<Run> {
    let minute: u32 = job.name_any().rsplit('-').next()?.parse().ok()?;
    let conditions = job.status.iter().flat_map(|status| &status.conditions).flatten();
    let state = conditions.filter(|it| it.status == "True").find_map(|it| match it.type_.as_str() {
        "Complete" => Some(State::Succeeded),
        "Failed" => Some(State::Failed),
        _ => None,
    });
    Some((i64::from(minute) * 60, state.unwrap_or(State::Active)))
}

#[cfg(test)]
mod tests {
    use troupe_actors::testing::Harness;

    use super::*;

    #[test]
    fn a_due_run_gets_a_job_named_after_its_minute() {
        let mut harness = Harness::<CronJobs>::new();
        harness.set_time("1970-01-01T00:10:30Z".parse().unwrap());
        let metadata = json!({ "namespace": "shop", "name": "report", "creationTimestamp": "1970-01-01T00:01:00Z" });
        let spec = json!({ "schedule": "*/10 * * * *", "jobTemplate": { "spec": { "template": {} } } });
        let woken = harness.put(
            &json!({ "apiVersion": "batch.example.com/v1", "kind": "CronJob", "metadata": metadata, "spec": spec }),
        );

        let outcome = harness.reconcile(&woken[0]);
        assert_eq!(outcome.writes.iter().map(ToString::to_string).collect::<Vec<_>>(), ["create jobs shop/report-10"]);
        assert_eq!(outcome.result.unwrap(), Next::After(Duration::from_secs(570)));
    }
}
