//! Clients that wait in a command, for an element or for a lease.
//!
//! A waiter is served by running its command again when one of its keys changes, in the order of
//! arrival, and before any other request. So each rule about who may have what is written once,
//! in the command.

use std::ops::Range;

use leasehold_resp::Writer;

use super::Host;
use crate::Event;
use crate::call::{Call, Flow, Origin};
use crate::collection::Kind;
use crate::commands;
use crate::keyspace::{DbId, Keyspace, Queue};
use crate::session::ClientKey;
use crate::time::ServerTime;

#[derive(Debug)]
pub(crate) struct Blocked {
    pub until: ServerTime,
    /// The encoded reply to give when the time is up.
    pub reply: Vec<u8>,
    pub is_silent: bool,
    pub retry: Option<Retry>,
}

#[derive(Debug)]
pub(crate) struct Retry {
    pub ticket: u64,
    /// When the request first ran.
    pub since: ServerTime,
    pub db: DbId,
    pub args: std::rc::Rc<[Box<[u8]>]>,
    /// Which of the arguments are the keys.
    pub keys: Range<usize>,
    pub wants: Wants,
}

#[derive(Debug)]
pub(crate) enum Wants {
    Element(Kind),
    /// `queue` is the database that the lease is in, which for a fill is not the command's.
    Lease {
        queue: DbId,
        token: Box<[u8]>,
        label: Box<[u8]>,
        /// The key that last stood in its way. Only a change to that one is worth another try.
        obstacle: Box<[u8]>,
    },
}

impl Retry {
    pub fn footprint(&self) -> usize {
        const PER_ARGUMENT: usize = 64;
        const PER_QUEUE: usize = 192;
        let token = if let Wants::Lease { token, .. } = &self.wants { token.len() } else { 0 };
        let args: usize = self.args.iter().map(|arg| 2 * arg.len() + PER_ARGUMENT).sum();
        args + self.keys.len() * (PER_QUEUE + token)
    }

    /// What it counts for against the memory cap. Other waits count as the client's own memory.
    pub fn capped_bytes(&self) -> usize {
        if self.is_for_lease() { self.footprint() } else { 0 }
    }

    fn is_for_lease(&self) -> bool {
        matches!(self.wants, Wants::Lease { .. })
    }

    fn is_held_up_by(&self, key: &[u8]) -> bool {
        matches!(&self.wants, Wants::Lease { obstacle, .. } if **obstacle == *key)
    }

    fn key_names(&self) -> impl Iterator<Item = &[u8]> {
        self.args[self.keys.clone()].iter().map(|key| &**key)
    }
}

impl Host {
    pub fn begin_wait(&mut self, keys: &mut Keyspace, client: ClientKey, blocked: Blocked) {
        if let Some(retry) = &blocked.retry {
            for key in retry.key_names() {
                match &retry.wants {
                    Wants::Element(_) => {
                        keys.watches.add_waiter(retry.db, key, retry.ticket, client)
                    }
                    Wants::Lease { queue, token, .. } => {
                        keys.watches.join(*queue, key, retry.ticket, client, token)
                    }
                }
            }
            keys.memory.resize(0, retry.capped_bytes());
            keys.stats.waiters += u64::from(retry.is_for_lease());
            self.sessions[client].blocked_bytes = retry.footprint() - retry.capped_bytes();
        }
        self.timeouts.insert((blocked.until, client));
        self.sessions[client].blocked = Some(blocked);
    }

    pub fn end_wait(&mut self, keys: &mut Keyspace, client: ClientKey) -> Option<Blocked> {
        let blocked = self.sessions[client].blocked.take()?;
        self.sessions[client].blocked_bytes = 0;
        self.timeouts.remove(&(blocked.until, client));
        if let Some(retry) = &blocked.retry {
            for key in retry.key_names() {
                match &retry.wants {
                    Wants::Element(_) => keys.watches.remove_waiter(retry.db, key, retry.ticket),
                    Wants::Lease { queue, token, .. } => {
                        keys.watches.leave(*queue, key, retry.ticket, token)
                    }
                }
            }
            keys.memory.resize(retry.capped_bytes(), 0);
            if retry.is_for_lease() {
                keys.stats.waiters -= 1;
                keys.stats.waits.add(keys.now.server.min(blocked.until).millis_since(retry.since));
            }
        }
        Some(blocked)
    }

