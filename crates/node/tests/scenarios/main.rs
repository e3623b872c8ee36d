//! The node's behaviour, one story per test, on a fake clock and log.

mod access;
mod blocking;
mod clients;
mod collections;
mod fences;
mod gate;
mod keyspace;
mod leases;
mod listeners;
mod memory;
mod replay;
mod scripts;
mod time;
