//! Types that every layer uses: keys, kinds, views, RBAC rules, conditions and backoff.

mod backoff;
pub mod changed;
pub(crate) mod clock;
mod conditions;
mod dynamic;
mod every_write;
mod key;
mod kind;
mod next;
pub(crate) mod panics;
pub(crate) mod rbac;
mod selector;
pub(crate) mod strip_managed_fields;
mod text;
pub(crate) mod view;
mod write_id;

pub(crate) use self::{
    backoff::Backoff,
    dynamic::Names,
    key::Id,
    kind::{Kind, ViewId},
    text::{explain, is_dns_label},
    view::{Header, Identified, is_namespaced},
    write_id::{Uid, WriteId, digest},
};
pub use self::{
    conditions::Conditions,
    dynamic::DynamicKind,
    every_write::EveryWrite,
    key::Key,
    next::Next,
    rbac::Rule,
    selector::Selector,
    text::printable,
    view::{Cached, Metadata, Unreadable, View},
};
