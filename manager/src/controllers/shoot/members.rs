//! The members of a Shoot's etcd. Each has a StatefulSet, a Service and a claim of its own, so Troupe alone decides
//! which one restarts when.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Member {
    /// The only member, unless the control plane is highly available.
    #[serde(rename = "etcd")]
    A,
    #[serde(rename = "etcd-b")]
    B,
    #[serde(rename = "etcd-c")]
    C,
}

impl Member {
    pub(crate) const ALL: [Self; 3] = [Self::A, Self::B, Self::C];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::A => "etcd",
            Self::B => "etcd-b",
            Self::C => "etcd-c",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Role {
    /// The member has a new claim, and must not start until it has been added to etcd's member list.
    Joining,
    Learner,
    Voter,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Membership {
    pub(crate) role: Role,
    /// The member's claim. New data goes to a new claim, so the old one is kept until the new one is known to work.
    pub(crate) claim: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Members {
    members: BTreeMap<Member, Membership>,
    /// Whether etcd has ever had three voters. It stays true while one is being replaced.
    pub(crate) has_grown: bool,
}

impl Default for Members {
    fn default() -> Self {
        Self::lone(Member::A.name())
    }
}

impl Members {
    pub(crate) fn lone(claim: &str) -> Self {
        Self { members: [(Member::A, Membership { role: Role::Voter, claim: claim.into() })].into(), has_grown: false }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (Member, &Membership)> {
        self.members.iter().map(|(member, membership)| (*member, membership))
    }

    pub(crate) fn is_lone(&self) -> bool {
        self.members.len() == 1
    }

    pub(crate) fn role(&self, member: Member) -> Option<Role> {
        self.members.get(&member).map(|it| it.role)
    }

    pub(crate) fn claim(&self, member: Member) -> &str {
        self.members.get(&member).map_or(member.name(), |it| &it.claim)
    }

    pub(crate) fn voters(&self) -> Vec<Member> {
        self.iter().filter(|(_, it)| it.role == Role::Voter).map(|(member, _)| member).collect()
    }

    pub(crate) fn with(&self, member: Member, role: Role, claim: &str) -> Self {
        let mut next = self.clone();
        next.members.insert(member, Membership { role, claim: claim.into() });
        next.has_grown |= next.voters().len() == Member::ALL.len();
        next
    }
}
