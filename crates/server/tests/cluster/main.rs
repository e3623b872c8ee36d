//! Real nodes and members, on a simulated network, fake disks and fake clocks.
//!
//! `LEASEHOLD_TEST_SEEDS=500` makes more random runs, and `LEASEHOLD_TEST_SEEDS=7..8` repeats one.
//! A run that fails prints its log, to which `LEASEHOLD_TEST_LOG=openraft=debug` adds.
//!
//! A seed does not replay exactly, as tokio wakes the readers of a `watch` in a random order.

mod clients;
mod faults;
mod host;
mod log;
mod plants;
mod process;
mod random;
mod scenarios;
mod server;
mod socket;
mod witness;
mod world;
