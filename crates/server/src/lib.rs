//! A Leasehold server: sockets, clocks, threads and files around a `leasehold_node::Node`.

pub mod backup;
pub mod cluster;
mod config;
mod event_loop;
mod http;
mod listener;
mod machine;
mod pacing;
mod pipe;
mod server;
pub mod storage;
mod tls;

pub use cluster::{ClusterConfig, parse_peers};
pub use config::{Config, Password, read_text};
pub use http::{Door, HttpPort};
pub use leasehold_engine::EventClasses;
pub use server::{Server, Stopper};
pub use tls::TlsFiles;
