//! The commands that stand beside the server, through the real binary.

mod backup;
mod import;
mod keygen;
#[expect(dead_code, reason = "the process tests use the rest")]
#[path = "../process/support.rs"]
mod support;
