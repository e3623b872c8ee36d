//! `leasehold run`, `acquire`, `renew` and `release`, with real processes, signals and terminals.

mod guardian;
mod job;
mod run;
mod steps;
#[allow(dead_code, reason = "the other tests use the rest")]
#[path = "../process/support.rs"]
mod support;
mod terminal;
