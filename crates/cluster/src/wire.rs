//! The messages between nodes. Postcard encodes by position, so any change here, or to openraft's
//! types within, needs a new `link::VERSION`.

use std::collections::{BTreeMap, BTreeSet};

use openraft::raft::{
    StreamAppendError, TransferLeaderRequest, TransferLeaderResponse, VoteRequest, VoteResponse,
};
use serde::{Deserialize, Serialize};

use crate::NodeId;
use crate::format::{EntryHead, Progress};
use crate::types::{Identity, LogId, Types, Vote};

/// A call names the directory that it is meant for. Only that one answers, which keeps out a node
/// that has lost its data, a node of another cluster, and a mistaken address.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Envelope {
    pub to: NodeId,
    pub identity: Option<Identity>,
    pub call: Call,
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
