//! One Leasehold node without its I/O: connections, the commit gate, server time and log records.
//!
//! `handle_` methods take an event in and `poll_` methods take work out. Every event carries a
//! clock reading, so the same code runs under the real event loop and under a seeded test.

mod buffer;
mod clock;
mod connection;
mod cool_down;
mod gate;
mod node;
mod outbox;
mod record;
mod recovery;
mod shared_reply;
mod snapshot;

pub use clock::{BootId, Reading};
pub use node::Node;
pub use node::replica::{ClusterRequest, Office, Receipt, Relayed};
pub use node::replies::Output;
pub use record::{BackupPoint, LogEvent, LogRequest, Record, Seq, Term};
pub use recovery::{Recovery, ReplayError, Startup};
