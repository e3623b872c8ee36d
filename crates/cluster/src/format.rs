//! What is stored, in types of our own so that no change to openraft's can alter it.
//!
//! Postcard encodes by position: never reorder a field or a variant here.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use openraft::EntryPayload;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize};

use crate::types::{
    Entry, Identity, LogId, Membership, Seat, SnapshotMeta, StoredMembership, Vote,
};
use crate::{Moment, NodeId, Record};

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_vec(value).expect("every type here can be encoded")
}

/// Takes a value from the front of `bytes`.
pub(crate) fn decode<T: DeserializeOwned>(bytes: &mut Bytes) -> Result<T, String> {
    let (value, rest) = postcard::take_from_bytes(bytes)
        .map_err(|error| format!("it holds a value that cannot be read ({error})"))?;
    *bytes = bytes.slice(bytes.len() - rest.len()..);
    Ok(value)
}

/// No entry or record has this number, and counting on from below it cannot overflow.
pub(crate) const COUNT_LIMIT: u64 = 1 << 63;

fn count<'de, D: Deserializer<'de>>(input: D) -> Result<u64, D::Error> {
    let count = u64::deserialize(input)?;
    if count < COUNT_LIMIT { Ok(count) } else { Err(Error::custom("a count is out of range")) }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Place {
    pub term: u64,
    #[serde(deserialize_with = "count")]
    pub index: u64,
}

impl From<LogId> for Place {
    fn from(id: LogId) -> Self {
        Self { term: id.leader_id.term, index: id.index }
    }
}

impl From<Place> for LogId {
    fn from(place: Place) -> Self {
        Self::new_term_index(place.term, place.index)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Members {
    /// Two sets while the membership is changing.
    voters: Vec<BTreeSet<NodeId>>,
    seats: BTreeMap<NodeId, Seat>,
}

impl From<&Membership> for Members {
    fn from(membership: &Membership) -> Self {
        let seats = membership.nodes().map(|(id, seat)| (*id, seat.clone())).collect();
        Self { voters: membership.get_joint_config().clone(), seats }
    }
}

impl TryFrom<Members> for Membership {
    type Error = String;

    fn try_from(members: Members) -> Result<Self, String> {
        Self::new(members.voters, members.seats).map_err(|error| error.to_string())
    }
}

/// A log entry without its payload, which follows the message that holds it.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct EntryHead {
    place: Place,
    body: Body,
}

#[derive(Debug, Serialize, Deserialize)]
enum Body {
    Blank,
    Members(Members),
    Record { term: u64, seq: u64, len: usize },
}

impl EntryHead {
    pub fn id(&self) -> LogId {
        self.place.into()
    }

    pub fn split(entry: &Entry, payloads: &mut Vec<Bytes>) -> Self {
        let body = match &entry.payload {
            EntryPayload::Blank => Body::Blank,
            EntryPayload::Membership(membership) => Body::Members(membership.into()),
            EntryPayload::Normal(Record { term, seq, payload, .. }) => {
                payloads.push(payload.clone());
                Body::Record { term: *term, seq: *seq, len: payload.len() }
            }
        };
        Self { place: entry.log_id.into(), body }
    }

    /// Takes its payload from the front of `payloads`.
    pub fn join(self, payloads: &mut Bytes, received: Moment) -> Result<Entry, String> {
        let payload = match self.body {
            Body::Blank => EntryPayload::Blank,
            Body::Members(members) => EntryPayload::Membership(members.try_into()?),
            Body::Record { len, .. } if len > payloads.len() => {
                return Err("a record is cut short".into());
            }
            Body::Record { term, seq, len } => {
                let payload = payloads.split_to(len);
                EntryPayload::Normal(Record { term, seq, payload, received })
            }
        };
        Ok(Entry { log_id: self.place.into(), payload })
    }
}

/// One synced write to the journal. The entries' payloads follow it.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Batch {
    pub steps: Vec<Step>,
    /// It may lag, as nothing is written for its sake.
    pub committed: Option<Place>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Step {
    Vote { term: u64, voted_for: NodeId, is_committed: bool },
    Append { entry: EntryHead, received: Moment },
    Truncate { from: u64 },
}

impl From<Vote> for Step {
    fn from(vote: Vote) -> Self {
        let (term, voted_for) = (vote.leader_id.term, vote.leader_id.voted_for);
        Self::Vote { term, voted_for, is_committed: vote.committed }
    }
}

/// How far the log has been applied.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(into = "StoredProgress", try_from = "StoredProgress")]
pub(crate) struct Progress {
    pub last: Option<LogId>,
    /// The number of the last record that counted.
    pub seq: u64,
    pub membership: StoredMembership,
}

impl Progress {
    pub fn meta(&self) -> SnapshotMeta {
        SnapshotMeta { last_log_id: self.last, last_membership: self.membership.clone() }
    }
}

#[derive(Serialize, Deserialize)]
struct StoredProgress {
    last: Option<Place>,
    #[serde(deserialize_with = "count")]
    seq: u64,
    membership: Option<(Place, Members)>,
}

impl From<Progress> for StoredProgress {
    fn from(Progress { last, seq, membership }: Progress) -> Self {
        let members = |since: LogId| (since.into(), membership.membership().into());
        Self { last: last.map(Into::into), seq, membership: membership.log_id().map(members) }
    }
}

impl TryFrom<StoredProgress> for Progress {
    type Error = String;

    fn try_from(StoredProgress { last, seq, membership }: StoredProgress) -> Result<Self, String> {
        let membership = match membership {
            Some((since, members)) => {
                StoredMembership::new(Some(since.into()), members.try_into()?)
            }
            None => StoredMembership::default(),
        };
        Ok(Self { last: last.map(Into::into), seq, membership })
    }
}

/// The last chunk of a snapshot.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Trailer {
    pub id: NodeId,
    pub identity: Identity,
    pub progress: Progress,
    /// How many chunks come before it.
    pub chunks: u64,
    pub written: Moment,
}
