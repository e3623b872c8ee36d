//! A Leasehold server: sockets, clocks, threads and files around a `leasehold_node::Node`.

mod config;
mod event_loop;
mod listener;
mod machine;
mod pacing;
mod server;
pub mod storage;

pub use config::Config;
pub use server::{Server, Stopper};
