//! The engine's public face: clients come and go, commands go in, replies and effects come out.

use std::collections::{BTreeSet, VecDeque};

use leasehold_resp::Writer;

use crate::call::{Call, Flow, Host};
use crate::commands::{self, transaction};
use crate::effect::UnreadableEffect;
use crate::keyspace::{DbId, Fence, Keyspace, SnapshotCursor};
use crate::script::Interpreter;
use crate::session::{ClientKey, Peer, Replies, Sessions};
use crate::time::{Now, ServerTime};
use crate::{Counters, Settings};

/// Something that a command or the clock did to a client other than the one being served.
#[derive(Debug, PartialEq, Eq)]
pub enum Event {
    Unblocked { client: ClientKey, reply: Vec<u8> },
    Killed(ClientKey),
    Shutdown,
}

pub struct Engine {
    keys: Keyspace,
    host: Host,
    scripts: Box<dyn Interpreter>,
}

impl Engine {
    pub fn new(settings: Settings, scripts: Box<dyn Interpreter>) -> Self {
        let keys = Keyspace::new(settings.seed, settings.max_memory, settings.durable);
        let host = Host {
            script_replies: Writer::with_limit(settings.max_script_memory),
            settings,
            sessions: Sessions::default(),
            events: VecDeque::new(),
            timeouts: BTreeSet::new(),
            started_at: ServerTime::default(),
            commands_run: 0,
            counters: Counters::default(),
        };
        Self { keys, host, scripts }
    }

    /// Applies effects from a snapshot or the log, before `start`.
    pub fn replay(&mut self, effects: &[u8]) -> Result<(), UnreadableEffect> {
        self.keys.replay(effects)
    }

    /// Begins service. Every fence from now on is above `last_fence`.
    pub fn start(&mut self, now: Now, last_fence: Fence) {
        self.keys.now = now;
        self.keys.last_fence = last_fence;
        self.host.started_at = now.server;
    }

    #[inline]
    pub fn set_time(&mut self, now: Now) {
        assert!(now.server >= self.keys.now.server, "server time went back");
        self.keys.now = now;
    }

    pub fn connect(&mut self, peer: Peer) -> ClientKey {
        self.host.sessions.connect(peer, self.keys.now.server)
    }

    /// Drops all that is held for a client that will run nothing more.
    pub fn abandon(&mut self, client: ClientKey) {
        let session = &mut self.host.sessions[client];
        session.unwatch(&mut self.keys);
        session.transaction = None;
        (session.preferences, session.library, session.library_version) = Default::default();
        if let Some(blocked) = session.blocked.take() {
            self.host.timeouts.remove(&(blocked.until, client));
        }
    }

    /// Forgets a client. Take every pending event first, as its key may be reused.
    pub fn disconnect(&mut self, client: ClientKey) {
        self.abandon(client);
        self.host.sessions.remove(client);
    }

    /// Runs or queues one request, which has at least a name, and writes its reply.
    #[inline]
    pub fn execute(&mut self, client: ClientKey, args: &[&[u8]], out: &mut Writer) -> Flow {
        let Self { keys, host, scripts } = self;
        keys.begin_request();
        let session = &mut host.sessions[client];
        let resolved = commands::resolve(args);
        session.active_at = keys.now.server;
        session.last_command = resolved.map_or("NULL", |command| command.name);
        let (db, replies) = (session.preferences.db, session.preferences.replies);
        let (start, in_transaction) = (out.bytes().len(), session.transaction.is_some());
        if replies == Replies::SkipNext {
            session.preferences.replies = Replies::On;
        }

        let scripts = Some(&mut **scripts);
        let flow = Flow::Continue;
        let mut call = Call { keys, host, scripts, out, client, db, nested: false, flow };
        match resolved {
            Ok(command) if in_transaction => transaction::offer(&mut call, command, args),
            Ok(command) => call.run(command, args),
            Err(unresolved) => transaction::reject(&mut call, args, unresolved.into_error(args)),
        }

        let (db, flow) = (call.db, call.flow);
        let session = call.session();
        session.preferences.db = db;
        // The commands that turn replies back on are answered.
        if replies != Replies::On && !matches!(session.last_command, "client|reply" | "reset") {
            session.blocked.iter_mut().for_each(|blocked| blocked.reply.clear());
            out.truncate(start);
        }
        flow
    }

