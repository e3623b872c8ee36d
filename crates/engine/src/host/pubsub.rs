//! Who is subscribed to what, and publishing to them.

use std::collections::{BTreeMap, BTreeSet};

use leasehold_resp::Writer;

use super::{Host, Push};
use crate::glob::Glob;
use crate::keyspace::{DbId, EventClasses, Keyspace};
use crate::session::ClientKey;

/// What each byte of a channel's name adds to the budget, so that a few patterns never exhaust it.
const MATCHING_ALLOWANCE: u64 = 64;

/// The three kinds of subscription, each with names of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Topic {
    Channel,
    Pattern,
    Shard,
}

impl Topic {
    pub const ALL: [Self; 3] = [Self::Channel, Self::Pattern, Self::Shard];

    /// What goes before `subscribe` or `message`.
    pub fn prefix(self) -> &'static str {
        ["", "p", "s"][self as usize]
    }
}

/// One client's subscriptions.
#[derive(Debug, Default)]
pub(crate) struct Subscriptions {
    names: [BTreeSet<Box<[u8]>>; 3],
    pub footprint: usize,
}

impl Subscriptions {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.footprint == 0
    }

    pub fn count(&self, topic: Topic) -> usize {
        self.names[topic as usize].len()
    }

    pub fn names(&self, topic: Topic) -> Vec<Box<[u8]>> {
        self.names[topic as usize].iter().cloned().collect()
    }
}

fn footprint(name: &[u8]) -> usize {
    2 * name.len() + 256
}

#[derive(Debug, Default)]
pub(crate) struct PubSub {
    subscribers: [BTreeMap<Box<[u8]>, BTreeSet<ClientKey>>; 3],
}

impl PubSub {
    pub fn is_empty(&self) -> bool {
        self.subscribers.iter().all(BTreeMap::is_empty)
    }

    pub fn of(&self, topic: Topic) -> &BTreeMap<Box<[u8]>, BTreeSet<ClientKey>> {
        &self.subscribers[topic as usize]
    }
}

impl Host {
    pub fn subscribe(&mut self, client: ClientKey, topic: Topic, name: &[u8]) {
        let own = &mut self.sessions[client].subscriptions;
        if own.names[topic as usize].insert(name.into()) {
            own.footprint += footprint(name);
            self.pubsub.subscribers[topic as usize].entry(name.into()).or_default().insert(client);
        }
    }

    pub fn unsubscribe(&mut self, client: ClientKey, topic: Topic, name: &[u8]) {
        let own = &mut self.sessions[client].subscriptions;
        let all = &mut self.pubsub.subscribers[topic as usize];
        if own.names[topic as usize].remove(name) {
            own.footprint -= footprint(name);
            if all
                .get_mut(name)
                .is_some_and(|clients| clients.remove(&client) && clients.is_empty())
            {
                all.remove(name);
            }
        }
    }

    /// Publishes on a plain or a shard channel, and returns how many subscriptions got it.
    pub fn publish(
        &mut self,
        keys: &mut Keyspace,
        topic: Topic,
        channel: &[u8],
        message: &[u8],
    ) -> usize {
        // The table is set aside so that pushing can borrow the rest of the host.
        let pubsub = std::mem::take(&mut self.pubsub);
        let mut delivered = 0;
        let mut deliver = |host: &mut Self,
                           keys: &mut Keyspace,
                           clients: &BTreeSet<ClientKey>,
                           words: &[&[u8]]| {
            let mut push = Push::new(|out: &mut Writer| {
                out.push(words.len());
                words.iter().for_each(|word| out.bulk(word));
            });
            clients.iter().for_each(|client| host.push(keys, *client, &mut push));
            delivered += clients.len();
        };
        if let Some(clients) = pubsub.of(topic).get(channel) {
            let kind: &[u8] = if topic == Topic::Shard { b"smessage" } else { b"message" };
            deliver(self, keys, clients, &[kind, channel, message]);
        }

        // Matching has a budget of its own: it is the subscribers who pay for its running out.
        let (spent, mut unmatched) = (self.matching.spent(), BTreeSet::new());
        self.matching.extend_budget(MATCHING_ALLOWANCE * (channel.len() as u64 + 16));
        for (pattern, clients) in
            pubsub.of(Topic::Pattern).iter().filter(|_| topic == Topic::Channel)
        {
            let meter = &mut self.matching;
            match meter.check().and_then(|()| Glob::new(pattern, meter).matches(channel, meter)) {
                Ok(true) => deliver(self, keys, clients, &[b"pmessage", pattern, channel, message]),
                Ok(false) => {}
                Err(_) => unmatched.extend(clients),
            }
        }
        keys.meter.charge(self.matching.spent() - spent);
        self.pubsub = pubsub;
        for client in unmatched {
            self.cut_off(client);
            let patterns = self.sessions[client].subscriptions.names(Topic::Pattern);
            patterns.iter().for_each(|pattern| self.unsubscribe(client, Topic::Pattern, pattern));
        }
        delivered
    }

    pub(super) fn publish_key_event(
        &mut self,
        keys: &mut Keyspace,
        db: DbId,
        key: &[u8],
        event: &str,
    ) {
        let event = event.as_bytes();
        for (class, space, subject, message) in [
            (EventClasses::KEYSPACE, "keyspace", key, event),
            (EventClasses::KEYEVENT, "keyevent", event, key),
        ] {
            if self.notify.contains(class) {
                let channel = [format!("__{space}@{}__:", db.index()).as_bytes(), subject].concat();
                self.publish(keys, Topic::Channel, &channel, message);
            }
        }
    }
}
