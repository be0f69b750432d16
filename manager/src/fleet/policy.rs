//! How fast a fleet may roll out: its validated RolloutPolicy, and the annotations with which users steer a rollout.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::core::{Selector, SelectorExt};
use troupe_actors::config::Value as _;

use super::template::selector;
use crate::api::{self, OnFailure, Promotion, RolloutPolicySpec, keys};

/// The wave of the pools that no other selects.
const REST: &str = "rest";

pub enum Pace {
    AtOnce,
    /// By the annotation `max-unavailable-pools`.
    Limited(Limit),
    Policy(Policy),
    /// The named policy is missing, unreadable or invalid. The text says which.
    Unknown(String),
}

pub struct Policy {
    /// The waves in order. The last is [`REST`].
    pub waves: Vec<Wave>,
    pub max_unavailable: Limit,
    pub progress_deadline: Duration,
    pub rolls_back: bool,
    pub max_offline: Limit,
    pub max_deletions: Option<Limit>,
}

pub struct Wave {
    pub name: String,
    selector: Selector,
    pub max_unavailable: Option<Limit>,
    pub soak: Duration,
    pub is_manual: bool,
}

/// A number of pools, or a percentage of them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    Count(usize),
    Percent(usize),
}

impl Limit {
    fn parse(text: &str) -> Option<Self> {
        match text.strip_suffix('%') {
            Some(percent) => percent.parse().ok().filter(|percent| *percent <= 100).map(Self::Percent),
            None => text.parse().ok().map(Self::Count),
        }
    }

    /// The limit for this many pools. A percentage is rounded down, but to at least 1 unless it is `0%`.
    pub fn of(self, pools: usize) -> usize {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => (pools * percent / 100).max(percent.min(1)),
        }
    }
}

impl Pace {
    /// `policy` is the one that the annotations name, or why it is unavailable. The error is a message for the user.
    pub fn new(
        annotations: &BTreeMap<String, String>,
        policy: Option<Result<&RolloutPolicySpec, &String>>,
    ) -> Result<Self, String> {
        let name = annotations.get(keys::ROLLOUT_POLICY).map_or("", String::as_str);
        match (policy, annotations.get(keys::MAX_UNAVAILABLE_POOLS)) {
            (Some(policy), _) => Ok(match policy.map_err(String::clone).and_then(Policy::new) {
                Ok(policy) => Self::Policy(policy),
                Err(why) => Self::Unknown(format!(
                    "the RolloutPolicy {name:?} {why}, so no pod is restarted and no workload deleted"
                )),
            }),
            (None, None) => Ok(Self::AtOnce),
            (None, Some(text)) => {
                Limit::parse(text).filter(|limit| limit.of(1) > 0).map(Self::Limited).ok_or_else(|| {
                    format!(
                        "the annotation {} must be a number from 1 or a percentage from 1% to 100%, and is {text:?}",
                        keys::MAX_UNAVAILABLE_POOLS
                    )
                })
            }
        }
    }

    pub fn policy(&self) -> Option<&Policy> {
        match self {
            Self::Policy(policy) => Some(policy),
            _ => None,
        }
    }
}

impl Policy {
    fn new(spec: &RolloutPolicySpec) -> Result<Self, String> {
        Self::check(spec).map_err(|why| format!("is invalid ({why})"))
    }

    fn check(spec: &RolloutPolicySpec) -> Result<Self, String> {
        let wave = |wave: &api::Wave| {
            Ok::<_, String>(Wave {
                name: wave.name.clone(),
                selector: selector::parse("nodepoolSelector", Some(&wave.nodepool_selector))?,
                max_unavailable: limit("maxUnavailable", wave.max_unavailable.as_ref(), 1)?,
                soak: duration("soak", wave.soak.as_deref().unwrap_or("0s"))?,
                is_manual: wave.promotion == Promotion::Manual,
            })
        };
        let rest = api::Wave { name: REST.into(), ..api::Wave::default() };
        let default = IntOrString::String(RolloutPolicySpec::DEFAULT_MAX_UNAVAILABLE.into());
        let deadline = spec.progress_deadline.as_deref().unwrap_or(RolloutPolicySpec::DEFAULT_PROGRESS_DEADLINE);
        Ok(Self {
            waves: spec.waves.iter().chain([&rest]).map(wave).collect::<Result<_, _>>()?,
            max_unavailable: limit("maxUnavailable", spec.max_unavailable.as_ref().or(Some(&default)), 1)?
                .unwrap_or(Limit::Count(1)),
            progress_deadline: duration("progressDeadline", deadline)?,
            rolls_back: spec.on_failure == OnFailure::Rollback,
            max_offline: limit("maxOffline", spec.max_offline.as_ref(), 0)?.unwrap_or(Limit::Count(0)),
            max_deletions: limit("maxDeletions", spec.max_deletions.as_ref(), 0)?,
        })
    }

    pub fn wave_of(&self, labels: &BTreeMap<String, String>) -> usize {
        self.waves.iter().position(|wave| wave.selector.matches(labels)).unwrap_or_default()
    }
}

fn limit(field: &str, given: Option<&IntOrString>, least: usize) -> Result<Option<Limit>, String> {
    let parse = |given: &IntOrString| match given {
        IntOrString::Int(count) => usize::try_from(*count).ok().map(Limit::Count),
        IntOrString::String(text) => Limit::parse(text).filter(|_| text.ends_with('%')),
    };
    let checked = given.map(|given| parse(given).filter(|limit| limit.of(1) >= least));
    checked.map(|it| it.ok_or_else(|| format!("{field} must be a number or a percentage from {least}"))).transpose()
}

fn duration(field: &str, text: &str) -> Result<Duration, String> {
    Duration::parse(text).map_err(|why| format!("{field}: {why}"))
}

/// The annotations with which users steer a rollout. A promotion or skip applies only to the release that it names.
#[derive(Default)]
pub struct Orders {
    pub is_paused: bool,
    /// `WAVE@RELEASE`.
    promoted: String,
    /// `POOL,POOL@RELEASE`.
    skipped: String,
    pub approved_deletions: Option<String>,
}

impl Orders {
    pub fn new(annotations: &BTreeMap<String, String>) -> Self {
        let get = |key| annotations.get(key).map(|value| value.trim().to_owned());
        Self {
            is_paused: get(keys::ROLLOUT_PAUSED).is_some_and(|value| value == "true"),
            promoted: get(keys::PROMOTED).unwrap_or_default(),
            skipped: get(keys::SKIPPED).unwrap_or_default(),
            approved_deletions: get(keys::APPROVED_DELETIONS),
        }
    }

    /// The last wave that has been promoted.
    pub fn promoted(&self, release: &str) -> Option<&str> {
        self.promoted.strip_suffix(release)?.strip_suffix('@')
    }

    pub fn skipped(&self, release: &str) -> BTreeSet<&str> {
        let pools = self.skipped.strip_suffix(release).and_then(|rest| rest.strip_suffix('@'));
        pools.into_iter().flat_map(|pools| pools.split(',')).map(str::trim).collect()
    }
}
