//! How much a running script has done.
//!
//! Steps are counted. But one step can hide a lot of work, such as comparing two huge strings, so
//! the thread's processor time is a backstop. Wall time is never charged: a paused process does
//! not stop an honest script.

use std::cell::Cell;
use std::time::Duration;

use rustix::time::{ClockId, Timespec, clock_gettime};

/// What a loop iteration, call or return costs.
pub(crate) const STEP: u64 = 10;

/// A paused virtual machine can look like processor time, so one gap counts for only this much.
const LONGEST_GAP: Duration = Duration::from_millis(250);

/// The longest a script may run between two steps, as its length times its largest string.
const LONGEST_STRETCH: u64 = 1 << 30;

#[derive(Debug, Default)]
pub(crate) struct Budget {
    allowed: Cell<u64>,
    counted: Cell<u64>,
    /// The kernel's tick when last looked at. Reading it is cheap; reading processor time is not.
    tick: Cell<Option<Timespec>>,
    sampled: Cell<Option<Duration>>,
    processor_time: Cell<Duration>,
    source_len: Cell<u64>,
    largest_block: Cell<u64>,
}

impl Budget {
    #[inline]
    pub fn restart(&self, allowed: u64, source_len: usize) {
        self.allowed.set(allowed);
        self.counted.set(0);
        self.tick.set(None);
        self.sampled.set(None);
        self.processor_time.set(Duration::ZERO);
        self.source_len.set(source_len as u64);
        self.largest_block.set(0);
    }

    /// Charges `work`, and tells whether the script may go on. Once false, it stays false.
    #[inline]
    pub fn charge(&self, work: u64) -> bool {
        self.counted.set(self.counted.get().saturating_add(work));
        let tick = Some(clock_gettime(ClockId::MonotonicCoarse));
        if self.tick.replace(tick).is_some_and(|previous| Some(previous) != tick) {
            self.sample_processor_time();
        }
        !self.is_exhausted()
    }

    #[inline]
    pub fn spent(&self) -> u64 {
        self.counted.get()
    }

    #[inline]
    pub fn is_exhausted(&self) -> bool {
        self.counted.get() > self.allowed.get()
    }

    pub fn note_source(&self, len: usize) {
        self.source_len.set(self.source_len.get() + len as u64);
    }

    pub fn note_block(&self, len: usize) {
        self.largest_block.set(self.largest_block.get().max(len as u64));
    }

    #[inline]
    pub fn saw_large_block(&self) -> bool {
        self.largest_block.get() > 0
    }

    /// Code without loops or calls takes no steps. When there is enough of it, with strings large
    /// enough, to run long all the same, every instruction has to count as a step.
    #[inline]
    pub fn needs_every_instruction(&self) -> bool {
        let source_len = self.source_len.get();
        source_len.saturating_mul(self.largest_block.get().max(source_len)) > LONGEST_STRETCH
    }

    #[cold]
    fn sample_processor_time(&self) {
        let now = clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default();
        let gap = self.sampled.replace(Some(now)).map_or(Duration::ZERO, |then| now - then);
        self.processor_time.set(self.processor_time.get() + gap.min(LONGEST_GAP));
        // The slack lets the count, which is repeatable, decide first on ordinary machines.
        let discounted = self.processor_time.get().as_nanos() as u64 * 3 / 4;
        self.counted.set(self.counted.get().max(discounted));
    }
}
