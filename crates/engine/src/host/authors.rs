//! Who the history's events are by. A client is described once, when it first writes, and the
//! description outlives its connection.

use std::collections::{BTreeMap, VecDeque};

use super::Host;
use crate::keyspace::AuthorId;
use crate::limits::HISTORY_PAST_CLIENTS;
use crate::session::ClientKey;

const LONGEST_NAME: usize = 128;

#[derive(Debug)]
pub(crate) struct Author {
    /// As CLIENT ID gives it.
    pub client_id: u64,
    pub address: Box<str>,
    pub name: Box<str>,
    pub user: Box<str>,
}

#[derive(Debug, Default)]
pub(crate) struct Authors {
    known: BTreeMap<AuthorId, Author>,
    /// Those that no connection goes by any more, oldest first.
    past: VecDeque<AuthorId>,
    latest: AuthorId,
}

impl Authors {
    pub fn get(&self, id: AuthorId) -> Option<&Author> {
        self.known.get(&id)
    }
}

impl Host {
    #[inline(always)]
    pub fn author_of(&mut self, client: ClientKey) -> AuthorId {
        self.sessions[client].author.unwrap_or_else(|| self.describe_author(client))
    }

    #[cold]
    fn describe_author(&mut self, client: ClientKey) -> AuthorId {
        let (session, authors) = (&mut self.sessions[client], &mut self.authors);
        let short = |text: &str| text[..text.floor_char_boundary(LONGEST_NAME)].into();
        let author = Author {
            client_id: session.id,
            address: short(&session.peer.address),
            name: short(&session.preferences.name),
            user: short(&session.user.name),
        };
        authors.latest.0 = authors.latest.0.wrapping_add(1);
        authors.known.insert(authors.latest, author);
        *session.author.insert(authors.latest)
    }

    /// Call this when a client goes, or may change its name or user.
    pub fn retire_author(&mut self, client: ClientKey) {
        let Authors { known, past, .. } = &mut self.authors;
        past.extend(self.sessions[client].author.take());
        if past.len() > HISTORY_PAST_CLIENTS {
            past.pop_front().inspect(|oldest| _ = known.remove(oldest));
        }
    }
}
