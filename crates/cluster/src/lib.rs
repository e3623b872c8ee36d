//! A log replicated by openraft. Payloads are opaque.
//!
//! `Member::run` is one node's part in a cluster. It talks to the loop that owns the data only
//! through a `Handle`, and reaches clocks, sockets and threads only through a `Platform`, so a
//! simulator can run the real thing.

mod admin;
mod config;
#[cfg(test)]
mod conformance;
mod format;
mod formation;
#[cfg(test)]
mod golden;
mod gossip;
mod journal;
mod link;
mod machine;
mod member;
mod network;
mod office;
mod peers;
mod platform;
mod proposer;
mod relay;
mod rollback;
mod seam;
mod service;
mod snapshots;
mod store;
mod types;
mod wire;

pub use bytes::Bytes;
pub use config::Config;
pub use member::Member;
pub use platform::{BoxFuture, Duplex, Moment, Platform};
pub use seam::{Change, Event, Handle, MemberView, Office, Relayed, Request, View};
pub use store::Store;
pub use types::{NodeId, Record};
