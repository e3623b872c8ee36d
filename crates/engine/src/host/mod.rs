//! The engine's state apart from its keys and scripts: clients, and all that flows between them.

mod authors;
mod blocking;
mod ephemeral;
mod monitor;
mod pubsub;
mod slowlog;
mod tracking;

use std::collections::{BTreeSet, VecDeque};
use std::rc::Rc;
use std::sync::Arc;

use leasehold_resp::{Protocol, Writer};

pub(crate) use self::authors::Authors;
pub(crate) use self::blocking::{Blocked, Retry, Wants, serve_waiters};
pub(crate) use self::ephemeral::{OwnTies, Ties};
pub(crate) use self::pubsub::{PubSub, Subscriptions, Topic};
pub(crate) use self::slowlog::SlowLog;
pub(crate) use self::tracking::{Tracking, TrackingMode, TrackingTable};
use crate::acl::Users;
use crate::keyspace::{EventClasses, Keyspace, Notice};
use crate::limits::{MAX_PUSH_BACKLOG_BYTES, Meter};
use crate::session::{ClientKey, Sessions};
use crate::time::ServerTime;
use crate::topology::Directory;
use crate::{Counters, Event, Settings};

#[derive(Debug)]
pub(crate) struct Host {
    pub settings: Settings,
    /// A cluster's node serves only while it leads.
    pub is_serving: bool,
    pub directory: Directory,
    pub users: Users,
    pub sessions: Sessions,
    pub authors: Authors,
    pub events: VecDeque<Event>,
    /// When each blocked client's wait ends.
    pub timeouts: BTreeSet<(ServerTime, ClientKey)>,
    /// Waiters whose token has just been granted to an earlier copy of the same request.
    pub already_granted: Vec<ClientKey>,
    /// The reply to the waiter last answered, for the next to share if its own is the same.
    pub last_answer: Option<Rc<[u8]>>,
    pub ties: Ties,
    /// The clients that have yet to authenticate, longest waiting first.
    pub strangers: BTreeSet<(ServerTime, ClientKey)>,
    pub pubsub: PubSub,
    pub tracking: TrackingTable,
    pub monitors: BTreeSet<ClientKey>,
    pub slowlog: SlowLog,
    pub notify: EventClasses,
    /// The client being served, and the pushes to follow its reply.
    pub serving: Option<ClientKey>,
    pub own_pushes: Vec<u8>,
    /// The waiter whose command is running again, in the turn of the client that woke it.
    pub retrying: Option<ClientKey>,
    /// What has gone into pushes, and into matching patterns for them, since the events were taken.
    pub pushed_bytes: usize,
    pub matching: Meter,
    /// Where commands that a script calls write their replies. It is kept to save allocations.
    pub script_replies: Writer,
    pub started_at: ServerTime,
    /// Also numbers the waits, so that they are served in order.
    pub commands_run: u64,
    pub counters: Counters,
}

/// A push, encoded at most once for each protocol however many clients get it.
pub(crate) struct Push<F> {
    write: F,
    encoded: [Option<Rc<[u8]>>; 2],
}

impl<F: Fn(&mut Writer)> Push<F> {
    pub fn new(write: F) -> Self {
        Self { write, encoded: [None, None] }
    }

    fn encoded(&mut self, protocol: Protocol) -> &Rc<[u8]> {
        self.encoded[usize::from(protocol == Protocol::Resp3)].get_or_insert_with(|| {
            let mut out = Writer::new(protocol);
            (self.write)(&mut out);
            out.into_bytes().into()
        })
    }
}

impl Host {
    pub fn new(settings: Settings) -> Self {
        Self {
            is_serving: false,
            directory: Directory::default(),
            users: settings.users.clone(),
            notify: settings.notify,
            script_replies: Writer::with_limit(settings.max_script_memory),
            tracking: TrackingTable::new(settings.max_client_memory / 4),
            settings,
            sessions: Sessions::default(),
            authors: Authors::default(),
            events: VecDeque::new(),
            timeouts: BTreeSet::new(),
            already_granted: Vec::new(),
            last_answer: None,
            ties: Ties::default(),
            strangers: BTreeSet::new(),
            pubsub: PubSub::default(),
            monitors: BTreeSet::new(),
            slowlog: SlowLog::default(),
            serving: None,
            own_pushes: Vec::new(),
            retrying: None,
            pushed_bytes: 0,
            matching: Meter::fresh(),
            started_at: ServerTime::default(),
            commands_run: 0,
            counters: Counters::default(),
        }
    }

