//! Counts the memory that clients hold, and closes those that hold too much.

use leasehold_engine::ClientKey;

use super::{Node, live};

/// What a client that has not authenticated may hold.
const STRANGER_BYTES: usize = 256 << 10;

impl Node {
    /// How many clients have been closed for the memory that they held.
    pub fn evicted_clients(&mut self) -> u64 {
        self.engine.counters().evicted_clients
    }

    #[inline]
    pub(super) fn account(&mut self, client: ClientKey) {
        if self.recount(client) > STRANGER_BYTES && !self.engine.is_authenticated(client) {
            self.abort(client, None);
        }
        self.follow_up();
    }

    #[inline]
    pub(super) fn recount(&mut self, client: ClientKey) -> usize {
        let connection = live(&mut self.connections, client);
        let bytes = self.engine.measure_client(client, connection.buffered_bytes());
        let total = &mut self.engine.counters().client_memory;
        *total = *total + bytes - std::mem::replace(&mut connection.counted_bytes, bytes);
        bytes
    }

    #[inline]
    pub(super) fn clients_hold_too_much(&mut self) -> bool {
        self.held_by_clients() > self.engine.settings().max_client_memory
    }

    /// A crowd that reads one large value would be closed for its copies. Sharing costs a further
    /// pass over each reply, so it begins only once other clients hold a fair part of their cap.
    #[inline]
    pub(super) fn is_crowded(&mut self, client: ClientKey) -> bool {
        let by_others = self.held_by_clients() - live(&mut self.connections, client).counted_bytes;
        by_others > self.engine.settings().max_client_memory / 8
    }

    #[inline]
    fn held_by_clients(&mut self) -> usize {
        self.engine.counters().client_memory + self.shared_replies.bytes()
    }

    pub(super) fn evict(&mut self, client: ClientKey) {
        self.engine.counters().evicted_clients += 1;
        self.abort(client, Some("ERR closed for holding too much memory; see max-client-memory"));
    }

    #[cold]
    pub(super) fn evict_largest(&mut self) -> bool {
        /// Closing a client that holds less would free nothing worth having.
        const NEGLIGIBLE_BYTES: usize = 256;
        let holders = self.connections.iter().enumerate().filter_map(|(key, connection)| {
            let bytes = connection.as_ref().filter(|it| !it.is_aborted)?.held_bytes();
            let client = ClientKey(key);
            (bytes > NEGLIGIBLE_BYTES).then(|| (!self.engine.is_no_evict(client), bytes, client))
        });
        holders.max().inspect(|(_, _, client)| self.evict(*client)).is_some()
    }
}
