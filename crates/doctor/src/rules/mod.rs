//! Follows clients, scripts and transactions through MONITOR's lines, and hands each action to the
//! shadow of its key. Every table here has a fixed ceiling.

mod action;
mod shadow;
mod tally;

use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroUsize;
use std::sync::Arc;

use lru::LruCache;

use self::action::{Action, actions};
use self::shadow::{Address, Digest, PastBid, Scene, Shadow, Verdict};
use self::tally::{Sighting, Tally};
use crate::monitor::Line;
use crate::{Problem, Report, Text};

const MOST_KEYS: NonZeroUsize = NonZeroUsize::new(100_000).unwrap();
const MOST_CLIENTS: NonZeroUsize = NonZeroUsize::new(20_000).unwrap();
const MOST_PATTERNS: NonZeroUsize = NonZeroUsize::new(1000).unwrap();
/// The most keys, arguments and sightings that are kept for one script or transaction.
const MOST_PER_STEP: usize = 64;
const LONGEST_NAME: usize = 128;
/// A shorter value that a script writes is a flag or a count, and not a token.
const SHORTEST_TOKEN: usize = 8;

#[derive(Default)]
struct Client {
    name: Option<Text>,
    in_transaction: bool,
    watched: Vec<Digest>,
    last_read: Option<Digest>,
    /// Its latest bids: the key, whether it won, and in which step.
    bids: Vec<(Digest, bool, u64)>,
}

/// One command, script or transaction, which nothing else interleaves with.
#[derive(Default)]
struct Step {
    number: u64,
    client: Address,
    /// A script's arguments, and the keys that it has read or bid for.
    arguments: Vec<Digest>,
    examined: Vec<Digest>,
    /// These wait for the step's end, as the rest of it may put them right.
    sightings: Vec<Sighting>,
}

/// Finds unsafe locking in a server's traffic, in bounded memory.
pub struct Doctor {
    hasher: RandomState,
    shadows: LruCache<Digest, Shadow>,
    clients: LruCache<Address, Client>,
    /// For each key pattern, the suspect token that was last released.
    last_tokens: LruCache<Text, Digest>,
    step: Step,
    tally: Tally,
    now: i64,
    commands: u64,
    attempts: u64,
}

impl Default for Doctor {
    fn default() -> Self {
        Self {
            hasher: RandomState::new(),
            shadows: LruCache::new(MOST_KEYS),
            clients: LruCache::new(MOST_CLIENTS),
            last_tokens: LruCache::new(MOST_PATTERNS),
            step: Step::default(),
            tally: Tally::default(),
            now: 0,
            commands: 0,
            attempts: 0,
        }
    }
}

impl Doctor {
    /// Takes the next line from MONITOR, and tells whether it was one.
    pub fn observe(&mut self, line: &str) -> bool {
        let Some(Line { at, db, client, args }) = Line::parse(line) else { return false };
        let args: Vec<&[u8]> = args.iter().map(Vec::as_slice).collect();
        (self.now, self.commands) = (at, self.commands + 1);
        if let Some(address) = client {
            self.begin(address, db, &args);
        }
        if matches!(args[0], b"flushall" | b"flushdb" | b"swapdb") {
            self.shadows.clear();
        }
        for (key, action) in actions(&args) {
            self.act(db, key, action, client.is_none());
        }
        true
    }

    /// Learns from the reply to CLIENT LIST the names of clients that are already connected.
    pub fn learn_names(&mut self, client_list: &str) {
        for line in client_list.lines() {
            let field = |name| line.split(' ').find_map(|field| field.strip_prefix(name));
            if let Some((address, name)) = field("addr=").zip(field("name=")) {
                self.clients
                    .get_or_insert_mut(address.into(), Client::default)
                    .rename(name.as_bytes());
            }
        }
    }

    /// What has been found so far.
    pub fn report(&self) -> Report {
        let mut tally = self.tally.clone();
        let stuck = self.shadows.iter().filter_map(|(key, shadow)| stuck(*key, shadow, self.now));
        for sighting in self.step.sightings.iter().cloned().chain(stuck) {
            tally.add(sighting, |address| describe(&self.clients, address));
        }
        Report { commands: self.commands, attempts: self.attempts, findings: tally.into_findings() }
    }

    /// Deals with a line that came straight from a client.
    fn begin(&mut self, address: &str, db: u32, args: &[&[u8]]) {
        let is_same_client = *self.step.client == *address;
        if is_same_client && args[0] == b"lock.guard" {
            // Its line follows that of the command that it guarded.
            use Problem::{SeparateCheck, UncheckedRelease, UncheckedRenewal};
            let needs_no_check =
                |it| matches!(it, SeparateCheck | UncheckedRelease | UncheckedRenewal);
            self.step.sightings.retain(|it| !needs_no_check(it.problem));
        }
        if !(is_same_client && args[0] != b"exec" && self.client().in_transaction) {
            self.settle();
            self.step.number += 1;
        }
        if !is_same_client {
            self.step.client = address.into();
        }
        self.step.examined.clear();

        let hasher = self.hasher.clone();
        let digest_of = |key: &&[u8]| hasher.hash_one((db, key));
        let client = self.client();
        match *args {
            [b"multi"] => client.in_transaction = true,
            [b"exec" | b"discard" | b"unwatch" | b"reset"] => {
                (client.in_transaction, client.watched) = Default::default();
            }
            [b"watch", ref keys @ ..] => {
                client
                    .watched
                    .extend(keys.iter().map(digest_of).take(MOST_PER_STEP - client.watched.len()));
            }
            [b"client" | b"hello", .., word, name] if word.eq_ignore_ascii_case(b"setname") => {
                client.rename(name);
            }
            [b"eval" | b"evalsha" | b"fcall", _, count, ref rest @ ..] => {
                let count = str::from_utf8(count).ok().and_then(|count| count.parse().ok());
                let (keys, arguments) =
                    count.and_then(|it| rest.split_at_checked(it)).unwrap_or_default();
                self.step.arguments =
                    arguments.iter().take(MOST_PER_STEP).map(|it| hasher.hash_one(it)).collect();
                for key in keys.iter().map(digest_of) {
                    if let Some(shadow) = self.shadows.get_mut(&key) {
                        let verdict = shadow.meet_script(&self.step.arguments, self.now);
                        self.note(key, verdict);
                    }
                }
            }
            _ => {}
        }
    }

