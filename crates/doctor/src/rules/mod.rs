//! Follows clients, scripts and transactions through MONITOR's lines, and hands each action to the
//! shadow of its key. Every table here has a fixed ceiling.

mod action;
mod evidence;
mod lease;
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
use crate::{Problem, Report, Text, pattern};

const MOST_KEYS: NonZeroUsize = NonZeroUsize::new(100_000).unwrap();
const MOST_CLIENTS: NonZeroUsize = NonZeroUsize::new(20_000).unwrap();
const MOST_PATTERNS: NonZeroUsize = NonZeroUsize::new(10_000).unwrap();
const MOST_MISSES: NonZeroUsize = NonZeroUsize::new(20_000).unwrap();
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
    /// The key that its last action looked at, and whether it saw the value.
    last_look: Option<(Digest, bool)>,
    /// Its latest bids: the key, whether it won, and in which step.
    bids: Vec<(Digest, bool, u64)>,
}

/// One command, script or transaction, which nothing else interleaves with.
#[derive(Default)]
struct Step {
    number: u64,
    client: Address,
    /// A script's keys and arguments, and whether an argument is more than a small number.
    arguments: Vec<Digest>,
    may_have_token: bool,
    /// The keys that a script has looked at or bid for, and how.
    examined: Vec<(Digest, Look)>,
    /// These wait for the step's end, as the rest of it may put them right.
    sightings: Vec<Sighting>,
}

#[derive(Clone, Copy, PartialEq)]
enum Look {
    Existence,
    Value,
    /// The script has tried to take the key, so what follows is part of that.
    Take,
}

/// Finds unsafe locking in a server's traffic, in bounded memory.
pub struct Doctor {
    hasher: RandomState,
    shadows: LruCache<Digest, Shadow>,
    clients: LruCache<Address, Client>,
    /// For each key pattern, the suspect token that was last released.
    last_tokens: LruCache<Text, Digest>,
    /// For each key pattern, how many more of its keys act as locks than as data.
    votes: LruCache<Text, i64>,
    /// The keys that were last looked for in vain.
    misses: LruCache<Digest, ()>,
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
            votes: LruCache::new(MOST_PATTERNS),
            misses: LruCache::new(MOST_MISSES),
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
            tally.add(sighting, |address| name_of(&self.clients, address));
        }
        let is_of_locks = |pattern: &Text| self.votes.peek(pattern).is_some_and(|lead| *lead > 0);
        let findings = tally.into_findings(is_of_locks, |address| name_of(&self.clients, address));
        Report { commands: self.commands, attempts: self.attempts, findings }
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
                // Some scripts are given the token as a key.
                let given = arguments.iter().chain(keys).take(MOST_PER_STEP);
                self.step.arguments = given.map(|it| hasher.hash_one(it)).collect();
                let is_amount =
                    |it: &&[u8]| it.len() < SHORTEST_TOKEN && it.iter().all(u8::is_ascii_digit);
                self.step.may_have_token = !arguments.iter().all(is_amount);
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
        let sees_value = matches!(action, Action::Read);
        let is_look = sees_value || matches!(action, Action::Probe);
        let is_write = matches!(action, Action::Write { .. });
        let token = self.shadows.peek(&key).and_then(|shadow| shadow.token(self.now));
        let has_token = in_script && token.is_some_and(|it| self.step.arguments.contains(&it));
        let is_examined = in_script && self.step.examine(key, action);
        let is_compared = is_examined && self.step.compares(key, has_token);
        let follows_miss = (is_bid || is_write) && self.misses.pop(&key).is_some();
        if is_look && !in_script && token.is_none() {
            self.misses.put(key, ());
        }

        let client = self.client();
        let is_watched = client.watched.contains(&key) && (client.in_transaction || is_look);
        let is_conditional = is_examined || is_watched;
        let look = (is_look && !is_conditional).then_some((key, sees_value));
        let last_look = std::mem::replace(&mut client.last_look, look);
        let past_bid =
            client.bids.iter().position(|bid| bid.0 == key).map(|at| client.bids.remove(at));
        let scene = Scene {
            at: self.now,
            client: &address,
            digest: &digest,
            is_conditional,
            is_checked: is_compared || is_watched,
            has_token,
            follows_look: last_look.filter(|it| it.0 == key).map(|it| it.1),
            follows_miss,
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
        let is_careless_take = is_write && scene.is_careless_take() && pattern::names_a_lock(name);
        if is_bid || grant.is_some() || is_careless_take {
            self.attempts += 1;
            self.start_shadow(key, name);
            // The old token that this script came with was for a new attempt.
            self.retract(key, &[Problem::LateRelease, Problem::OutlastedLease]);
        } else if matches!(action, Action::Expire { .. }) {
            self.retract(key, &[Problem::StrippedTtl]);
        }
        let Some(shadow) = self.shadows.get_mut(&key) else { return };
        let old_vote = shadow.evidence.vote();
        let verdict = match grant {
            Some((token, expiry)) => shadow.grant(token, expiry, &scene),
            None => shadow.apply(action, &scene),
        };
        let swing = shadow.evidence.vote() - old_vote;
        if swing != 0 {
            *self.votes.get_or_insert_mut(shadow.pattern.clone(), || 0) += swing;
        }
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
        let shadow = self.shadows.peek(&key).filter(|shadow| !shadow.evidence.is_data());
        let Some(Shadow { pattern, evidence, .. }) = shadow else { return };
        if verdict
            .suspect_token
            .is_some_and(|it| self.last_tokens.put(pattern.clone(), it) == Some(it))
        {
            verdict.problems.push((Problem::ConstantToken, 1));
        }
        for (problem, count) in verdict.problems {
            let (pattern, client) = (pattern.clone(), Arc::clone(&self.step.client));
            // A deadline in the past is wrong whatever the key is for.
            let is_conclusive = evidence.is_conclusive() || problem == Problem::DurationAsTimestamp;
            self.step.sightings.push(Sighting {
                problem,
                key,
                pattern,
                client,
                count,
                is_conclusive,
            });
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
            self.tally.add(sighting, |address| name_of(&self.clients, address));
        }
    }

    fn client(&mut self) -> &mut Client {
        self.clients.get_or_insert_mut(Arc::clone(&self.step.client), Client::default)
    }
}

