//! The real binary, with real sockets, files and signals.

mod bench;
mod crashes;
mod settings;
mod sockets;
mod support;