    /// Ends a client's wait, with `reply` or else the one for a timeout.
    pub fn unblock(
        &mut self,
        keys: &mut Keyspace,
        client: ClientKey,
        reply: Option<Vec<u8>>,
    ) -> bool {
        let Some(blocked) = self.end_wait(keys, client) else { return false };
        let is_refused = reply.is_none() && blocked.retry.as_ref().is_some_and(Retry::is_for_lease);
        keys.stats.refusals += u64::from(is_refused);
        let reply = if blocked.is_silent { Vec::new() } else { reply.unwrap_or(blocked.reply) };
        let last = self.last_answer.take().filter(|last| **last == *reply);
        let reply = self.last_answer.insert(last.unwrap_or_else(|| reply.into())).clone();
        self.events.push_back(Event::Unblocked { client, reply });
        true
    }

    pub fn retry_of(&self, client: ClientKey) -> Option<&Retry> {
        self.sessions[client].blocked.as_ref()?.retry.as_ref()
    }
}

/// Serves the waiters on every key that has changed, or whose lease has run out.
pub(crate) fn serve_waiters(keys: &mut Keyspace, host: &mut Host) {
    while let Some((db, key)) = keys.watches.pop_ready(keys.now) {
        loop {
            while let Some(client) = host.already_granted.pop() {
                retry_command(keys, host, client);
            }
            // Only the head can be next, so a grant costs the same however long the queue is.
            let head = keys.watches.queue(db, &key).and_then(Queue::head).map(|(_, head)| head);
            let head =
                head.filter(|head| host.retry_of(*head).is_some_and(|it| it.is_held_up_by(&key)));
            if !head.is_some_and(|head| retry_command(keys, host, head)) {
                break;
            }
        }
        if keys.watches.queue(db, &key).is_some() {
            let lapse = keys.find_lease(db, &key).next_lapse();
            keys.watches.wake_at(db, &key, lapse);
        }

        let mut from = 0;
        while let Some((ticket, client)) = keys.watches.next_waiter(db, &key, from)
            && keys.find(db, &key).exists()
        {
            from = ticket + 1;
            keys.meter.charge(crate::work::KEY);
            if let Some(Retry { wants: Wants::Element(kind), .. }) = host.retry_of(client)
                && keys.find(db, &key).collection(*kind).is_ok()
            {
                retry_command(keys, host, client);
            }
        }
    }
}

/// Tells whether the client got its answer.
fn retry_command(keys: &mut Keyspace, host: &mut Host, client: ClientKey) -> bool {
    let Some(retry) = host.retry_of(client) else { return true };
    let (db, args, held_bytes) = (retry.db, retry.args.clone(), retry.capped_bytes());
    let args: Vec<&[u8]> = args.iter().map(|arg| &**arg).collect();
    let command = commands::resolve(&args).ok().expect("it ran before");
    let mut out = Writer::new(host.sessions[client].protocol);
    // The waiter has a budget of its own, and what it is granted can have the memory that it held.
    keys.meter.renew_budget();
    keys.meter.charge(crate::work::SETUP);
    keys.memory.resize(held_bytes, 0);
    keys.memory.promise(held_bytes);
    host.deliver_notices(keys);
    host.retrying = Some(client);
    let earlier_events = host.events.len();
    let (origin, flow) = (Origin::Retry, Flow::Continue);
    let mut call = Call { keys, host, scripts: None, out: &mut out, client, db, origin, flow };
    call.run_if_permitted(command, &args);
    let is_answered = call.flow != Flow::Block;
    host.retrying = None;
    keys.memory.resize(0, held_bytes);
    if is_answered && host.unblock(keys, client, Some(out.into_bytes())) {
        // A reply goes before the pushes that its command caused.
        let reply = host.events.pop_back().expect("it was just added");
        host.events.insert(earlier_events, reply);
    }
    is_answered
}
