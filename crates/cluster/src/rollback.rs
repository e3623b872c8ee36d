//! Limits the harm of a node that was started on an older copy of its own directory.
//!
//! Such a node has the right identity, and has forgotten entries and votes that it promised to keep.
//! It cannot know that, so two rules stand in:
//!
//! - A node that has heard of a commit helps to elect nobody who lacks it, itself included.
//! - A leader that finds acknowledged entries gone does not count that node until it has committed
//!   without it. The node may have forgotten a vote for this leader's successor.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Mutex, MutexGuard};

use openraft::LogIdOptionExt;
use openraft::raft::StreamAppendError;

use crate::NodeId;
use crate::journal::Journal;
use crate::link::invalid;
use crate::types::{Identity, LogId, Types};

type Appended = Result<Option<LogId>, StreamAppendError<Types>>;

pub(crate) struct Guard {
    journal: Journal,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The latest commit that any leader has told this node of.
    committed: Option<LogId>,
    /// The term in which this node leads `followers`.
    term: u64,
    followers: BTreeMap<u128, Standing>,
}

enum Standing {
    Acknowledged(Option<LogId>),
    /// It is ignored until the entry at this index has committed.
    RolledBack {
        proof: u64,
    },
}

impl Guard {
    pub fn new(journal: Journal) -> Self {
        Self { journal, state: Mutex::default() }
    }

    pub fn note_commit(&self, committed: Option<LogId>) {
        let known = &mut self.state().committed;
        *known = committed.max(*known);
    }

    /// Refuses a candidate whose log ends before a commit, where openraft might not: it goes only by
    /// this node's own log.
    pub fn check_candidate(&self, last: Option<LogId>) -> Result<(), &'static str> {
        if last.max(self.journal.last()) < self.state().committed {
            return Err("the candidate lacks entries that have committed");
        }
        Ok(())
    }

    /// Refuses a follower's answer if it must not count.
    pub fn check_answer(
        &self,
        (id, Identity(identity)): (NodeId, Identity),
        term: u64,
        answer: &Appended,
    ) -> io::Result<()> {
        let (last, committed) = (self.journal.last(), self.journal.committed());
        let mut state = self.state();
        if term < state.term || matches!(answer, Err(StreamAppendError::HigherVote(_))) {
            return Ok(());
        }
        if std::mem::replace(&mut state.term, term) < term {
            state.followers.clear();
        }
        let standing = state.followers.entry(identity).or_insert(Standing::Acknowledged(None));
        match (&*standing, answer) {
            (Standing::Acknowledged(held), Ok(matched)) => {
                *standing = Standing::Acknowledged(*held.max(matched));
            }
            (Standing::Acknowledged(held), Err(StreamAppendError::Conflict(missing)))
                if missing.index < held.next_index() =>
            {
                tracing::error!(
                    "node {id} has lost entries that it had acknowledged: it runs on an older copy \
                     of its directory, or its disk does not keep what it syncs. It counts as down \
                     until the other nodes have committed without it"
                );
                *standing = Standing::RolledBack { proof: last.next_index() };
            }
            (Standing::RolledBack { proof }, _) if *proof < committed.next_index() => {
                tracing::warn!("sending node {id} the entries that it lost");
                *standing = Standing::Acknowledged(None);
            }
            _ => {}
        }
        match standing {
            Standing::Acknowledged(_) => Ok(()),
            Standing::RolledBack { .. } => Err(invalid("it has lost entries")),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("a panic aborts")
    }
}
