//! Defragments etcd, and deletes keys.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use prost::Message;

use super::etcd::{Etcd, persist};

const DEFRAGMENTATION_LIMIT: Duration = Duration::from_secs(10 * 60);
const NO_SPACE: i32 = 1;
const DEACTIVATE: i32 = 2;

#[derive(Message)]
struct Alarms {
    #[prost(message, repeated, tag = 2)]
    alarms: Vec<Alarm>,
}

#[derive(Message)]
struct Alarm {
    #[prost(uint64, tag = 1)]
    member: u64,
    #[prost(int32, tag = 2)]
    kind: i32,
}

#[derive(Message)]
struct AlarmChange {
    #[prost(int32, tag = 1)]
    action: i32,
    #[prost(uint64, tag = 2)]
    member: u64,
    #[prost(int32, tag = 3)]
    kind: i32,
}

#[derive(Message)]
struct Compaction {
    #[prost(int64, tag = 1)]
    revision: i64,
    #[prost(bool, tag = 2)]
    physical: bool,
}

#[derive(Message)]
struct Range {
    #[prost(bytes, tag = 1)]
    start: Vec<u8>,
    #[prost(bytes, tag = 2)]
    end: Vec<u8>,
}

/// Defragments one member at a time, the leader last, and only while all members answer. A member serves no requests
/// while it is being defragmented.
pub(super) async fn defragment(etcd: &Etcd, quota: u64) -> Result<()> {
    let statuses = async || persist(async || try_join_all(etcd.endpoints.iter().map(|it| etcd.status(it))).await).await;
    let mut members = Vec::from_iter(etcd.endpoints.iter().zip(statuses().await?));
    members.sort_by_key(|(_, status)| status.header.member_id == status.leader);
    let mut alarms = etcd.call::<Alarms>("Maintenance/Alarm", &()).await?.alarms;
    alarms.retain(|alarm| alarm.kind == NO_SPACE);

    let mut largest = 0;
    for (endpoint, status) in members {
        // The API server normally compacts, but that takes a write, which a full etcd refuses.
        if !alarms.is_empty() {
            let compaction = Compaction { revision: status.header.revision, physical: true };
            match etcd.call_at(endpoint, "KV/Compact", &compaction, DEFRAGMENTATION_LIMIT).await {
                Err(error) if error.root_cause().to_string().contains("has been compacted") => {}
                result => result?,
            }
        }
        etcd.call_at::<()>(endpoint, "Maintenance/Defragment", &(), DEFRAGMENTATION_LIMIT).await?;
        largest = statuses().await?.iter().map(|status| status.db_size).max().unwrap_or_default();
    }
    ensure!(
        alarms.is_empty() || largest < quota / 20 * 19,
        "etcd still holds {} MiB, and its quota is {} MiB. Delete objects, or give it a larger volume",
        largest >> 20,
        quota >> 20
    );
    for Alarm { member, kind } in alarms {
        etcd.call::<()>("Maintenance/Alarm", &AlarmChange { action: DEACTIVATE, member, kind }).await?;
    }
    Ok(())
}

pub(super) async fn delete(etcd: &Etcd, prefixes: &[String]) -> Result<()> {
    for prefix in prefixes {
        // Keys are UTF-8 and never contain 0xff, so this range covers every key with the prefix.
        let range = Range { start: prefix.clone().into(), end: [prefix.as_bytes(), &[0xff]].concat() };
        persist(async || etcd.call::<()>("KV/DeleteRange", &range).await).await?;
    }
    Ok(())
}
