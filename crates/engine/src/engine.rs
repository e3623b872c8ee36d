//! The engine's public face: clients come and go, commands go in, replies and effects come out.

mod office;

use std::rc::Rc;
use std::sync::Arc;

use leasehold_resp::{Writer, peek_request};

use crate::call::{Args, Call, Flow, Origin};
use crate::commands::{self, Command, Flags, transaction};
use crate::effect::UnreadableEffect;
use crate::host::{Host, serve_waiters};
use crate::keyspace::{DbId, Fence, Hint, Keyspace, SnapshotCursor, WARM_BATCH};
use crate::limits::{AUTHENTICATION_MILLIS, Pace};
use crate::script::Interpreter;
use crate::session::{ClientKey, Peer, Replies};
use crate::time::{Now, ServerTime};
use crate::{Counters, Error, Settings};

/// Something that a command or the clock did to a client other than the one being served.
#[derive(Debug, PartialEq, Eq)]
pub enum Event {
    Unblocked {
        client: ClientKey,
        reply: Rc<[u8]>,
    },
    /// A message, an invalidation or a line for a monitor.
    Push {
        client: ClientKey,
        bytes: Rc<[u8]>,
    },
    Killed(ClientKey),
    /// A listener that one request owed more than the limits allow.
    Evicted(ClientKey),
    Shutdown,
    /// Answer with `finish_change`.
    Change {
        ticket: u64,
        change: crate::Change,
    },
}

pub struct Engine {
    keys: Keyspace,
    host: Host,
    scripts: Box<dyn Interpreter>,
}

impl Engine {
    pub fn new(settings: Settings, scripts: Box<dyn Interpreter>) -> Self {
        let mut keys = Keyspace::new(settings.seed, settings.max_memory, settings.durable);
        keys.is_replicated = settings.cluster.is_some();
        Self { keys, host: Host::new(settings), scripts }
    }

    /// Applies effects from a snapshot or the log, while it is not serving.
    pub fn replay(&mut self, effects: &[u8]) -> Result<(), UnreadableEffect> {
        self.keys.replay(effects)
    }

    /// Sets the time at which the process started.
    pub fn boot(&mut self, now: Now) {
        (self.keys.now, self.host.started_at) = (now, now.server);
    }

    /// Begins service, at a time that may be earlier than the last. Every fence from now on is
    /// above `last_fence`.
    pub fn start(&mut self, now: Now, last_fence: Fence) {
        let uptime = self.keys.now.server.millis_since(self.host.started_at);
        self.host.started_at = ServerTime(now.server.0.saturating_sub(uptime));
        self.keys.start(now, last_fence);
        self.host.is_serving = true;
    }

    #[inline]
    pub fn set_time(&mut self, now: Now) {
        assert!(now.server >= self.keys.now.server, "server time went back");
        self.keys.now = now;
    }

    pub fn connect(&mut self, peer: Peer) -> ClientKey {
        let (user, now) = (Arc::clone(self.host.users.default_user()), self.keys.now.server);
        let client = self.host.sessions.connect(peer, user, now);
        self.host.sessions[client].is_bound = self.host.settings.cluster.is_none();
        self.host.log_out(client, now);
        client
    }

    /// Drops all that is held for a client that will run nothing more.
    pub fn abandon(&mut self, client: ClientKey) {
        self.keys.begin_request();
        self.host.release(&mut self.keys, client);
        self.settle();
        let session = &mut self.host.sessions[client];
        (session.preferences, session.library, session.library_version) = Default::default();
    }

    /// Forgets a client. Take every pending event before the next `connect`, which may reuse its key.
    pub fn disconnect(&mut self, client: ClientKey) {
        self.abandon(client);
        self.host.release_tied(&mut self.keys, client);
        self.settle();
        self.host.strangers.remove(&(self.host.sessions[client].stranger_since, client));
        self.host.retire_author(client);
        self.host.sessions.remove(client);
    }

