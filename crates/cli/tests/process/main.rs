//! The real binary, with real sockets, files and signals.

mod access;
mod bench;
mod crashes;
mod leases;
mod settings;
mod sockets;
mod support;
