//! The native commands. All three families are a lease on a key, held by a token, with a
//! first-come queue behind it. This file has what they share.

pub(super) mod cache;
mod inspect;
pub(super) mod lock;
pub(super) mod once;
mod report;

use std::ops::Range;

use leasehold_resp::{Writer, parse_integer};

use super::prelude::*;
use crate::host::Wants;
use crate::keyspace::Queue;
use crate::limits::{MAX_LABEL_BYTES, MAX_LEASE_MILLIS};

#[inline]
fn token(arg: &[u8]) -> Result<&[u8]> {
    if arg.is_empty() { Err(Error::fixed("ERR the token must not be empty")) } else { Ok(arg) }
}

/// A time in milliseconds, of at least `min`.
#[inline]
fn millis(arg: &[u8], min: i64, name: &str) -> Result<u64> {
    let millis = parse_integer(arg).filter(|millis| (min..=MAX_LEASE_MILLIS).contains(millis));
    millis.map(|millis| millis as u64).ok_or_else(|| {
        let start = format!(
            "ERR {name} must be whole milliseconds from {min} to {MAX_LEASE_MILLIS}, not '"
        );
        Error::quoting(&start, arg, "'")
    })
}

/// The options of all the native commands. Each command says which it takes.
#[derive(Debug, Default)]
struct Options<'a> {
    wait: u64,
    label: &'a [u8],
    is_shared: bool,
    limit: Option<u64>,
    is_ephemeral: bool,
    fingerprint: &'a [u8],
    stale: u64,
}

impl<'a> Options<'a> {
    #[inline]
    fn parse(mut rest: Args<'a>, allowed: &[&str]) -> Result<Self> {
        let (mut options, mut seen) = (Self::default(), 0u8);
        while let Some(word) = rest.split_off_first() {
            let Some(at) =
                allowed.iter().position(|name| name.as_bytes().eq_ignore_ascii_case(word))
            else {
                return Err(Error::quoting(
                    "ERR unknown option '",
                    word,
                    &format!("'. The options are {}", allowed.join(", ")),
                ));
            };
            let name = allowed[at];
            if seen & 1 << at != 0 {
                return Err(Error::new(format!("ERR {name} is given twice")));
            }
            seen |= 1 << at;
            let mut value =
                || operand(&mut rest).map_err(|_| Error::new(format!("ERR {name} needs a value")));
            match name {
                "WAIT" => options.wait = millis(value()?, 0, name)?,
                "STALE" => options.stale = millis(value()?, 0, name)?,
                "LIMIT" => {
                    options.limit =
                        Some(at_least(1, value()?, "ERR LIMIT must be a whole number from 1")?
                            as u64)
                }
                "LABEL" => options.label = value()?,
                "FINGERPRINT" => options.fingerprint = value()?,
                "SHARED" => options.is_shared = true,
                "EPHEMERAL" => options.is_ephemeral = true,
                _ => unreachable!("each allowed option is read"),
            }
        }
        if options.label.len() > MAX_LABEL_BYTES {
            return Err(Error::new(format!("ERR LABEL cannot be over {MAX_LABEL_BYTES} bytes")));
        }
        Ok(options)
    }
}

/// A request for a lease, from its first run to its answer.
struct Claim<'a> {
    /// The database that the lease is in.
    db: DbId,
    args: Args<'a>,
    keys: Range<usize>,
    token: &'a [u8],
    /// Of the lease, if it is granted now.
    deadline: ServerTime,
    /// Its place in line, and when it first ran.
    ticket: u64,
    since: ServerTime,
}

impl<'a> Claim<'a> {
    /// The token and the lease time follow the `keys`.
    #[inline]
    fn new(
        cx: &Call<'_>,
        db: DbId,
        args: Args<'a>,
        keys: Range<usize>,
        time_name: &str,
    ) -> Result<Self> {
        let (token, now) = (token(args[keys.end])?, cx.keys.now.server);
        let deadline = now.after(millis(args[keys.end + 1], 1, time_name)?);
        let waiting = if cx.origin == Origin::Retry { cx.host.retry_of(cx.client) } else { None };
        let (ticket, since) = waiting.map_or((u64::MAX, now), |retry| (retry.ticket, retry.since));
        Ok(Self { db, args, keys, token, deadline, ticket, since })
    }

    /// Whether nobody who came earlier is waiting for `key`.
    #[inline]
    fn is_next(&self, cx: &Call<'_>, key: &[u8]) -> bool {
        cx.keys
            .watches
            .queue(self.db, key)
            .and_then(Queue::head)
            .is_none_or(|(first, _)| first >= self.ticket)
    }

    /// Call this after a grant, so that a copy of the request further back gets the same answer.
    #[inline]
    fn answer_copies(&self, cx: &mut Call<'_>, key: &[u8]) {
        let is_a_copy = cx.origin == Origin::Retry && !cx.host.already_granted.is_empty();
        if let Some(queue) = cx.keys.watches.queue(self.db, key).filter(|_| !is_a_copy) {
            cx.host.already_granted.extend(
                queue.clients_with(self.token).into_iter().filter(|client| *client != cx.client),
            );
        }
    }

    /// Joins the queue if the request may wait. Otherwise, or when its time is up, it is `refused`.
    fn wait(
        &self,
        cx: &mut Call<'_>,
        obstacle: &[u8],
        options: &Options<'_>,
        refused: fn(&mut Writer),
    ) -> Result {
        let is_refused =
            options.wait == 0 || matches!(cx.origin, Origin::Script | Origin::Transaction);
        if is_refused || cx.origin != Origin::Retry {
            cx.keys.find(self.db, obstacle).note_conflict(is_refused);
        }
        if is_refused {
            refused(cx.out);
            return Ok(());
        }
        let wants = Wants::Lease {
            queue: self.db,
            token: self.token.into(),
            label: options.label.into(),
            obstacle: obstacle.into(),
        };
        cx.block_on_keys(
            self.since.after(options.wait),
            wants,
            self.args,
            self.keys.clone(),
            refused,
        )
    }
}

/// The two-part reply of CACHE.GET and ONCE.BEGIN.
fn outcome(out: &mut Writer, word: &str) {
    out.array(2);
    out.bulk(word);
}

fn busy(out: &mut Writer) {
    outcome(out, "busy");
    out.null();
}

/// Names what a key is, for a command that cannot use it.
fn wrong_kind(slot: &crate::keyspace::Slot<'_>, wanted: &str) -> Error {
    use crate::keyspace::Annex;
    let found = match slot.get().map(|entry| (entry.annex(), entry.value.type_name())) {
        Some((Annex::Lease { .. }, _)) => "lock",
        Some((Annex::Running { .. } | Annex::Done { .. }, _)) => "run-once request",
        Some((Annex::Cached { .. }, _)) => "cache entry",
        other => other.map_or("none", |(_, name)| name),
    };
    Error::new(format!("WRONGTYPE the key holds a {found}, not a {wanted}"))
}