    /// Runs or queues one request, which has at least a name, and writes its reply.
    #[inline]
    pub fn execute(&mut self, client: ClientKey, args: &[&[u8]], out: &mut Writer) -> Flow {
        // A lease that has run out goes to its queue before a newcomer can see it free.
        if self.keys.now.has_passed(self.keys.watches.next_alarm()) {
            self.keys.begin_request();
            self.settle();
        }
        let Self { keys, host, scripts } = self;
        keys.begin_request();
        host.serving = Some(client);
        let session = &mut host.sessions[client];
        let resolved = commands::resolve(args);
        session.active_at = keys.now.server;
        session.last_command = resolved.map_or("NULL", |command| command.name);
        let (db, replies) = (session.preferences.db, session.preferences.replies);
        let (start, in_transaction) = (out.bytes().len(), session.transaction.is_some());
        if replies == Replies::SkipNext {
            session.preferences.replies = Replies::On;
        }

        let (scripts, origin, flow) = (Some(&mut **scripts), Origin::Client, Flow::Continue);
        let mut call = Call { keys, host, scripts, out, client, db, origin, flow };
        let resolved = resolved.map_err(|unresolved| unresolved.into_error(args));
        match resolved.and_then(|command| screen(&mut call, command, args)) {
            Ok(command) if !bind(&mut call, command, args) => call.flow = Flow::Relay,
            Ok(command) if in_transaction => transaction::offer(&mut call, command, args),
            Ok(command) => call.run(command, args),
            Err(error) => transaction::reject(&mut call, args, error),
        }
        let (db, flow) = (call.db, call.flow);

        let session = &mut host.sessions[client];
        session.preferences.db = db;
        if let Some(tracking) = &mut session.tracking {
            tracking.is_exception &=
                session.transaction.is_some() || session.last_command.starts_with("client|");
        }
        // The commands that turn replies back on are answered, and a subscription's push is no reply.
        let is_exempt = |name: &str| {
            matches!(name, "client|reply" | "reset")
                || (name.ends_with("subscribe") && !in_transaction)
        };
        if replies != Replies::On && !is_exempt(session.last_command) {
            session.blocked.iter_mut().for_each(|blocked| blocked.is_silent = true);
            out.truncate(start);
        }
        if keys.watches.has_ready() {
            serve_waiters(keys, host);
        }
        host.deliver_notices(keys);
        host.serving = None;
        if !host.own_pushes.is_empty() {
            out.bytes_mut().extend(std::mem::take(&mut host.own_pushes));
        }
        flow
    }

    pub fn pace(&self, client: ClientKey, args: &[&[u8]]) -> Pace {
        let Some(Ok(command)) = args.first().map(|_| commands::resolve(args)) else {
            return Pace::Quick;
        };
        match &self.host.sessions[client].transaction {
            Some(transaction) if command.name == "exec" => transaction.pace(&*self.scripts),
            Some(_) => Pace::Quick,
            None => commands::pace(&*self.scripts, command, args),
        }
    }

    /// Prepares for the first few of a client's `unrun` requests, so that they run sooner. Returns
    /// the length of those that are left.
    #[inline]
    pub fn look_ahead(&self, client: ClientKey, mut unrun: &[u8]) -> usize {
        /// Hashing a longer name twice would cost more than it saves.
        const LONGEST_NAME: usize = 128;
        let db = self.host.sessions[client].preferences.db;
        if !self.keys.may_be_cold(db) {
            return 0;
        }
        let requests = std::iter::from_fn(|| peek_request(&mut unrun)).take(WARM_BATCH);
        let hints = requests.map(|[name, first, second, third]| {
            let is_script = name.get(..4).is_some_and(|it| it.eq_ignore_ascii_case(b"eval"));
            Hint { key: if is_script { third } else { first }, field: second }
        });
        self.keys
            .warm(db, hints.filter(|hint| hint.key.len().max(hint.field.len()) <= LONGEST_NAME));
        unrun.len()
    }

    /// The time from which a command goes into the slow log, unless that is off.
    #[inline]
    pub fn slow_threshold_micros(&self) -> Option<u64> {
        self.host.slowlog.threshold_micros.try_into().ok()
    }

    pub fn log_slow(&mut self, client: ClientKey, args: &[&[u8]], micros: u64) {
        // What was not understood may hold a password in any place.
        if let Ok(command) = commands::resolve(args) {
            let (session, seconds) =
                (&self.host.sessions[client], self.keys.now.wall_micros / 1_000_000);
            self.host.slowlog.add(session, seconds, micros, command.redacted(args));
        }
    }

    #[inline]
    pub fn is_authenticated(&self, client: ClientKey) -> bool {
        self.host.sessions[client].is_authenticated
    }

