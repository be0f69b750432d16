//! Defaults and validation.

use k8s_openapi::api::batch::v1::JobTemplateSpec;
use serde::Deserialize;
use troupe_actors::{Admission, Error, Verdict, kube::ResourceExt};

use crate::api::{ConcurrencyPolicy, v1::CronJob};
use crate::plan;

/// A Job's name has at most 63 characters, and the time of its run takes up to 11.
const LONGEST_NAME: usize = 52;

pub fn default(cron_job: &mut CronJob) {
    let runs = &mut cron_job.spec.runs;
    runs.concurrency_policy.get_or_insert(ConcurrencyPolicy::Allow);
    runs.suspend.get_or_insert(false);
    runs.successful_jobs_history_limit.get_or_insert(3);
    runs.failed_jobs_history_limit.get_or_insert(1);
}

pub async fn validate(request: Admission<CronJob>) -> Result<Verdict, Error> {
    let (mut verdict, spec) = (Verdict::default(), &request.object.spec);
    // Allow an unchanged spec, so that an object that predates a rule can still have its finalizers removed.
    if request.old.is_some_and(|old| old.spec == *spec) {
        return Ok(verdict);
    }
    if request.object.name_any().len() > LONGEST_NAME {
        verdict.deny("metadata.name", format!("it may have at most {LONGEST_NAME} characters"));
    }
    if let Err(why) = plan::parse(&spec.schedule) {
        verdict.deny("spec.schedule", why);
    }
    match JobTemplateSpec::deserialize(&spec.runs.job_template) {
        Ok(template) if template.spec.is_none() => verdict.deny("spec.jobTemplate.spec", "it is required"),
        Ok(_) => {}
        Err(why) => verdict.deny("spec.jobTemplate", why),
    }
    if spec.runs.starting_deadline_seconds.is_some_and(|seconds| seconds < 10) {
        verdict.warn("spec.startingDeadlineSeconds: with less than 10, a change of leader can skip a run");
    }
    Ok(verdict)
}
