//! A key's present holder, and those whose leases ran out before they released.

use super::action::Expiry;
use super::shadow::{Address, Digest};
use crate::Problem;

const MOST_FORMERS: usize = 16;

pub(super) struct Lease {
    pub token: Digest,
    pub client: Address,
    pub since: i64,
    pub deadline: Option<i64>,
    pub had_expiry: bool,
    pub is_certain: bool,
    pub is_token_random: bool,
    pub is_token_suspect: bool,
    /// Its client looked before it bid, so a later look may be the start of its next bid.
    pub follows_look: bool,
    /// Its deadline was in the past, so outlasting it is no further fault.
    pub is_stillborn: bool,
}

impl Lease {
    /// Tells what is wrong with the expiry.
    pub fn expire(&mut self, expiry: Expiry, now: i64) -> Option<Problem> {
        let mistake =
            expiry.mistake(now).filter(|_| !(self.had_expiry && expiry.may_be_an_ending()));
        (self.deadline, self.had_expiry) = (Some(expiry.deadline(now)), true);
        self.is_stillborn = mistake == Some(Problem::DurationAsTimestamp);
        mistake
    }
}

/// Its token and its connection each stand for it until they are used for another bid.
pub(super) struct Former {
    pub token: Option<Digest>,
    client: Option<Address>,
    successors: u32,
    /// A GET from its connection would be the check before its release.
    pub would_check: bool,
}

impl Former {
    /// A pool soon lends the connection to others, so it counts for one successor only.
    pub fn is_on(&self, client: &Address) -> bool {
        self.client.as_ref() == Some(client) && self.successors <= 1
    }
}

/// Oldest first.
#[derive(Default)]
pub(super) struct Formers(Vec<Former>);

impl Formers {
    pub fn add(&mut self, lease: Lease, is_unread: bool) {
        if self.0.len() == MOST_FORMERS {
            self.0.remove(0);
        }
        let would_check = is_unread && lease.is_token_random && !lease.follows_look;
        let (token, client) = (Some(lease.token), Some(lease.client));
        self.0.push(Former { token, client, successors: 0, would_check });
    }

    pub fn note_bid(&mut self, token: Digest, client: &Address, is_won: bool) {
        for former in &mut self.0 {
            former.would_check &= former.client.as_ref() != Some(client);
            if is_won {
                former.client.take_if(|it| it == client);
                former.token.take_if(|it| *it == token);
                former.successors = former.successors.saturating_add(1);
            }
        }
    }

    /// One of them may have come back, and this tells how late.
    pub fn take(&mut self, is_it: impl Fn(&Former) -> bool) -> Option<Problem> {
        let former = self.0.remove(self.0.iter().rposition(is_it)?);
        Some(if former.successors > 0 { Problem::LateRelease } else { Problem::OutlastedLease })
    }
}