    fn act(&mut self, db: u32, name: &[u8], action: Action<'_>, in_script: bool) {
        let (key, hasher) = (self.hasher.hash_one((db, name)), self.hasher.clone());
        let digest = |token: &[u8]| hasher.hash_one(token);
        let (address, step) = (Arc::clone(&self.step.client), self.step.number);
        let is_bid = matches!(action, Action::Bid { .. });
        let is_read = matches!(action, Action::Read);
        if in_script && (is_bid || is_read) && self.step.examined.len() < MOST_PER_STEP {
            self.step.examined.push(key);
        }
        let is_examined = in_script && self.step.examined.contains(&key);

        let client = self.client();
        let is_watched = client.watched.contains(&key) && (client.in_transaction || is_read);
        let is_checked = is_examined || is_watched;
        let last_read =
            std::mem::replace(&mut client.last_read, (is_read && !is_checked).then_some(key));
        let past_bid =
            client.bids.iter().position(|bid| bid.0 == key).map(|at| client.bids.remove(at));
        let scene = Scene {
            at: self.now,
            client: &address,
            digest: &digest,
            is_checked,
            follows_read: last_read == Some(key) && !is_checked,
            follows_bid: past_bid
                .filter(|(.., then)| !in_script || *then == step)
                .map(|(_, is_won, then)| PastBid { is_won, is_atomic: then == step }),
        };

        let grant = match action {
            Action::Write { value, expiry: expiry @ Some(_), .. }
                if is_examined
                    && value.len() >= SHORTEST_TOKEN
                    && self.step.arguments.contains(&digest(value)) =>
            {
                Some((value, expiry))
            }
            _ => None,
        };
        if is_bid || grant.is_some() {
            self.attempts += 1;
            self.start_shadow(key, name);
            // The old token that this script came with was for a new attempt.
            self.retract(key, &[Problem::LateRelease, Problem::OutlastedLease]);
        } else if matches!(action, Action::Expire { .. }) {
            self.retract(key, &[Problem::StrippedTtl]);
        }
        let Some(shadow) = self.shadows.get_mut(&key) else { return };
        let verdict = match grant {
            Some((token, expiry)) => shadow.grant(token, expiry, &scene),
            None => shadow.apply(action, &scene),
        };
        // A bid that had its own expiry has no second step.
        if let (Some(is_won), Action::Bid { expiry: None, .. }) = (verdict.is_won, action) {
            let bids = &mut self.client().bids;
            bids.insert(0, (key, is_won, step));
            bids.truncate(MOST_PER_STEP);
        }
        self.note(key, verdict);
    }

    fn start_shadow(&mut self, key: Digest, name: &[u8]) {
        if !self.shadows.contains(&key)
            && let Some((old_key, old)) = self.shadows.push(key, Shadow::new(name))
        {
            self.step.sightings.extend(stuck(old_key, &old, self.now));
        }
    }

    fn note(&mut self, key: Digest, mut verdict: Verdict) {
        let Some(Shadow { pattern, .. }) = self.shadows.peek(&key) else { return };
        if verdict
            .suspect_token
            .is_some_and(|it| self.last_tokens.put(pattern.clone(), it) == Some(it))
        {
            verdict.problems.push((Problem::ConstantToken, 1));
        }
        for (problem, count) in verdict.problems {
            let (pattern, client) = (pattern.clone(), Arc::clone(&self.step.client));
            self.step.sightings.push(Sighting { problem, key, pattern, client, count });
        }
        if self.step.sightings.len() > MOST_PER_STEP {
            self.settle();
        }
    }

    fn retract(&mut self, key: Digest, problems: &[Problem]) {
        self.step.sightings.retain(|it| it.key != key || !problems.contains(&it.problem));
    }

    fn settle(&mut self) {
        for sighting in self.step.sightings.drain(..) {
            self.tally.add(sighting, |address| describe(&self.clients, address));
        }
    }

    fn client(&mut self) -> &mut Client {
        self.clients.get_or_insert_mut(Arc::clone(&self.step.client), Client::default)
    }
}

impl Client {
    fn rename(&mut self, name: &[u8]) {
        self.name = (!name.is_empty()).then(|| name[..name.len().min(LONGEST_NAME)].into());
    }
}

fn stuck(key: Digest, shadow: &Shadow, now: i64) -> Option<Sighting> {
    let (client, pattern) = (Arc::clone(shadow.stuck_holder(now)?), shadow.pattern.clone());
    Some(Sighting { problem: Problem::NoExpiry, key, pattern, client, count: 1 })
}

fn describe(clients: &LruCache<Address, Client>, address: &Address) -> Text {
    match clients.peek(address).and_then(|client| client.name.as_ref()) {
        Some(Text(name)) => Text([address.as_bytes(), b" (", name, b")"].concat()),
        None => address.as_bytes().into(),
    }
}