    /// The work that the latest `execute` did, in the units of `work`.
    #[inline]
    pub fn work_done(&self) -> u64 {
        self.keys.meter.spent()
    }

    #[inline]
    pub fn poll_event(&mut self) -> Option<Event> {
        self.host.take_event()
    }

    /// Ends waits that have timed out, and does about `budget` work on freeing keys.
    pub fn maintain(&mut self, budget: u64) {
        let Self { keys, host, .. } = self;
        keys.begin_request();
        while let Some(&(until, client)) = host.timeouts.first()
            && keys.now.has_passed(until)
        {
            host.unblock(keys, client, None);
        }
        while let Some(&(since, client)) = host.strangers.first()
            && keys.now.has_passed(since.after(AUTHENTICATION_MILLIS))
        {
            host.strangers.pop_first();
            host.events.push_back(Event::Killed(client));
        }
        if host.is_serving {
            keys.maintain(budget);
        }
        self.settle();
    }

    fn settle(&mut self) {
        serve_waiters(&mut self.keys, &mut self.host);
        self.host.deliver_notices(&mut self.keys);
    }

    /// When `maintain` next has something to do.
    pub fn maintenance_due(&self) -> ServerTime {
        let timeout = self.host.timeouts.first().map(|(until, _)| *until);
        let stranger =
            self.host.strangers.first().map(|(since, _)| since.after(AUTHENTICATION_MILLIS));
        // Only the leader decides that a key has lapsed.
        let keys =
            if self.host.is_serving { self.keys.maintenance_due() } else { ServerTime::NEVER };
        [timeout, stranger].into_iter().flatten().fold(keys, |due, at| due.min(at.after(1)))
    }

    /// The size of the effects that `take_effects` would return.
    #[inline]
    pub fn unlogged_bytes(&self) -> usize {
        self.keys.unlogged_bytes()
    }

    /// Takes the effects made since the last call.
    pub fn take_effects(&mut self) -> Vec<u8> {
        self.keys.take_effects()
    }

    /// Appends about `bytes` of a snapshot to `out`, and tells whether it is now complete.
    /// The snapshot is right once the effects made since its first step are replayed over it.
    pub fn snapshot(
        &mut self,
        cursor: &mut SnapshotCursor,
        bytes: usize,
        out: &mut Vec<u8>,
    ) -> bool {
        self.keys.snapshot(cursor, bytes, out)
    }

    /// One line for each stored key, lapsed or not, with its deadline, fence and contents. Two
    /// engines hold the same data exactly when their dumps are equal.
    pub fn dump(&self) -> Vec<String> {
        let describe =
            |db: DbId| self.keys.entries(db).map(move |entry| format!("{} {entry}", db.0));
        let mut lines: Vec<_> = DbId::stored().flat_map(describe).collect();
        lines.sort_unstable();
        lines
    }

    /// What the keys count for against the cap.
    pub fn used_memory(&self) -> usize {
        self.keys.memory.used()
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
        (session.buffered, session.pushed_bytes) = (buffered, 0);
        buffered + session.footprint()
    }

    /// Whether the client asked to be the last one closed for lack of memory.
    pub fn is_no_evict(&self, client: ClientKey) -> bool {
        self.host.sessions[client].preferences.no_evict
    }
}

/// Tells whether the command can run on this node, and notes a client's first that needs the leader.
#[inline]
fn bind(call: &mut Call<'_>, command: &Command, args: Args<'_>) -> bool {
    if call.session().is_bound || office::is_local(command, args) {
        return true;
    }
    call.session().is_bound = call.host.is_serving;
    call.host.is_serving
}

/// Refuses what this client may not ask for at all, before it is queued or run.
#[inline]
fn screen(
    call: &mut Call<'_>,
    command: &'static Command,
    args: Args<'_>,
) -> crate::Result<&'static Command> {
    if !call.session().is_authenticated && !command.flags.contains(Flags::NO_AUTH) {
        return Err(Error::fixed("NOAUTH Authentication required."));
    }
    call.permit(command, args)?;
    if call.session().is_subscribed_on_resp2() && !command.flags.contains(Flags::WHILE_SUBSCRIBED) {
        return Err(Error::new(format!(
            "ERR Can't execute '{}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context",
            command.name
        )));
    }
    Ok(command)
}
