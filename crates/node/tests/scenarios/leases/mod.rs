//! The native commands, and the steps that their stories share.

mod cache;
mod history;
mod limits;
mod locks;
mod once;
mod queues;
mod requests;
mod shared;

use leasehold_engine::ClientKey;
use leasehold_testkit::Rig;

/// A new client, which sends a command and has no reply yet.
#[track_caller]
fn waiting(rig: &mut Rig, line: &str) -> ClientKey {
    let client = rig.connect();
    assert_eq!(rig.send(client, line), [""; 0], "{line}");
    client
}

/// What each client has been told since it was last looked at.
fn answers<const N: usize>(rig: &mut Rig, clients: [ClientKey; N]) -> [String; N] {
    clients.map(|client| rig.replies(client).concat())
}

/// The fence and the validity in a grant.
#[track_caller]
fn grant(reply: &str) -> (u64, u64) {
    let numbers = reply.trim_matches(['[', ']']).split_once(", ");
    let grant = numbers.and_then(|(fence, valid)| fence.parse().ok().zip(valid.parse().ok()));
    grant.unwrap_or_else(|| panic!("{reply} is not a grant"))
}

/// Sends a request that must be granted at once, and returns its fence.
#[track_caller]
fn acquire(rig: &mut Rig, line: &str) -> u64 {
    grant(&rig.call(line)).0
}

/// Which of the clients have just been granted a lock. The others must still be waiting.
fn granted<const N: usize>(rig: &mut Rig, clients: [ClientKey; N]) -> [bool; N] {
    answers(rig, clients).map(|reply| !reply.is_empty() && grant(&reply).1 > 0)
}

fn hang_up(rig: &mut Rig, client: ClientKey) {
    rig.node.handle_disconnect(client);
    rig.settle();
}
