//! The handles that `setup` returns. Holding one proves that its RBAC rules were declared.

mod api;
mod index;
mod raw;
mod reader;
mod recorder;
mod waker;
mod watch;
mod writer;

pub use self::{
    api::Api,
    index::Index,
    raw::RawClient,
    reader::Reader,
    recorder::Recorder,
    waker::Waker,
    watch::Watch,
    writer::{Editor, StatusWriter, Writer},
};
pub(super) use self::{index::Postings, writer::merge_patch};