    /// Whether a request could spend a whole work budget.
    pub fn may_run_long(&self, args: &[&[u8]]) -> bool {
        let is_long =
            |command: &commands::Command| command.flags.contains(commands::Flags::OPEN_ENDED);
        !args.is_empty() && commands::resolve(args).is_ok_and(is_long)
    }

    /// The work that the latest `execute` did, in the units of `work`.
    #[inline]
    pub fn work_done(&self) -> u64 {
        self.keys.meter.spent()
    }

    #[inline]
    pub fn poll_event(&mut self) -> Option<Event> {
        self.host.events.pop_front()
    }

    /// Ends waits that have timed out, and does about `budget` work on freeing keys.
    pub fn maintain(&mut self, budget: u64) {
        while let Some(&(until, client)) = self.host.timeouts.first()
            && self.keys.now.has_passed(until)
        {
            self.host.unblock(client, None);
        }
        self.keys.maintain(budget);
    }

    /// When `maintain` next has something to do.
    pub fn maintenance_due(&self) -> ServerTime {
        let timeout = self.host.timeouts.first().map_or(ServerTime::NEVER, |(at, _)| at.after(1));
        timeout.min(self.keys.maintenance_due())
    }

    /// The size of the effects that `take_effects` would return.
    #[inline]
    pub fn unlogged_bytes(&self) -> usize {
        self.keys.unlogged_bytes()
    }

    /// Takes the effects made since the last call.
    pub fn take_effects(&mut self) -> Vec<u8> {
        const TYPICAL_LIMIT: usize = 1 << 20;
        let Some(effects) = &mut self.keys.effects else { return Vec::new() };
        let next = Vec::with_capacity(effects.len().next_power_of_two().min(TYPICAL_LIMIT));
        std::mem::replace(effects, next)
    }

    /// Appends about `bytes` of a snapshot to `out`, and tells whether it is now complete.
    /// The snapshot is right once the effects made since its first step are replayed over it.
    pub fn snapshot(&self, cursor: &mut SnapshotCursor, bytes: usize, out: &mut Vec<u8>) -> bool {
        self.keys.snapshot(cursor, bytes, out)
    }

    /// One line for each stored key, lapsed or not, with its deadline, fence and contents. Two
    /// engines hold the same data exactly when their dumps are equal.
    pub fn dump(&self) -> Vec<String> {
        let describe =
            |db: DbId| self.keys.entries(db).map(move |entry| format!("{} {entry}", db.0));
        let mut lines: Vec<_> = DbId::all().flat_map(describe).collect();
        lines.sort_unstable();
        lines
    }

    pub fn last_fence(&self) -> Fence {
        self.keys.last_fence
    }

    pub fn settings(&self) -> &Settings {
        &self.host.settings
    }

    #[inline]
    pub fn counters(&mut self) -> &mut Counters {
        &mut self.host.counters
    }

    pub fn client_count(&self) -> usize {
        self.host.sessions.len()
    }

    /// Notes the size of a client's buffers, and returns that plus what the engine holds for it.
    #[inline]
    pub fn measure_client(&mut self, client: ClientKey, buffered: usize) -> usize {
        let session = &mut self.host.sessions[client];
        session.buffered = buffered;
        buffered + session.footprint()
    }

    /// Whether the client asked to be the last one closed for lack of memory.
    pub fn is_no_evict(&self, client: ClientKey) -> bool {
        self.host.sessions[client].preferences.no_evict
    }
}
