//! A new node outlives a call, and any replies, from a peer that knows the secret.
//!
//! An input is the call and then the replies. There is one call because a second could contradict
//! what the first had committed, which Raft rules out and openraft stops on.

use super::member::{self, golden};
use super::{SEPARATOR, parts};

pub fn seeds() -> Vec<Vec<u8>> {
    let replies = golden("reply").into_iter().map(|reply| [SEPARATOR, &reply].concat());
    golden("call").into_iter().chain(replies).collect()
}

pub fn check(input: &[u8]) {
    let (disk, messages) =
        (member::directory(&golden("stored first-trailer")[0], &[]), parts(input));
    member::run(&disk, &[messages[0], b"chunk"], &messages[1..]);
}
