//! The node's behaviour, one story per test, on a fake clock and log.

mod clients;
mod fences;
mod gate;
mod keyspace;
mod memory;
mod replay;
mod scripts;
mod time;
