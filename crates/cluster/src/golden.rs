//! The exact bytes of each message and stored value. Messages embed openraft's types, so a new
//! release of that could change them. If this fails, keep the bytes or raise the format's version.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use openraft::EntryPayload;
use openraft::raft::{
    StreamAppendError, TransferLeaderError, TransferLeaderRequest, VoteRequest, VoteResponse,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::format::{self, Batch, EntryHead, Progress, Step, Trailer};
use crate::types::{Entry, Identity, LogId, Membership, Seat, StoredMembership, Vote};
use crate::wire::{Call, Envelope, Greeting, Reply, Roster};
use crate::{Duplex, Moment, Record, link};

const MOMENT: Moment = Moment { boot: 1 << 100, boot_micros: 300, wall_micros: -2 };

fn id(term: u64, index: u64) -> LogId {
    LogId::new_term_index(term, index)
}

fn membership(voters: &[&[u64]]) -> Membership {
    let seat = |id| Seat { identity: Identity(10 + u128::from(id)), address: format!("n{id}:1") };
    let voters = voters.iter().map(|ids| BTreeSet::from_iter(ids.iter().copied())).collect();
    Membership::new(voters, BTreeMap::from([1, 2, 3].map(|id| (id, seat(id))))).unwrap()
}

fn progress(last: LogId) -> Progress {
    let membership = StoredMembership::new(Some(id(0, 0)), membership(&[&[1, 2, 3]]));
    Progress { last: Some(last), seq: 2, membership }
}

/// One entry of each kind, and their payloads.
fn entries(term: u64, first: u64) -> (Vec<EntryHead>, Vec<u8>) {
    let record = Record { term, seq: 3, payload: "effects".into(), received: MOMENT };
    let joint = membership(&[&[1, 2, 3], &[1, 2]]);
    let bodies =
        [EntryPayload::Blank, EntryPayload::Normal(record), EntryPayload::Membership(joint)];
    let mut payloads = Vec::new();
    let split = |(payload, index)| {
        EntryHead::split(&Entry { log_id: id(term, index), payload }, &mut payloads)
    };
    (bodies.into_iter().zip(first..).map(split).collect(), payloads.concat())
}

/// Encodes a value, and checks that the bytes decode to the same.
fn encode<T: Serialize + DeserializeOwned>(value: T) -> Vec<u8> {
    let bytes = format::encode(&value);
    assert_eq!(
        format::encode(&format::decode::<T>(&mut Bytes::from(bytes.clone())).unwrap()),
        bytes
    );
    bytes
}

fn stored() -> [(&'static str, Vec<u8>); 3] {
    let trailer = |last| {
        let (progress, identity) = (progress(last), Identity(11));
        encode(Trailer { id: 1, identity, progress, chunks: 1, written: MOMENT })
    };
    let (heads, payloads) = entries(2, 4);
    let appends = heads.into_iter().map(|entry| Step::Append { entry, received: MOMENT });
    let (vote, truncation) = (Vote::new_committed(2, 3).into(), Step::Truncate { from: 6 });
    let steps = [vote].into_iter().chain(appends).chain([truncation]).collect();
    [
        ("trailer", trailer(id(1, 3))),
        ("first-trailer", trailer(id(0, 0))),
        ("batch", [encode(Batch { steps, committed: Some(id(2, 4).into()) }), payloads].concat()),
    ]
}

fn calls() -> [(&'static str, Vec<u8>); 7] {
    let call = |call| encode(Envelope { to: 1, identity: Some(Identity(11)), call });
    let (vote, last) = (Vote::new_committed(300, 2), Some(id(2, 5)));
    let request = || VoteRequest::new(Vote::new(301, 3), last);
    let previous = Some(id(0, 0));
    let (entries, payloads) = entries(300, 1);
    let append = Call::Append { vote, previous, entries, committed: Some(id(300, 2)) };
    [
        ("greet", encode(Envelope { to: 1, identity: None, call: Call::Greet })),
        ("append", [call(append), payloads].concat()),
        ("pre-vote", call(Call::PreVote(request()))),
        (
            "vote",
            call(Call::Vote(VoteRequest { leadership_transfer_from: Some(vote), ..request() })),
        ),
        ("transfer", call(Call::Transfer(TransferLeaderRequest::new(vote, 1, last)))),
        ("snapshot", call(Call::Snapshot { vote, progress: progress(id(4, 9)), chunks: 1 })),
        ("relay", call(Call::Relay { from: 2, session: b"session".into() })),
    ]
}

fn replies() -> [(&'static str, Vec<u8>); 11] {
    let (vote, last) = (Vote::new_committed(300, 2), Some(id(2, 5)));
    let greeting = Greeting {
        identity: Identity(12),
        client_address: "n2:2".into(),
        listed: [1, 2, 3].into(),
        brings_data: false,
        roster: Roster::of(&progress(id(1, 3))),
        seq: 4,
    };
    let changed = TransferLeaderError::VoteChanged { expected: vote, actual: Vote::new(301, 3) };
    let behind = TransferLeaderError::LogNotFlushed { expected: last, actual: None };
    [
        ("refused", Reply::Refused("no".into())),
        ("greeting", Reply::Greeting(greeting)),
        ("appended", Reply::Appended(Ok(last))),
        ("conflict", Reply::Appended(Err(StreamAppendError::Conflict(id(2, 5))))),
        ("higher-vote", Reply::Appended(Err(StreamAppendError::HigherVote(vote)))),
        ("voted", Reply::Voted(VoteResponse::new(Vote::new(3, 1), last, true))),
        ("transferred", Reply::Transferred(Ok(()))),
        ("vote-changed", Reply::Transferred(Err(changed))),
        ("not-flushed", Reply::Transferred(Err(behind))),
        ("ready", Reply::Ready),
        ("installed", Reply::Installed(vote)),
    ]
    .map(|(name, reply)| (name, encode(reply)))
}

fn golden(name: &str) -> Vec<u8> {
    let mut lines = include_str!("golden.txt").lines();
    let hex = lines.find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')).expect(name);
    (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..][..2], 16).unwrap()).collect()
}

#[track_caller]
fn assert_golden(kind: &str, samples: &[(&str, Vec<u8>)]) {
    let changed =
        samples.iter().filter(|(name, bytes)| *bytes != golden(&format!("{kind} {name}")));
    let lines = changed.map(|(name, bytes)| {
        let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        format!("{kind} {name} {hex}\n")
    });
    let lines: String = lines.collect();
    assert!(lines.is_empty(), "these have changed:\n{lines}");
}

#[test]
fn what_is_stored_keeps_its_bytes() {
    assert_golden("stored", &stored());
}

#[test]
fn calls_keep_their_bytes() {
    assert_golden("call", &calls());
}

#[test]
fn replies_keep_their_bytes() {
    assert_golden("reply", &replies());
}

#[test]
fn a_call_that_no_node_makes_is_refused() {
    let is_read = |call| {
        let bytes = format::encode(&Envelope { to: 1, identity: None, call });
        format::decode::<Envelope>(&mut bytes.into()).is_ok()
    };
    let append = |vote, previous, (term, first)| {
        let (previous, entries) = (Some(previous), entries(term, first).0);
        is_read(Call::Append { vote, previous, entries, committed: None })
    };
    let leader = Vote::new_committed(5, 2);
    assert!(append(leader, id(4, 9), (5, 10)));
    assert!(!append(leader, id(4, 9), (5, 11)), "a gap");
    assert!(!append(leader, id(4, 9), (3, 10)), "a term that goes back");
    assert!(!append(leader, id(4, 9), (6, 10)), "a term after the leader's");
    assert!(!append(leader, id(4, u64::MAX), (5, 0)), "an index that overflows");
    assert!(!append(Vote::new(5, 2), id(4, 9), (5, 10)), "a mere candidate");

    let snapshot =
        |last| is_read(Call::Snapshot { vote: leader, progress: progress(last), chunks: 1 });
    assert!(snapshot(id(0, 0)) && snapshot(id(5, 1)));
    assert!(!snapshot(id(6, 1)) && !snapshot(id(5, 0)) && !snapshot(id(5, u64::MAX)));
}

#[tokio::test]
async fn the_handshake_and_a_frame_keep_their_bytes() {
    for (end, other) in [("dialler", "listener"), ("listener", "dialler")] {
        let (ours, mut theirs) = tokio::io::duplex(1024);
        theirs.write_all(&golden(&format!("handshake {other}"))).await.unwrap();
        let mut ours: Box<dyn Duplex> = Box::new(ours);
        match end {
            "dialler" => link::open(&mut ours, b"secret", 7).await.unwrap(),
            _ => link::accept(&mut ours, b"secret", 7).await.unwrap(),
        }
        drop(ours);
        let mut said = Vec::new();
        theirs.read_to_end(&mut said).await.unwrap();
        assert_eq!(said, golden(&format!("handshake {end}")));
    }

    let (mut frame, patience) = (Vec::new(), std::time::Duration::MAX);
    link::send(&mut frame, &Reply::Ready, &["ab".into()], patience).await.unwrap();
    assert_eq!(frame, b"\x03\0\0\0\x05ab");
}
