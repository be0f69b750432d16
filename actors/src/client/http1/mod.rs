//! HTTP/1.1 connections, which the request that uses one reads and writes by itself.
//!
//! hyper's client passes each request, reply and piece of a body through a channel. In the `publisher` benchmark that
//! took a tenth more CPU than this does. hyper-util's pool, with a task for each connection, took 5% and 0.4 MiB on top.
//! So `httparse`, hyper's parser, is used directly. hyper still carries a request that switches protocols, since only it
//! can hand the socket on to kube.

mod connector;
mod link;
mod message;
mod pool;

pub(crate) use self::{
    connector::Connector,
    link::BrokenReply,
    pool::{Pool, host_and_port},
};
pub(super) use self::{
    message::{Field, Keep, fields_of},
    pool::{Incoming, Unreachable},
};
