//! Chooses the Seed for a Shoot.

mod capacity;
mod distance;
#[cfg(test)]
mod tests;

use std::fmt;

use kube::ResourceExt;
use kube::core::{Selector, SelectorExt};
use troupe_actors::config::{Setting, Value};

pub use self::capacity::CapacityTracker;
use super::report::LONGEST_MESSAGE;
use crate::api::{ExtendedSeed, ExtendedShoot, Purpose, SeedTaint};

pub(super) static STRATEGY: Setting<Strategy> = Setting::new(
    "shoot-placement-strategy",
    "SameRegion",
    "Where a Shoot may be placed: SameRegion, or MinimalDistance for the nearest region that has a suitable Seed",
);

/// How a Shoot's region restricts its placement.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Strategy {
    /// The Seed must be in the Shoot's region.
    SameRegion,
    /// The Seed whose region has the most similar name is preferred.
    MinimalDistance,
}

impl Value for Strategy {
    const PLACEHOLDER: &'static str = "STRATEGY";

    fn parse(text: &str) -> Result<Self, String> {
        match text.trim() {
            "SameRegion" => Ok(Self::SameRegion),
            "MinimalDistance" => Ok(Self::MinimalDistance),
            other => Err(format!("{other:?} is neither SameRegion nor MinimalDistance")),
        }
    }
}

/// Why one Seed cannot take a Shoot. The first that applies is given, in this order.
#[derive(Debug, PartialEq, thiserror::Error)]
enum Objection<'a> {
    #[error("is being deleted")]
    Deleting,
    #[error("is not visible to placement")]
    Invisible,
    #[error("is not ready")]
    NotReady,
    #[error("does not match seedSelector")]
    Selector,
    #[error("has the provider {0}")]
    Provider(&'a str),
    #[error("has the taint {0}, which is not tolerated")]
    Taint(&'a str),
    #[error("does not allow the Shoot's dns.domain")]
    Domain,
    #[error("is full, with a capacity of {0}")]
    Full(u32),
    #[error("is in the region {0}")]
    Region(&'a str),
}

/// Each Seed's reason for not taking a Shoot.
#[derive(Debug)]
pub struct Unplaceable<'a>(Vec<(&'a str, Objection<'a>)>);

impl fmt::Display for Unplaceable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return f.write_str("there is no Seed");
        }
        let mut text = String::from("no Seed can take the Shoot");
        for (at, (seed, objection)) in self.0.iter().enumerate() {
            let reason = format!("{} {seed} {objection}", if at == 0 { ':' } else { ';' });
            if text.len() + reason.len() + "; and 999999 more".len() > LONGEST_MESSAGE {
                return write!(f, "{text}; and {} more", self.0.len() - at);
            }
            text += &reason;
        }
        f.write_str(&text)
    }
}

/// Chooses among the Seeds that can take the Shoot: the nearest, then the least used, then the first by name.
pub fn choose<'a>(
    shoot: &ExtendedShoot,
    seeds: impl IntoIterator<Item = &'a ExtendedSeed>,
    usage: &CapacityTracker,
    strategy: Strategy,
) -> Result<&'a str, Unplaceable<'a>> {
    let demand = Demand::of(shoot, strategy);
    let (mut ranks, mut objections) = (Vec::new(), Vec::new());
    for seed in seeds {
        let name = seed.metadata.name.as_deref().unwrap_or_default();
        if shoot.spec.seed_name.as_ref().is_some_and(|named| named != name) {
            continue;
        }
        let used = usage.used(name);
        match demand.check(seed, used) {
            Ok(()) => ranks.push((demand.distance(seed), used, name)),
            Err(objection) => objections.push((name, objection)),
        }
    }
    ranks.into_iter().min().map(|(.., name)| name).ok_or_else(|| {
        objections.sort_unstable_by_key(|(name, _)| *name);
        Unplaceable(objections)
    })
}

/// What a Shoot asks of a Seed.
struct Demand<'a> {
    shoot: &'a ExtendedShoot,
    /// `None` for a malformed selector, which matches nothing.
    selector: Option<Selector>,
    /// `None` if the region plays no part.
    strategy: Option<Strategy>,
}

impl<'a> Demand<'a> {
    fn of(shoot: &'a ExtendedShoot, strategy: Strategy) -> Self {
        let labels = shoot.spec.seed_selector.as_ref().map(|selector| selector.labels.clone());
        Self {
            shoot,
            selector: labels.unwrap_or_default().try_into().ok(),
            strategy: (shoot.spec.purpose != Purpose::Testing).then_some(strategy),
        }
    }

    fn check<'s>(&self, seed: &'s ExtendedSeed, used: u32) -> Result<(), Objection<'s>> {
        let (wanted, offered) = (&self.shoot.spec, &seed.spec);
        let capacity = offered.capacity.as_ref().and_then(|capacity| capacity.shoots);
        Err(if seed.metadata.deletion_timestamp.is_some() {
            Objection::Deleting
        } else if !offered.settings.scheduling.visible && wanted.seed_name.is_none() {
            Objection::Invisible
        } else if !seed.is_ready() {
            Objection::NotReady
        } else if !self.selector.as_ref().is_some_and(|selector| selector.matches(seed.labels())) {
            Objection::Selector
        } else if !self.accepts_provider(&offered.provider.type_) {
            Objection::Provider(&offered.provider.type_)
        } else if let Some(taint) = offered.taints.iter().find(|taint| !self.tolerates(taint)) {
            Objection::Taint(&taint.key)
        } else if self.shoot.extensions.dns.domain.as_ref().is_some_and(|domain| !seed.allows_domain(domain)) {
            Objection::Domain
        } else if let Some(capacity) = capacity.filter(|&capacity| used >= capacity) {
            Objection::Full(capacity)
        } else if self.strategy == Some(Strategy::SameRegion) && offered.provider.region != wanted.region {
            Objection::Region(&offered.provider.region)
        } else {
            return Ok(());
        })
    }

    fn accepts_provider(&self, provider: &str) -> bool {
        match &self.shoot.spec.seed_selector {
            Some(selector) if !selector.provider_types.is_empty() => {
                selector.provider_types.iter().any(|listed| listed == provider || listed == "*")
            }
            _ => provider == self.shoot.spec.provider.type_,
        }
    }

    fn tolerates(&self, taint: &SeedTaint) -> bool {
        let mut tolerations = self.shoot.spec.tolerations.iter();
        tolerations.any(|given| given.key == taint.key && (taint.value.is_none() || given.value == taint.value))
    }

    fn distance(&self, seed: &ExtendedSeed) -> usize {
        let (wanted, offered) = (&self.shoot.spec, &seed.spec.provider);
        let regions = match self.strategy {
            Some(Strategy::MinimalDistance) => distance::between(&wanted.region, &offered.region),
            _ => 0,
        };
        regions + if wanted.provider.type_ == offered.type_ { 0 } else { 2 }
    }
}
