//! The engine's ceilings, and the meter that holds one command, script or EXEC to them.

use crate::{Error, Result};

pub const DATABASES: usize = 16;

/// The largest memory cap. It keeps the number of entries within 32 bits.
pub const MAX_MEMORY_CAP: u64 = 128 << 30;

/// The longest script. Compiling cannot be interrupted, so its input has to be bounded.
pub const MAX_SCRIPT_BYTES: usize = 1 << 20;

/// The longest client name, library name or library version.
pub(crate) const MAX_NAME_BYTES: usize = 64 << 10;

/// The longest LABEL.
pub(crate) const MAX_LABEL_BYTES: usize = 1024;

/// The longest time that a native command takes: a hundred years.
pub(crate) const MAX_LEASE_MILLIS: i64 = 36_525 * 86_400_000;

/// The most keys that one client may watch or wait on, and the most channels that it may subscribe
/// to. Each costs about a microsecond to set up and to undo.
pub(crate) const MAX_NAMES_PER_CLIENT: usize = 500_000;

/// The most pattern subscriptions in all. Every publish is matched against each.
pub(crate) const MAX_PATTERNS: usize = 100_000;

/// The most that may wait for one subscriber, tracker or monitor to read.
pub const MAX_PUSH_BACKLOG_BYTES: usize = 64 << 20;

pub(crate) const MAX_SLOWLOG_ENTRIES: i64 = 10_000;

/// How many events the history keeps for locks and for other keys, and how many clients that have
/// gone it can still name.
pub(crate) const HISTORY_LOCK_EVENTS: usize = 1 << 16;
pub(crate) const HISTORY_OTHER_EVENTS: usize = 1 << 15;
pub(crate) const HISTORY_PAST_CLIENTS: usize = 1 << 14;

/// The memory that users made by ACL SETUSER may take.
pub(crate) const MAX_ACL_BYTES: usize = 64 << 20;

/// How long a client has to authenticate, and the largest request that it may send before it has.
pub(crate) const AUTHENTICATION_MILLIS: u64 = 10_000;
pub const MAX_STRANGER_REQUEST_BYTES: usize = 16 << 10;

/// Memory beyond the cap for scripts and transactions that touch an existing key, because some
/// lock libraries create a key while they release one.
pub(crate) fn memory_reserve(cap: usize) -> usize {
    (cap / 16).min(64 << 20)
}

/// Work is counted, not timed, so a paused machine cannot fail an honest request. One unit is
/// roughly a nanosecond, or one byte copied, hashed or compared.
pub mod work {
    /// What one command, script or EXEC may spend: about half a second.
    pub const BUDGET: u64 = 500_000_000;
    /// A request that spends this much has run long.
    pub const LONG: u64 = BUDGET / 8;
    /// What each queued command adds to the budget of its EXEC.
    pub const QUEUED_ALLOWANCE: u64 = 5_000;
    /// Dispatching a command and reaching its key.
    pub const COMMAND: u64 = 150;
    /// Setting up something that takes several allocations.
    pub const SETUP: u64 = 2_000;
    /// Finding, adding or removing one element of a collection.
    pub const ELEMENT: u64 = 100;
    /// Visiting one key of many.
    pub const KEY: u64 = 40;
}

/// How long a request is likely to run. After one has run long, the quick ones go first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pace {
    #[default]
    Quick,
    Unknown,
    /// A script whose latest run was long.
    Slow,
}

/// Counts the work of the running command, script or EXEC.
#[derive(Debug, Clone, Default)]
pub struct Meter {
    spent: u64,
    budget: u64,
}

impl Meter {
    #[inline]
    pub(crate) fn fresh() -> Self {
        Self { spent: work::COMMAND, budget: work::BUDGET }
    }

    #[inline]
    pub fn charge(&mut self, work: u64) {
        // Far past any budget, and small enough that sums of it cannot overflow.
        const CEILING: u64 = 1 << 48;
        self.spent = self.spent.saturating_add(work).min(CEILING);
    }

    #[inline]
    pub(crate) fn charge_bytes(&mut self, bytes: usize) {
        self.charge(bytes as u64);
    }

    /// Allows a whole budget more from here.
    pub(crate) fn renew_budget(&mut self) {
        self.budget = self.spent.saturating_add(work::BUDGET);
    }

    pub(crate) fn extend_budget(&mut self, work: u64) {
        self.budget += work;
    }

    #[inline]
    pub fn spent(&self) -> u64 {
        self.spent
    }

    /// What may still be spent, up to one budget: a long transaction cannot lend a script more.
    #[inline]
    pub fn left(&self) -> u64 {
        self.budget.saturating_sub(self.spent).min(work::BUDGET)
    }

    #[inline]
    pub fn check(&self) -> Result {
        if self.spent < self.budget { Ok(()) } else { Err(Error::TOO_MUCH_WORK) }
    }
}
