//! What each fuzz target checks, and the inputs that it starts from.
//!
//! The server's simulation tests include this file and run every seed, which keeps it working.

pub mod acl;
pub mod backup;
pub mod codecs;
pub mod commands;
pub mod files;
pub mod journal;
mod member;
mod node;
pub mod peer;
pub mod records;
pub mod reply;
pub mod request;
pub mod script;

use leasehold_wal::Options;

/// Divides an input into parts, so that a mutation has no lengths to keep right.
const SEPARATOR: &[u8] = b"\xf5\xf6\xf7";

const SMALL_FILES: Options =
    Options { segment_bytes: 20 << 10, min_log_bytes: 1 << 20, is_read_back: false, seed: 1 };

fn parts(mut input: &[u8]) -> Vec<&[u8]> {
    let mut parts = Vec::new();
    while let Some(at) = input.windows(SEPARATOR.len()).position(|it| it == SEPARATOR) {
        parts.push(&input[..at]);
        input = &input[at + SEPARATOR.len()..];
    }
    parts.push(input);
    parts
}

fn lines(text: &str) -> Vec<Vec<u8>> {
    text.lines().map(|line| line.trim().into()).collect()
}
