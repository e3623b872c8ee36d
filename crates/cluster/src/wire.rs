//! The messages between nodes. Postcard encodes by position, so any change here, or to openraft's
//! types within, needs a new `link::VERSION`.

use std::collections::{BTreeMap, BTreeSet};

use openraft::LogIdOptionExt;
use openraft::raft::{
    StreamAppendError, TransferLeaderRequest, TransferLeaderResponse, VoteRequest, VoteResponse,
};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use crate::NodeId;
use crate::format::{COUNT_LIMIT, EntryHead, Place, Progress};
use crate::types::{Identity, LogId, Types, Vote};

/// A call names the directory that it is meant for. Only that one answers, which keeps out a node
/// that has lost its data, a node of another cluster, and a mistaken address.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Envelope {
    pub to: NodeId,
    pub identity: Option<Identity>,
    #[serde(deserialize_with = "possible_call")]
    pub call: Call,
}

/// openraft takes each message on trust, and would store a log with gaps or stop on an assertion.
fn possible_call<'de, D: Deserializer<'de>>(input: D) -> Result<Call, D::Error> {
    let call = Call::deserialize(input)?;
    if call.is_possible() { Ok(call) } else { Err(Error::custom("no node makes this call")) }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Call {
    /// The only one that needs no identity.
    Greet,
    /// The entries' payloads follow.
    Append {
        vote: Vote,
        previous: Option<LogId>,
        entries: Vec<EntryHead>,
        committed: Option<LogId>,
    },
    PreVote(VoteRequest<Types>),
    Vote(VoteRequest<Types>),
    Transfer(TransferLeaderRequest<Types>),
    /// Takes a link to itself. Once it is `Ready`, the chunks follow, and `Installed` answers them.
    Snapshot {
        vote: Vote,
        progress: Progress,
        chunks: u64,
    },
    /// Takes a link to itself. Once it is `Ready`, it carries a client's bytes.
    Relay {
        from: NodeId,
        session: Vec<u8>,
    },
}

impl Call {
    fn is_possible(&self) -> bool {
        // A log begins with the founder's snapshot, at index 0 of term 0.
        let is_known_to = |leader: &Vote, id: LogId| {
            let Place { term, index } = id.into();
            term <= leader.leader_id.term && index < COUNT_LIMIT && (index > 0 || term == 0)
        };
        match self {
            Self::Append { vote, previous, entries, .. } => {
                let mut ids = entries.iter().map(EntryHead::id);
                let follow = |last: Option<LogId>, id: LogId| {
                    let is_next = id.index == last.next_index() && Some(id) > last;
                    (is_next && is_known_to(vote, id)).then_some(Some(id))
                };
                vote.committed
                    && previous.is_none_or(|id| is_known_to(vote, id))
                    && ids.try_fold(*previous, follow).is_some()
            }
            Self::Snapshot { vote, progress, .. } => {
                vote.committed && progress.last.is_some_and(|id| is_known_to(vote, id))
            }
            _ => true,
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Reply {
    Refused(String),
    Greeting(Greeting),
    Appended(Result<Option<LogId>, StreamAppendError<Types>>),
    Voted(VoteResponse<Types>),
    Transferred(TransferLeaderResponse<Types>),
    Ready,
    Installed(Vote),
}

/// What a node says about itself.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Greeting {
    pub identity: Identity,
    pub client_address: String,
    /// The ids in its list of peers.
    pub listed: BTreeSet<NodeId>,
    /// It has a standalone server's data, to found a cluster with.
    pub brings_data: bool,
    /// `None` until it is part of a cluster.
    pub roster: Option<Roster>,
    pub seq: u64,
}

/// A committed membership.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Roster {
    /// Where it is in the log.
    pub index: u64,
    pub identities: BTreeMap<NodeId, Identity>,
}

impl Roster {
    pub fn of(progress: &Progress) -> Option<Self> {
        let identities = progress.membership.nodes().map(|(id, seat)| (*id, seat.identity));
        Some(Self {
            index: (*progress.membership.log_id())?.index,
            identities: identities.collect(),
        })
    }
}
