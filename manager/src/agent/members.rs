//! Changes etcd's membership. A new member is a learner until it has caught up, so it never counts against the quorum.

use anyhow::{Context, Result};
use prost::Message;

use super::etcd::{Etcd, persist};

#[derive(Message)]
struct Members {
    #[prost(message, repeated, tag = 2)]
    members: Vec<Member>,
}

#[derive(Message)]
struct Member {
    #[prost(uint64, tag = 1)]
    id: u64,
    #[prost(string, tag = 2)]
    name: String,
    #[prost(string, repeated, tag = 3)]
    peer_urls: Vec<String>,
    #[prost(bool, tag = 5)]
    is_learner: bool,
}

#[derive(Message)]
struct Add {
    #[prost(string, tag = 1)]
    peer_url: String,
    #[prost(bool, tag = 2)]
    is_learner: bool,
}

/// The request to remove, promote or update a member. Only an update has a `peer_url`.
#[derive(Message)]
struct Change {
    #[prost(uint64, tag = 1)]
    id: u64,
    #[prost(string, optional, tag = 2)]
    peer_url: Option<String>,
}

/// Adds `peer` as a learner. Members that are not in `voters` are removed first, because a member that lost its data
/// must not come back under its old ID.
pub(super) async fn admit(etcd: &Etcd, peer: &str, voters: &[(String, String)]) -> Result<()> {
    persist(async || {
        let mut is_added = false;
        let mut members = list(etcd).await?;
        // Remove the member that is down first. While it is listed, etcd refuses to remove another.
        members.sort_by_key(|member| member.peer_urls != [peer]);
        for Member { id, name, peer_urls, is_learner } in members {
            match voters.iter().find(|(voter, _)| *voter == name) {
                Some((_, url)) if peer_urls == [url.as_str()] => {}
                // A single-member etcd has a loopback peer URL, which the new member could not reach.
                Some((_, url)) => {
                    etcd.call("Cluster/MemberUpdate", &Change { id, peer_url: Some(url.clone()) }).await?
                }
                // An earlier attempt added the learner. A member has no name until it first starts.
                None if is_learner && name.is_empty() && peer_urls == [peer] => is_added = true,
                None => etcd.call("Cluster/MemberRemove", &Change { id, peer_url: None }).await?,
            }
        }
        if is_added {
            Ok(())
        } else {
            etcd.call("Cluster/MemberAdd", &Add { peer_url: peer.into(), is_learner: true }).await
        }
    })
    .await
}

/// Promotes the learner to a voter, retrying because etcd refuses until the learner has caught up.
pub(super) async fn promote(etcd: &Etcd, peer: &str) -> Result<()> {
    persist(async || {
        let member = list(etcd).await?.into_iter().find(|member| member.peer_urls == [peer]);
        let Member { id, is_learner, .. } = member.context("etcd does not know the new member")?;
        if is_learner { etcd.call("Cluster/MemberPromote", &Change { id, peer_url: None }).await } else { Ok(()) }
    })
    .await
}

async fn list(etcd: &Etcd) -> Result<Vec<Member>> {
    Ok(etcd.call::<Members>("Cluster/MemberList", &()).await?.members)
}
