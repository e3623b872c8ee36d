//! Two choices that depend on how quick the disk is. Neither affects what is promised.

use std::time::{Duration, Instant};

/// A sync quicker than this is not worth sleeping through: waking an idle core takes about as
/// long again, twice per sync.
const QUICK_SYNC: Duration = Duration::from_micros(250);
/// Roughly what it takes to write to one client and read from it again.
const TIME_PER_CLIENT: Duration = Duration::from_micros(6);

#[derive(Debug, Default)]
pub(crate) struct Pacing {
    syncing_since: Option<Instant>,
    typical_sync: Duration,
}

impl Pacing {
    pub fn note_submitted(&mut self) {
        self.syncing_since = Some(Instant::now());
    }

    pub fn note_committed(&mut self) {
        if let Some(started) = self.syncing_since.take() {
            // One stall must not pass for a slow disk.
            let took = started.elapsed().min(2 * QUICK_SYNC.max(self.typical_sync));
            self.typical_sync = (7 * self.typical_sync + took) / 8;
        }
    }

    /// Whether to poll without sleeping, because the sync in flight is about to end.
    pub fn should_spin(&self) -> bool {
        self.typical_sync < QUICK_SYNC
            && self.syncing_since.is_some_and(|started| started.elapsed() < QUICK_SYNC)
    }

    /// How many of the clients that a commit has released to answer only once the next record is
    /// on its way, so that the loop has work during that sync. They then miss that record, which
    /// pays only if a sync takes less time than the clients do.
    pub fn clients_to_overlap(&self, released: usize) -> usize {
        if self.typical_sync < TIME_PER_CLIENT * released as u32 { released / 5 } else { 0 }
    }
}
