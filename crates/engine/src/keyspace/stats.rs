//! Counts of what has happened to locks since the server started. All of it is of fixed size.

use super::{Contention, Fence, What};
use crate::time::ServerTime;

#[derive(Debug, Default)]
pub(crate) struct LockStats {
    pub grants: u64,
    pub refusals: u64,
    pub releases: u64,
    pub lapses: u64,
    pub breaks: u64,
    /// Requests that are in a queue now.
    pub waiters: u64,
    /// In milliseconds, as are holds.
    pub waits: Histogram,
    pub holds: Histogram,
    pub contention: Contention,
    pub(super) births: Births,
}

impl LockStats {
    /// The counter of the locks that ended in this way.
    #[inline(always)]
    pub(super) fn endings(&mut self, what: What) -> &mut u64 {
        match what {
            What::Lapsed | What::Dropped => &mut self.lapses,
            What::Broken => &mut self.breaks,
            _ => &mut self.releases,
        }
    }
}

/// Bucket `n` ends at 2^n, and the last has no end.
#[derive(Debug, Clone, Default)]
pub struct Histogram {
    counts: [u64; Self::BOUNDED + 1],
    pub sum: u64,
}

impl Histogram {
    /// In milliseconds, the last bound is a little over an hour.
    const BOUNDED: usize = 23;

    #[inline]
    pub fn add(&mut self, time: u64) {
        let bucket = u64::BITS - time.saturating_sub(1).leading_zeros();
        self.counts[(bucket as usize).min(Self::BOUNDED)] += 1;
        self.sum = self.sum.saturating_add(time);
    }

    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// Each bound, and how many durations were no longer.
    pub fn cumulative(&self) -> impl ExactSizeIterator<Item = (u64, u64)> {
        (0..Self::BOUNDED).map(|bucket| (1 << bucket, self.counts[..=bucket].iter().sum()))
    }
}

/// Tells from its fence when a lock was taken, since SET NX stores no such time. Fences only rise,
/// so the first of each millisecond is enough, and old entries can be thinned out.
#[derive(Debug, Default)]
pub(super) struct Births(Vec<(Fence, ServerTime)>);

impl Births {
    const MOST: usize = 4096;
    /// An age comes out too high by at most one part in this many.
    const PRECISION: u64 = 32;

    #[inline(always)]
    pub fn note(&mut self, fence: Fence, now: ServerTime) {
        if self.0.last().is_none_or(|(_, at)| *at != now) {
            self.push(fence, now);
        }
    }

    #[inline(never)]
    fn push(&mut self, fence: Fence, now: ServerTime) {
        if self.0.len() >= Self::MOST {
            // An entry can go if the one before can stand for all the time up to the next.
            let mut kept = vec![self.0[0]];
            for (entry, (_, next)) in self.0[1..].iter().zip(&self.0[2..]) {
                let span = next.millis_since(kept[kept.len() - 1].1);
                if span > now.millis_since(*next) / Self::PRECISION {
                    kept.push(*entry);
                }
            }
            kept.extend(self.0.last());
            self.0 = kept;
        }
        self.0.push((fence, now));
    }

    #[inline]
    pub fn of(&self, fence: Fence) -> Option<ServerTime> {
        let latest = self.0.last().filter(|(first, _)| *first <= fence);
        let earlier = || self.0[..self.0.partition_point(|(first, _)| *first <= fence)].last();
        Some(latest.or_else(earlier)?.1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn births_stay_few_and_close() {
        const LAST: u64 = 300_000;
        let mut births = Births::default();
        (1..=LAST).for_each(|n| births.note(Fence(n), ServerTime(3 * n)));
        assert!(births.0.len() <= Births::MOST);
        assert_eq!(births.of(Fence(0)), None);
        for n in 1..=LAST {
            let error = 3 * n - births.of(Fence(n)).unwrap().0;
            assert!(error <= 3 * (LAST - n) / Births::PRECISION, "fence {n} is {error} ms out");
        }
    }
}
