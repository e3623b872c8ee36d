//! Leases that end with their connection. The tie is not logged, so after a restart such a lease
//! runs to its deadline.

use std::collections::BTreeMap;

use super::Host;
use crate::keyspace::{Cause, DbId, Fence, Keyspace, Via};
use crate::session::ClientKey;

/// A database, a key and a token.
type Name = (DbId, Box<[u8]>, Box<[u8]>);

/// The connection that each such lease was last asked for on. The fence tells it from a later
/// lease that reuses the token.
#[derive(Debug, Default)]
pub(crate) struct Ties(BTreeMap<Name, (ClientKey, Fence)>);

/// The leases that one connection has been tied to. Some may have ended, or moved to another.
#[derive(Debug, Default)]
pub(crate) struct OwnTies {
    names: Vec<Name>,
    /// The length at which those that have ended are next cleared out.
    clear_at: usize,
    /// What they count for against the memory cap. Closing the client for them would end them.
    footprint: usize,
}

impl Ties {
    pub fn footprint(key: &[u8], token: &[u8]) -> usize {
        2 * (key.len() + token.len()) + 192
    }
}

impl Host {
    /// Ties a lease to `owner`, or to no connection. A retry on a new connection takes the lease
    /// over, so that the old one's closing does not end it.
    #[inline]
    pub fn tie(
        &mut self,
        keys: &mut Keyspace,
        (db, key, token): (DbId, &[u8], &[u8]),
        owner: Option<(ClientKey, Fence)>,
    ) {
        if owner.is_none() && self.ties.0.is_empty() {
            return;
        }
        let name = (db, key.into(), token.into());
        let Some((client, fence)) = owner else {
            self.ties.0.remove(&name);
            return;
        };
        self.ties.0.insert(name.clone(), (client, fence));
        let own = &mut self.sessions[client].ties;
        own.footprint += Ties::footprint(key, token);
        keys.memory.resize(0, Ties::footprint(key, token));
        own.names.push(name);
        if own.names.len() > own.clear_at {
            let names = self.still_tied(keys, client);
            let footprint = names.iter().map(|(_, key, token)| Ties::footprint(key, token)).sum();
            keys.memory.resize(0, footprint);
            self.sessions[client].ties =
                OwnTies { clear_at: 16 + 2 * names.len(), footprint, names };
        }
    }

    pub fn release_tied(&mut self, keys: &mut Keyspace, client: ClientKey) {
        for name in self.still_tied(keys, client) {
            self.ties.0.remove(&name);
            let (author, via) = (self.author_of(client), Via::Disconnect);
            keys.history.cause = Cause { author, via, ..Cause::default() };
            keys.find_lease(name.0, &name.1).release(&name.2);
        }
    }

    /// Lets a client's leases run to their deadlines.
    pub fn forget_ties(&mut self, keys: &mut Keyspace, client: ClientKey) {
        let OwnTies { names, footprint, .. } = std::mem::take(&mut self.sessions[client].ties);
        keys.memory.resize(footprint, 0);
        names.iter().for_each(|name| _ = self.ties.0.remove(name));
    }

    /// Takes a client's list, less the leases that have ended or moved.
    fn still_tied(&mut self, keys: &mut Keyspace, client: ClientKey) -> Vec<Name> {
        let OwnTies { mut names, footprint, .. } = std::mem::take(&mut self.sessions[client].ties);
        keys.memory.resize(footprint, 0);
        names.sort_unstable();
        names.dedup();
        names.retain(|name @ (db, key, token)| {
            let Some(&(_, fence)) = self.ties.0.get(name).filter(|(owner, _)| *owner == client)
            else {
                return false;
            };
            let is_held =
                keys.find_lease(*db, key).holder(token).is_some_and(|holder| holder.fence == fence);
            if !is_held {
                self.ties.0.remove(name);
            }
            is_held
        });
        names
    }
}
