//! `serve --http`, through real sockets. compat/dashboard.py drives the page itself.

mod access;
mod api;
mod cluster;
mod limits;
mod metrics;
#[allow(dead_code, reason = "the process tests use the rest")]
#[path = "../process/support.rs"]
mod support;
mod web;

use std::time::{Duration, Instant};

#[track_caller]
fn eventually(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "it never happened");
        std::thread::sleep(Duration::from_millis(10));
    }
}
