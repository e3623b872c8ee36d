//! Clusters of real processes, as operators and clients meet them.

mod commands;
mod discovery;
mod fixtures;
mod formation;
mod holders;
mod links;
mod local;
mod membership;
mod relaying;
mod settings;
mod site;
#[allow(dead_code, reason = "the other tests use the rest")]
#[path = "../process/support.rs"]
mod support;
