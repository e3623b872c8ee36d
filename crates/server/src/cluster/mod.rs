//! A server's part in a cluster: its settings, its thread, and the joint to the node.

mod config;
mod host;
pub mod joint;

pub use config::{ClusterConfig, parse_peers};
pub(crate) use host::{PeerPort, RaftThread, into_stream};
