//! Clients that wait in a command. Those waiting on a key are served in the order that they came.

use leasehold_resp::Writer;

use super::Host;
use crate::Event;
use crate::call::{Call, Flow, Origin};
use crate::collection::Kind;
use crate::commands;
use crate::keyspace::{DbId, Keyspace};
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

/// A command to run again once one of its keys holds a collection of the right kind.
#[derive(Debug)]
pub(crate) struct Retry {
    pub ticket: u64,
    pub db: DbId,
    pub kind: Kind,
    pub args: Vec<Box<[u8]>>,
    /// Which of the arguments are the keys.
    pub keys: std::ops::Range<usize>,
}

impl Blocked {
    pub fn footprint(&self) -> usize {
        const OVERHEAD_PER_ARGUMENT: usize = 256;
        let args = self.retry.iter().flat_map(|retry| &retry.args);
        args.map(|arg| 2 * arg.len() + OVERHEAD_PER_ARGUMENT).sum()
    }
}

impl Host {
    pub fn begin_wait(&mut self, keys: &mut Keyspace, client: ClientKey, blocked: Blocked) {
        if let Some(Retry { ticket, db, args, keys: range, .. }) = &blocked.retry {
            args[range.clone()]
                .iter()
                .for_each(|key| keys.watches.add_waiter(*db, key, *ticket, client));
        }
        self.timeouts.insert((blocked.until, client));
        self.sessions[client].blocked_bytes = blocked.footprint();
        self.sessions[client].blocked = Some(blocked);
    }

    pub fn end_wait(&mut self, keys: &mut Keyspace, client: ClientKey) -> Option<Blocked> {
        let blocked = self.sessions[client].blocked.take()?;
        self.sessions[client].blocked_bytes = 0;
        self.timeouts.remove(&(blocked.until, client));
        if let Some(Retry { ticket, db, args, keys: range, .. }) = &blocked.retry {
            args[range.clone()]
                .iter()
                .for_each(|key| keys.watches.remove_waiter(*db, key, *ticket));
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
        self.resume(client, &blocked, reply);
        true
    }

    fn resume(&mut self, client: ClientKey, blocked: &Blocked, reply: Option<Vec<u8>>) {
        let reply = if blocked.is_silent {
            Vec::new()
        } else {
            reply.unwrap_or_else(|| blocked.reply.clone())
        };
        self.events.push_back(Event::Unblocked { client, reply });
    }
}

/// Serves the waiters on every key that has changed. It runs right after the command, script or
/// EXEC that changed them, so that no newcomer gets in between.
pub(crate) fn serve_waiters(keys: &mut Keyspace, host: &mut Host) {
    while let Some((db, key)) = keys.watches.pop_ready() {
        let mut from = 0;
        while keys.find(db, &key).exists()
            && let Some((ticket, client)) = keys.watches.next_waiter(db, &key, from)
        {
            from = ticket + 1;
            keys.meter.charge(crate::work::COMMAND);
            let retry = host.sessions[client].blocked.as_ref().and_then(|it| it.retry.as_ref());
            if keys.find(db, &key).collection(retry.expect("it waits on keys").kind).is_ok() {
                retry_command(keys, host, client);
            }
        }
    }
}

fn retry_command(keys: &mut Keyspace, host: &mut Host, client: ClientKey) {
    let blocked = host.end_wait(keys, client).expect("it is blocked");
    let Retry { db, args, .. } = blocked.retry.as_ref().expect("it waits on keys");
    let args: Vec<&[u8]> = args.iter().map(|arg| &**arg).collect();
    let command = commands::resolve(&args).ok().expect("it ran before");
    let mut out = Writer::new(host.sessions[client].protocol);
    // The waiter has a budget of its own, whatever the command that woke it has spent.
    keys.meter.renew_budget();
    let (origin, flow) = (Origin::Retry, Flow::Continue);
    Call { keys, host, scripts: None, out: &mut out, client, db: *db, origin, flow }
        .run_if_permitted(command, &args);
    host.resume(client, &blocked, Some(out.into_bytes()));
}
