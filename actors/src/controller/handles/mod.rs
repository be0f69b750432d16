//! The handles that `setup` gives out. Holding one proves that its rights were declared.

mod index;
mod raw;
mod reader;
mod recorder;
mod waker;
mod writer;

pub use self::{
    index::Index,
    raw::RawClient,
    reader::Reader,
    recorder::Recorder,
    waker::Waker,
    writer::{Editor, StatusWriter, Writer},
};
pub(super) use self::{index::Postings, writer::merge_patch};
