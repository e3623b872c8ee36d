//! The engine's ceilings, and the meter that holds one command, script or EXEC to them.

use crate::{Error, Result};

pub const DATABASES: usize = 16;

/// The largest memory cap. It keeps the number of entries within 32 bits.
pub const MAX_MEMORY_CAP: u64 = 128 << 30;

/// The longest script. Compiling cannot be interrupted, so its input has to be bounded.
pub const MAX_SCRIPT_BYTES: usize = 1 << 20;

/// The longest client name, library name or library version.
pub(crate) const MAX_NAME_BYTES: usize = 64 << 10;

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
    /// What each queued command adds to the budget of its EXEC.
    pub const QUEUED_ALLOWANCE: u64 = 5_000;
    /// Dispatching a command and reaching its key.
    pub const COMMAND: u64 = 150;
    /// The least that a command flagged as costly is charged.
    pub const COSTLY_COMMAND: u64 = 2_000;
    /// Visiting one key of many.
    pub const KEY: u64 = 40;
}

/// Counts the work of the running command, script or EXEC.
#[derive(Debug, Default)]
pub struct Meter {
    spent: u64,
    budget: u64,
}

impl Meter {
    #[inline]
    pub(crate) fn restart(&mut self) {
        *self = Self { spent: work::COMMAND, budget: work::BUDGET };
    }

    #[inline]
    pub fn charge(&mut self, work: u64) {
        self.spent = self.spent.saturating_add(work);
    }

    #[inline]
    pub(crate) fn charge_bytes(&mut self, bytes: usize) {
        self.charge(bytes as u64);
    }

    pub(crate) fn extend_budget(&mut self, work: u64) {
        self.budget += work;
    }

    #[inline]
    pub(crate) fn spent(&self) -> u64 {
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
