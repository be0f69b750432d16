//! Checks that block a plan: a namespace of another Shoot, lost keys or data, or a version that would damage the data.

use super::{Action, Check, Problem, Stage, Step, build::Situation, change, missing};
use crate::{
    api::Shoot,
    controllers::shoot::{
        blueprint::Version,
        credentials::{ROOTS, is_fresh},
        manifests::{self, Addresses},
        members::Member,
        object::{Kind, is_deleting},
        pki::Roots,
    },
};

impl Situation<'_> {
    pub(super) fn namespace(self) -> Check {
        let home = &self.blueprint.home;
        let name = &home.namespace;
        let is_abandoned = self.identity.is_some() && self.identity == self.blueprint.abandon.as_deref();
        let may_be_new = self.identity.is_none() || self.restore.is_some();
        match self.seed.get(&home.namespace_id()) {
            Some(namespace) if !home.may_use(namespace) => {
                let message = format!(
                    "The namespace {name} on the Seed is not this Shoot's. To hand it over, the Seed's administrator \
                     annotates it with {}={}",
                    Shoot::ADOPT,
                    home.uid
                );
                return Err(Step::Blocked(Problem::new("NamespaceTaken", message)));
            }
            Some(namespace) if is_deleting(namespace) && (is_abandoned || may_be_new) => {
                return Err(Step::Wait(Stage::new(2, "the old namespace to go")));
            }
            Some(_) if is_abandoned => return Err(self.abandon()),
            None if is_abandoned => return Err(self.unless_hosting(Step::Forget)),
            namespace if namespace.is_none_or(is_deleting) && !may_be_new => {
                return Err(self.lost("NamespaceLost", &format!("The namespace {name} on the Seed was deleted")));
            }
            _ => {}
        }
        change(Stage::new(5, "the namespace"), missing(self.seed, [manifests::namespace(home)]))
    }

    /// Blocks a downgrade or a skipped minor version. The schema checks this for Kubernetes, but cannot for adopted or
    /// restored data, or for etcd, whose version comes from the manager's configuration.
    pub(super) fn versions(self) -> Check {
        let skew = |program, ran: &str, wanted: &str| {
            let message = format!(
                "The data was written by {program} {ran}, which cannot be followed by {wanted}. Downgrading and \
                 skipping a minor version are not supported"
            );
            Err(Step::Blocked(Problem::new("VersionSkew", message)))
        };
        let (wanted, etcd) = (self.blueprint.version, &self.blueprint.release.etcd);
        if let Some(ran) = self.record.version.as_deref().and_then(Version::parse)
            && (wanted < ran || wanted.minor > ran.minor + 1)
        {
            return skew("Kubernetes", &ran.to_string(), &wanted.to_string());
        }
        let minor = |tag| manifests::etcd_release(tag).map(|(minor, _)| minor);
        match self.record.etcd_version.as_deref().and_then(|tag| Some((tag, minor(tag)?, minor(etcd)?))) {
            Some((tag, old, new)) if new < old || new > old + 1 => skew("etcd", tag, etcd),
            _ => Ok(()),
        }
    }

    pub(super) fn roots(self) -> Check<Roots> {
        let home = &self.blueprint.home;
        let (id, stage) = (home.id(Kind::Secret, ROOTS), Stage::new(10, "the root keys"));
        let lost = |how: &str| self.lost("KeysLost", &format!("The {id} on the Seed {how}"));
        let Some(secret) = self.seed.get(&id) else {
            let claim = home.id(Kind::PersistentVolumeClaim, self.record.members.claim(Member::A));
            let were_used = self.identity.is_some() || self.record.keys.is_some() || self.seed.get(&claim).is_some();
            return Err(if were_used {
                lost("is missing, with the authorities and the encryption key")
            } else {
                Step::Change(stage, vec![Action::GenerateRoots])
            });
        };
        let roots = Roots::read(secret).map_err(|error| lost(&format!("is damaged: {error}")))?;
        if self.record.keys.as_ref().is_some_and(|known| !roots.has_keys(known)) {
            return Err(lost("holds keys that do not match the fingerprint in the ConfigMap record"));
        }
        change(stage, (!is_fresh(secret, self.renewal_clock())).then_some(Action::RenewRoots))?;
        Ok(roots)
    }

    pub(super) fn answered(&self, addresses: &Addresses) -> Check<&str> {
        let url = addresses.external.url();
        match (self.answer, self.identity) {
            (None, _) => Err(Step::Wait(Stage::new(70, format!("an answer from {url}")))),
            (Some(answer), Some(identity)) if answer != identity => {
                Err(self.lost("DataLost", &format!("etcd holds the cluster {answer} in place of {identity}")))
            }
            (Some(answer), _) => Ok(answer),
        }
    }

    /// Blocks on a loss, unless the owner has asked to start afresh. That annotation names the cluster to give up, so
    /// leaving it in place cannot harm the next cluster.
    pub(super) fn lost(self, reason: &'static str, what: &str) -> Step {
        let name = self.identity.unwrap_or(&self.blueprint.home.uid);
        if self.blueprint.abandon.as_deref() == Some(name) {
            return self.abandon();
        }
        let restore = if self.last_backup.is_some() { "Run `troupe shoot restore`" } else { "Restore it" };
        let advice =
            format!("{restore}, or annotate the Shoot with {}={name} for an empty cluster", Shoot::START_AFRESH);
        Step::Blocked(Problem::new(reason, format!("{what}. {advice}")))
    }

    fn abandon(self) -> Step {
        let delete = Action::Delete(self.blueprint.home.namespace_id());
        self.unless_hosting(Step::Change(Stage::new(1, "the old namespace to go"), vec![delete]))
    }

    /// Blocks `step` if the Shoot serves as a Seed, since starting afresh would destroy the Shoots that it hosts.
    fn unless_hosting(self, step: Step) -> Step {
        self.serves_as.map_or(step, |seed| {
            let message = format!(
                "The Shoot serves as the Seed {seed}, so it cannot start afresh. Delete that Seed, or remove the \
                 annotation {}",
                Shoot::START_AFRESH
            );
            Step::Blocked(Problem::new("ServesAsSeed", message))
        })
    }
}
