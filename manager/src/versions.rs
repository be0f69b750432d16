//! The versions of Kubernetes that Shoots may ask for, and the images that go with each.

use serde::{Deserialize, Serialize};
use troupe_actors::Crd;
use troupe_actors::config::{Setting, Shape, Value};

use crate::api::ExtendedShoot;

const BUILT_IN: &str = "1.33.4 etcd=3.5.21-0 coredns=v1.12.0 konnectivity=v0.33.0,\
                        1.34.3 etcd=3.5.21-0 coredns=v1.12.1 konnectivity=v0.34.0";

pub(crate) static OFFERED: Setting<Versions> = Setting::new(
    "shoot-versions",
    BUILT_IN,
    "The versions of Kubernetes that Shoots may ask for, from 1.33 up, each with the tags of its other images",
);

/// Older programs lack flags that Troupe passes.
const OLDEST_MINOR: u32 = 33;

/// A minor version of Kubernetes 1 with its usual patch, and the tags of the images that go with it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Release {
    pub minor: u32,
    pub patch: u32,
    pub etcd: String,
    pub coredns: String,
    pub konnectivity: String,
}

impl Release {
    fn read(text: &str) -> Option<Self> {
        let [version, etcd, coredns, konnectivity] = Vec::from_iter(text.split_whitespace())[..] else { return None };
        let (minor, patch) = version.strip_prefix("1.")?.split_once('.')?;
        let number = |text: &str| text.parse().ok().filter(|number: &u32| *number < 100 && number.to_string() == text);
        let is_tag =
            |tag: &&str| !tag.is_empty() && tag.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        let tag = |word: &str, name| word.strip_prefix(name).filter(is_tag).map(String::from);
        Some(Self {
            minor: number(minor).filter(|minor| *minor >= OLDEST_MINOR)?,
            patch: number(patch)?,
            etcd: tag(etcd, "etcd=")?,
            coredns: tag(coredns, "coredns=")?,
            konnectivity: tag(konnectivity, "konnectivity=")?,
        })
    }
}

impl Value for Release {
    fn parse(text: &str) -> Result<Self, String> {
        let form = "1.35.2 etcd=TAG coredns=TAG konnectivity=TAG";
        Self::read(text)
            .ok_or_else(|| format!("{text:?} is not a version from 1.{OLDEST_MINOR} up in the form {form:?}"))
    }
}

/// At least one, oldest first.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Versions(Vec<Release>);

impl Versions {
    fn new(mut releases: Vec<Release>) -> Result<Self, String> {
        releases.sort_by_key(|release| release.minor);
        match releases.windows(2).find(|pair| pair[0].minor == pair[1].minor) {
            Some(pair) => Err(format!("1.{} is given twice", pair[0].minor)),
            None if releases.is_empty() => Err("at least one version is needed".into()),
            None => Ok(Self(releases)),
        }
    }

    /// The release for a version such as "1.34" or "1.34.1", with the patch that it names.
    pub fn find(&self, version: &str) -> Option<Release> {
        let mut numbers = version.strip_prefix("1.")?.splitn(2, '.');
        let minor: u32 = numbers.next()?.parse().ok()?;
        let usual = self.0.iter().find(|release| release.minor == minor)?;
        Some(Release { patch: numbers.next().map_or(Ok(usual.patch), str::parse).ok()?, ..usual.clone() })
    }

    /// The CRD of Shoots, which refuses other versions.
    pub fn shoot_crd(&self) -> Crd {
        ExtendedShoot::crd(&Vec::from_iter(self.0.iter().map(|release| (release.minor, release.patch)))).into()
    }
}

impl Value for Versions {
    const PLACEHOLDER: &'static str = "VERSION";
    const SHAPE: Shape = Shape::List;

    fn parse(text: &str) -> Result<Self, String> {
        Self::new(Value::parse(text)?)
    }

    fn parse_items(items: &[String]) -> Result<Self, String> {
        Self::new(Value::parse_items(items)?)
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::api::Shoot;

    pub(crate) fn built_in() -> Versions {
        Versions::parse(BUILT_IN).unwrap()
    }

    #[test]
    fn the_default_versions_give_the_public_crd() {
        assert_eq!(built_in().shoot_crd(), Crd::of::<Shoot>());
    }

    #[test]
    fn a_version_gets_the_images_of_its_minor_and_keeps_its_own_patch() {
        let versions = Versions::parse("1.36.1 etcd=3.6.8-0 coredns=v2 konnectivity=v3").unwrap();
        let found = ["1.36", "1.36.7", "1.35", "1.36.x"].map(|it| versions.find(it).map(|it| (it.patch, it.etcd)));
        assert_eq!(found, [Some((1, "3.6.8-0".into())), Some((7, "3.6.8-0".into())), None, None]);
    }
}
