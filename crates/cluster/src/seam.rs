//! The messages between a member and the loop that owns the data.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{Duplex, Moment, NodeId, Platform, Record};

/// Bounds the records and chunks that wait for a loop that is behind.
const BACKLOG_BYTES: usize = 8 << 20;

pub enum Request {
    /// Replicate a record. It is retried for as long as its term lasts.
    Propose { term: u64, seq: u64, payload: Bytes },
    /// A piece of the snapshot that was asked for. It is answered with `ChunkWritten`.
    Chunk(Bytes),
    /// Ends that snapshot. A complete one holds nothing that has not committed.
    SnapshotEnded { is_complete: bool },
    /// The data has effects that will never commit. Send all of it again.
    Reload,
    /// Every record of this term has committed, and no more will come.
    Drained { term: u64 },
    /// Answered with `Changed`.
    Change { ticket: u64, change: Change },
    /// Open a link on which the leader serves one client. Answered with `Relayed`.
    Relay { ticket: u64, session: Vec<u8> },
    /// Hand over any office, and stop.
    Retire,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Change {
    Add {
        id: NodeId,
        address: String,
    },
    Remove {
        id: NodeId,
    },
    /// It is answered once begun, since the connection that asked does not outlive it.
    Transfer {
        to: Option<NodeId>,
    },
}

pub enum Event {
    /// The next record has committed.
    Committed(Record),
    /// Drop all the data. Chunks and the records after `seq` follow, and then `Loaded`. It answers
    /// `Reload` or the start, or else the leader has sent a snapshot.
    Reset {
        seq: u64,
        is_reload: bool,
    },
    Chunk {
        payload: Bytes,
        received: Moment,
    },
    Loaded,
    /// Begin a snapshot. The records so far are the ones that it covers.
    TakeSnapshot,
    ChunkWritten,
    View(View),
    Changed {
        ticket: u64,
        outcome: Result<(), String>,
    },
    Relayed {
        ticket: u64,
        outcome: Relayed,
    },
    /// A client of another node, for the leader to serve.
    Guest {
        link: Box<dyn Duplex>,
        via: NodeId,
        session: Vec<u8>,
    },
    /// The member has retired, or cannot go on.
    Stopped(Result<(), String>),
}

pub enum Relayed {
    Link(Box<dyn Duplex>),
    /// This node has become the leader.
    Here,
    NoLeader,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Office {
    #[default]
    None,
    /// It leads, a majority answers, and the loop has been sent every earlier term's records.
    Serving,
    /// It is about to hand over. Answer with `Drained`.
    Draining,
}

/// The cluster as one node sees it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct View {
    pub term: u64,
    pub office: Office,
    pub leader: Option<NodeId>,
    pub members: Vec<MemberView>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MemberView {
    pub id: NodeId,
    pub identity: u128,
    pub is_voter: bool,
    pub peer_address: String,
    /// Unknown until it has answered once.
    pub client_address: Option<String>,
    pub is_reachable: bool,
    /// The last record that it has applied.
    pub seq: u64,
}

pub(crate) enum WalkStep {
    Chunk(Bytes),
    Ended { is_complete: bool },
}

type Letter = (Event, Option<OwnedSemaphorePermit>);

/// What the loop reports without a message.
#[derive(Default)]
pub(crate) struct Vitals {
    pub turns: AtomicU64,
    pub live_bytes: AtomicU64,
}

/// The loop's end.
pub struct Handle {
    requests: UnboundedSender<Request>,
    walk: UnboundedSender<WalkStep>,
    events: UnboundedReceiver<Letter>,
    vitals: Arc<Vitals>,
}

impl Handle {
    pub fn submit(&self, request: Request) {
        // A member that has stopped has said why, and `poll_event` will return that.
        match request {
            Request::Chunk(chunk) => _ = self.walk.send(WalkStep::Chunk(chunk)),
            Request::SnapshotEnded { is_complete } => {
                _ = self.walk.send(WalkStep::Ended { is_complete });
            }
            request => _ = self.requests.send(request),
        }
    }

    pub fn poll_event(&mut self) -> Option<Event> {
        self.events.try_recv().ok().map(|(event, _)| event)
    }

    /// Call it at least every half second, or the loop is taken to be stuck. `live_bytes` is about
    /// the size that a snapshot would have.
    pub fn note_turn(&self, live_bytes: u64) {
        self.vitals.turns.fetch_add(1, Ordering::Relaxed);
        self.vitals.live_bytes.store(live_bytes, Ordering::Relaxed);
    }
}

/// The member's end.
#[derive(Clone)]
pub(crate) struct Outbox {
    events: UnboundedSender<Letter>,
    room: Arc<Semaphore>,
    platform: Arc<dyn Platform>,
    pub vitals: Arc<Vitals>,
}

impl Outbox {
    pub fn send(&self, event: Event) {
        self.post((event, None));
    }

    /// Waits until the loop has room for `bytes` more.
    pub async fn send_sized(&self, event: Event, bytes: usize) {
        let room = Arc::clone(&self.room).acquire_many_owned(bytes.min(BACKLOG_BYTES) as u32);
        self.post((event, room.await.ok()));
    }

    /// Stops the node with our own message, and returns an error for openraft to stop with.
    pub fn fail(&self, error: impl ToString) -> std::io::Error {
        self.send(Event::Stopped(Err(error.to_string())));
        std::io::Error::other(error.to_string())
    }

    fn post(&self, letter: Letter) {
        // Sending fails only when the loop has stopped.
        _ = self.events.send(letter);
        self.platform.wake();
    }
}

pub(crate) fn connect(
    platform: Arc<dyn Platform>,
) -> (Handle, Outbox, UnboundedReceiver<Request>, UnboundedReceiver<WalkStep>) {
    let (requests, request_inbox) = mpsc::unbounded_channel();
    let (walk, walk_inbox) = mpsc::unbounded_channel();
    let (outbox, events) = mpsc::unbounded_channel();
    let (room, vitals) = (Arc::new(Semaphore::new(BACKLOG_BYTES)), Arc::default());
    let outbox = Outbox { events: outbox, room, platform, vitals: Arc::clone(&vitals) };
    (Handle { requests, walk, events, vitals }, outbox, request_inbox, walk_inbox)
}