impl Step {
    /// Notes what a script does to a key, and tells whether it has looked at it by now.
    fn examine(&mut self, key: Digest, action: Action<'_>) -> bool {
        let is_examined = self.examined.iter().any(|it| it.0 == key);
        let look = match action {
            Action::Probe => Look::Existence,
            Action::Read => Look::Value,
            Action::Bid { .. } => Look::Take,
            Action::Write { .. } if is_examined => Look::Take,
            _ => return is_examined,
        };
        if self.examined.len() < 3 * MOST_PER_STEP && !self.examined.contains(&(key, look)) {
            self.examined.push((key, look));
        }
        true
    }

    /// A token that is not the shadow's gets the benefit of the doubt: the holder may be older
    /// than the watch, or the script may compare a part of the value.
    fn compares(&self, key: Digest, has_token: bool) -> bool {
        self.examined.contains(&(key, Look::Take))
            || (self.examined.contains(&(key, Look::Value)) && (has_token || self.may_have_token))
    }
}

impl Client {
    fn rename(&mut self, name: &[u8]) {
        self.name = (!name.is_empty()).then(|| name[..name.len().min(LONGEST_NAME)].into());
    }
}

fn stuck(key: Digest, shadow: &Shadow, now: i64) -> Option<Sighting> {
    let (client, pattern) = (Arc::clone(shadow.stuck_holder(now)?), shadow.pattern.clone());
    let is_conclusive = shadow.evidence.is_conclusive();
    Some(Sighting { problem: Problem::NoExpiry, key, pattern, client, count: 1, is_conclusive })
}

fn name_of(clients: &LruCache<Address, Client>, address: &Address) -> Option<Text> {
    clients.peek(address)?.name.clone()
}