    /// Sends something that a client did not just ask for. It passes the gate like any reply.
    pub fn push(
        &mut self,
        keys: &mut Keyspace,
        client: ClientKey,
        push: &mut Push<impl Fn(&mut Writer)>,
    ) {
        // One command can make any number of pushes, and the node sees none until it is over.
        let session = &mut self.sessions[client];
        if session.is_cut_off
            || session.pushed_bytes > MAX_PUSH_BACKLOG_BYTES
            || self.pushed_bytes > self.settings.max_client_memory
        {
            return self.cut_off(client);
        }
        let bytes = push.encoded(session.protocol);
        session.pushed_bytes += bytes.len();
        self.pushed_bytes += if Rc::strong_count(bytes) == 1 { bytes.len() } else { 0 };
        keys.meter.charge(crate::work::ELEMENT + bytes.len() as u64);
        if self.serving == Some(client) {
            self.own_pushes.extend_from_slice(bytes);
        } else {
            self.events.push_back(Event::Push { client, bytes: Rc::clone(bytes) });
        }
    }

    /// Closes a listener that cannot be sent all that it is owed, so that it knows what it missed.
    fn cut_off(&mut self, client: ClientKey) {
        if !std::mem::replace(&mut self.sessions[client].is_cut_off, true) {
            self.events.push_back(Event::Evicted(client));
        }
    }

    #[inline]
    pub fn take_event(&mut self) -> Option<Event> {
        let event = self.events.pop_front();
        if event.is_none() {
            (self.pushed_bytes, self.matching, self.last_answer) = (0, Meter::fresh(), None);
        }
        event
    }

    /// Tells the keyspace which notices anyone wants. Call it when that may have changed.
    pub fn refresh_listeners(&self, keys: &mut Keyspace) {
        let has_channel = self.notify.intersects(EventClasses::KEYSPACE | EventClasses::KEYEVENT);
        let is_heard = has_channel && !self.pubsub.is_empty();
        keys.notices.classes = if is_heard { self.notify } else { EventClasses::empty() };
        keys.notices.wants_changes = self.tracking.has_clients();
    }

    #[inline]
    pub fn deliver_notices(&mut self, keys: &mut Keyspace) {
        if !keys.notices.pending.is_empty() {
            self.deliver_pending(keys);
        }
    }

    fn deliver_pending(&mut self, keys: &mut Keyspace) {
        for notice in std::mem::take(&mut keys.notices.pending) {
            match notice {
                Notice::Event { db, key, event } => self.publish_key_event(keys, db, &key, event.1),
                Notice::Changed { key, by_clock } => self.invalidate(
                    keys,
                    &key,
                    self.retrying.or(self.serving).filter(|_| !by_clock),
                ),
                Notice::Flushed => self.invalidate_all(keys),
            }
        }
    }

    /// Makes a client the default user, as a new connection is. Unless that user needs no
    /// password, the client now has a limited time to authenticate.
    pub fn log_out(&mut self, client: ClientKey, now: ServerTime) {
        let (session, user) = (&mut self.sessions[client], self.users.default_user());
        // RESET must not buy a client that has never authenticated more time.
        if session.is_authenticated && !user.is_open() {
            session.stranger_since = now;
            self.strangers.insert((now, client));
        }
        session.is_authenticated &= user.is_open();
        session.user = Arc::clone(user);
    }

    /// Drops a client's transaction, watches, wait, subscriptions and tracking.
    pub fn release(&mut self, keys: &mut Keyspace, client: ClientKey) {
        self.sessions[client].transaction = None;
        self.sessions[client].unwatch(keys);
        self.end_wait(keys, client);
        self.monitors.remove(&client);
        if keys.backup_owner() == Some(client) {
            keys.end_backup();
        }
        for topic in Topic::ALL {
            for name in self.sessions[client].subscriptions.names(topic) {
                self.unsubscribe(client, topic, &name);
            }
        }
        self.stop_tracking(client);
        self.refresh_listeners(keys);
        self.deliver_notices(keys);
    }
}
