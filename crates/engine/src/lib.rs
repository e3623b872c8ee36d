//! Leasehold's keyspace and commands.
//!
//! The engine does no I/O and reads no clock. It runs a command at the time it was given, writes
//! the reply, and records the effects; the caller decides when the reply may be sent.

mod acl;
mod call;
mod collection;
mod commands;
mod effect;
mod engine;
mod error;
mod float;
mod glob;
mod host;
mod index;
mod keyspace;
mod limits;
mod script;
mod session;
mod settings;
mod time;
mod topology;

pub use acl::{AclFileError, Users};
pub use call::Flow;
pub use commands::reference_page;
pub use effect::UnreadableEffect;
pub use engine::{Engine, Event};
pub use error::{Error, Result};
pub use keyspace::{EventClasses, Fence, Histogram, SnapshotCursor};
pub use limits::{
    MAX_MEMORY_CAP, MAX_PUSH_BACKLOG_BYTES, MAX_SCRIPT_BYTES, MAX_STRANGER_REQUEST_BYTES, Meter,
    Pace, work,
};
pub use script::{Interpreter, Invocation, Retention, ScriptAccess, ScriptId};
pub use session::{ClientKey, Peer};
pub use settings::{ClusterSettings, Counters, Identity, Settings};
pub use time::{Now, ServerTime, WallTime};
pub use topology::{Change, Member, NodeId, Topology};

/// The Redis release whose replies these are. Clients choose their commands by it.
pub const REDIS_VERSION: &str = "8.8.0";
/// Leasehold's own version.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
