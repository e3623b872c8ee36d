//! The real binary, with real sockets, files and signals.

mod access;
mod bench;
mod crashes;
mod exhaustion;
mod leases;
mod limits;
mod readiness;
mod settings;
#[allow(dead_code, reason = "the cluster tests use the rest")]
#[path = "../cluster/site.rs"]
mod site;
mod sockets;
mod support;
