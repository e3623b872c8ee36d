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
