//! One suite for every back end. It runs on an embedded server, or on `LEASEHOLD_TEST_URL`.
//!
//! `compat/run` gives it each kind of Redis. It leaves out `crowds` and `faults` where discovery
//! would lead a client around the relay, and `native`, which starts servers of its own.

mod crowds;
mod faults;
mod locks;
mod native;
mod records;
mod support;
