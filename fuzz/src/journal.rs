//! A snapshot's trailer and a journal with valid checksums are refused, or Raft runs on them.

use super::member::{self, golden};
use super::{SEPARATOR, parts};

pub fn seeds() -> Vec<Vec<u8>> {
    let whole = [golden("stored trailer"), golden("stored batch")].concat().join(SEPARATOR);
    [vec![whole], golden("stored first-trailer")].concat()
}

pub fn check(input: &[u8]) {
    let parts = parts(input);
    member::run(&member::directory(parts[0], &parts[1..]), &[], &[]);
}
