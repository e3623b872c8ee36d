//! The memory cap. Only net growth is ever refused, and nothing is evicted.

use crate::limits::memory_reserve;

#[derive(Debug)]
pub(crate) struct Memory {
    cap: usize,
    used: usize,
    /// What a script or EXEC found in use when it began. It may always come back up to that.
    used_at_start: Option<usize>,
    is_reserve_open: bool,
}

impl Memory {
    pub(super) fn new(cap: usize) -> Self {
        Self { cap, used: 0, used_at_start: None, is_reserve_open: false }
    }

    pub(crate) fn used(&self) -> usize {
        self.used
    }

    /// Whether `growth` more bytes fit without the reserve.
    #[inline]
    pub(crate) fn fits_under_cap(&self, growth: usize) -> bool {
        self.used.saturating_add(growth) <= self.cap
    }

    #[inline]
    pub(super) fn admits(&self, growth: usize) -> bool {
        growth == 0 || self.fits_under_cap(growth) || self.admits_past_cap(growth)
    }

    #[cold]
    fn admits_past_cap(&self, growth: usize) -> bool {
        let Some(used_at_start) = self.used_at_start else { return false };
        let reserve = if self.is_reserve_open { memory_reserve(self.cap) } else { 0 };
        self.used.saturating_add(growth) <= used_at_start.max(self.cap.saturating_add(reserve))
    }

    #[inline]
    pub(super) fn begin_request(&mut self) {
        self.used_at_start = None;
    }

    /// Marks the request as a script or an EXEC.
    #[inline]
    pub(crate) fn begin_compound(&mut self) {
        if self.used_at_start.is_none() {
            self.used_at_start = Some(self.used);
            self.is_reserve_open = false;
        }
    }

    #[inline]
    pub(crate) fn open_reserve(&mut self) {
        self.is_reserve_open = true;
    }

    #[inline]
    pub(super) fn resize(&mut self, before: usize, after: usize) {
        self.used = self.used + after - before;
    }
}
