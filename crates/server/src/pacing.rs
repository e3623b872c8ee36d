//! Choices that depend on how quick the disk and the clients are. None affects what is promised.

use std::time::{Duration, Instant};

/// A wait shorter than this is not worth sleeping through: waking an idle core is a large part of it.
const QUICK: Duration = Duration::from_micros(250);
/// A sync that takes this long may be waiting for the loop's core, not for the disk.
const OVERDUE: Duration = Duration::from_millis(1);
/// So few clients give the loop too little to do during a sync to pay for a thread switch.
const FEW_CLIENTS: usize = 4;
/// Roughly what it takes to write to one client and read from it again.
const TIME_PER_CLIENT: Duration = Duration::from_micros(6);

/// Something that the loop waits for, again and again.
#[derive(Debug, Default)]
struct Wait {
    since: Option<Instant>,
    typical: Duration,
}

impl Wait {
    fn end(&mut self) {
        if let Some(started) = self.since.take() {
            // One stall must not pass for the rule.
            let took = started.elapsed().min(2 * QUICK.max(self.typical));
            self.typical = (7 * self.typical + took) / 8;
        }
    }

    fn is_about_to_end(&self) -> bool {
        self.typical < QUICK && self.since.is_some_and(|started| started.elapsed() < QUICK)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Pacing {
    sync: Wait,
    /// From a commit to the next record.
    clients: Wait,
    /// How many clients the latest commit released.
    released: usize,
}

impl Pacing {
    pub fn note_submitted(&mut self) {
        self.clients.end();
        self.sync.since = Some(Instant::now());
    }

    pub fn note_committed(&mut self, released: usize) {
        self.released = released;
        self.sync.end();
        self.clients.since = Some(Instant::now());
    }

    /// Whether to poll without sleeping, because a commit or the next request is about to come.
    pub fn should_spin(&self) -> bool {
        self.sync.is_about_to_end() || self.clients.is_about_to_end()
    }

    /// Whether a loop with no input left should do the next sync itself.
    pub fn should_sync_in_place(&self) -> bool {
        self.released <= FEW_CLIENTS && self.sync.typical < QUICK
    }

    /// Whether a loop that is too busy to sleep should let the log's thread run. The kernel alone
    /// would keep that waiting for several milliseconds.
    pub fn should_give_way(&self) -> bool {
        self.sync.since.is_some_and(|started| started.elapsed() > OVERDUE)
    }

    /// How many of the clients that a commit has released to answer only once the next record is
    /// on its way, so that the loop has work during that sync. They then miss that record, which
    /// pays only if a sync takes less time than the clients do.
    pub fn clients_to_overlap(&self, released: usize) -> usize {
        if self.sync.typical < TIME_PER_CLIENT * released as u32 { released / 5 } else { 0 }
    }
}
