//! etcd's claims, and the quota that follows from their size.

use serde_json::{Value, json};

use super::resources::bytes;
use crate::controllers::shoot::{
    blueprint::Blueprint,
    members::Members,
    object::{Inventory, Kind, Manifest},
};

const GIB: u64 = 1 << 30;

/// A claim for an etcd member, at least as large as any that it may replace. Troupe creates it, because a StatefulSet
/// would silently replace a lost claim with an empty one.
pub(crate) fn claim(blueprint: &Blueprint, seed: &Inventory, members: &Members, name: &str) -> Manifest {
    let others = claims(blueprint, seed, members).filter_map(request);
    let size = others.chain([blueprint.storage_size.as_str()]).max_by_key(|size| bytes(size));
    blueprint.home.id(Kind::PersistentVolumeClaim, name).with(json!({ "spec": {
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": blueprint.storage_class,
        "resources": { "requests": { "storage": size } },
    } }))
}

pub(crate) fn request(claim: &Value) -> Option<&str> {
    claim["spec"]["resources"]["requests"]["storage"].as_str()
}

/// etcd's quota in bytes, derived from the smallest volume. An expansion counts only once it has completed.
pub(crate) fn quota(blueprint: &Blueprint, seed: &Inventory, members: &Members) -> u64 {
    let sizes =
        claims(blueprint, seed, members).flat_map(|it| [request(it), it["status"]["capacity"]["storage"].as_str()]);
    quota_of(sizes.flatten().filter_map(bytes).min().or(bytes(&blueprint.storage_size)).unwrap_or_default())
}

/// 40% of the volume, because defragmentation writes a second copy and the WAL needs room too. On a small volume, the
/// quota stays as near to etcd's default of 2 GiB as fits.
fn quota_of(volume: u64) -> u64 {
    (volume / 5 * 2).clamp((volume / 4 * 3).min(2 * GIB), 8 * GIB)
}

fn claims<'a>(blueprint: &Blueprint, seed: &'a Inventory, members: &Members) -> impl Iterator<Item = &'a Value> {
    members.iter().filter_map(|(_, it)| seed.get(&blueprint.home.id(Kind::PersistentVolumeClaim, &it.claim)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quota_follows_the_volume_up_to_what_etcd_is_made_for() {
        assert_eq!([1, 4, 10, 20, 500].map(|size| quota_of(size * GIB) >> 20), [768, 2048, 4096, 8192, 8192]);
    }
}
