//! Our choices for openraft's types.

use std::fmt;

use bytes::Bytes;
use openraft::impls::leader_id_std;
use openraft::type_config::alias::{
    EntryOf, LogIdOf, MembershipOf, SnapshotMetaOf, StoredMembershipOf, VoteOf,
};
use serde::{Deserialize, Serialize};

use crate::Moment;
use crate::machine::Machine;

pub type NodeId = u64;

/// A data directory's random name. A node that has lost its directory has another, and so cannot
/// vote a second time under its old id.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity(pub u128);

/// What the membership records of a node.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seat {
    pub identity: Identity,
    /// Used by nodes whose own list of peers does not have it.
    pub address: String,
}

/// A batch of the leader's effects.
#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    /// The term in which its commands ran.
    pub term: u64,
    pub seq: u64,
    /// Frames carry it apart, so that it is never copied.
    #[serde(skip)]
    pub payload: Bytes,
    /// When it reached this node's journal.
    #[serde(skip)]
    pub received: Moment,
}

impl fmt::Display for Record {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "record {} of term {}", self.seq, self.term)
    }
}

/// A payload holds tokens, which must stay out of logs.
impl fmt::Debug for Record {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

openraft::declare_raft_types!(
    pub Types:
        D = Record,
        R = (),
        Node = Seat,
        // The default allows two leaders in one term, and records name their leader by the term.
        LeaderId = leader_id_std::LeaderId<u64, NodeId>,
);

pub(crate) type Raft = openraft::Raft<Types, Machine>;
pub(crate) type Entry = EntryOf<Types>;
pub(crate) type LogId = LogIdOf<Types>;
pub(crate) type Membership = MembershipOf<Types>;
pub(crate) type StoredMembership = StoredMembershipOf<Types>;
pub(crate) type SnapshotMeta = SnapshotMetaOf<Types>;
pub(crate) type Vote = VoteOf<Types>;
