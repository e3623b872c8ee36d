//! The first-come queue behind a lease. Joining, leaving and finding the head are logarithmic.

use std::collections::{BTreeMap, BTreeSet};

use crate::session::ClientKey;

#[derive(Debug, Default)]
pub(crate) struct Queue {
    /// By ticket. Tickets are drawn from one counter for all keys, so the earliest waiter of all
    /// heads every queue that it is in, and waiting on several keys cannot deadlock.
    clients: BTreeMap<u64, ClientKey>,
    tokens: BTreeSet<(Box<[u8]>, u64)>,
}

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.clients.is_empty()
    }

    pub fn head(&self) -> Option<(u64, ClientKey)> {
        self.clients.first_key_value().map(|(ticket, client)| (*ticket, *client))
    }

    pub fn clients(&self) -> impl ExactSizeIterator<Item = ClientKey> {
        self.clients.values().copied()
    }

    /// There is more than one when a client has asked again on a new connection.
    pub fn clients_with(&self, token: &[u8]) -> Vec<ClientKey> {
        let tickets = self.tokens.range((token.into(), 0)..=(token.into(), u64::MAX));
        tickets.map(|(_, ticket)| self.clients[ticket]).collect()
    }

    pub(super) fn join(&mut self, ticket: u64, client: ClientKey, token: &[u8]) {
        self.clients.insert(ticket, client);
        self.tokens.insert((token.into(), ticket));
    }

    pub(super) fn leave(&mut self, ticket: u64, token: &[u8]) {
        self.clients.remove(&ticket);
        self.tokens.remove(&(token.into(), ticket));
    }
}
