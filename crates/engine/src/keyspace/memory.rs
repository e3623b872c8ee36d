//! The memory cap. Only net growth is ever refused.

use crate::limits::memory_reserve;

#[derive(Debug)]
pub(crate) struct Memory {
    cap: usize,
    used: usize,
    /// What a script or EXEC found in use when it began. It may always come back up to that.
    used_at_start: Option<usize>,
    is_reserve_open: bool,
    /// By how much the latest refusal missed.
    shortfall: usize,
}

impl Memory {
    pub(super) fn new(cap: usize) -> Self {
        Self { cap, used: 0, used_at_start: None, is_reserve_open: false, shortfall: 0 }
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
    pub(super) fn admits(&mut self, growth: usize) -> bool {
        growth == 0 || self.fits_under_cap(growth) || self.admits_past_cap(growth)
    }

    #[cold]
    fn admits_past_cap(&mut self, growth: usize) -> bool {
        let reserve = if self.is_reserve_open { memory_reserve(self.cap) } else { 0 };
        let limit =
            self.used_at_start.map_or(self.cap, |used| used.max(self.cap.saturating_add(reserve)));
        self.shortfall = self.used.saturating_add(growth).saturating_sub(limit);
        self.shortfall == 0
    }

    pub(super) fn take_shortfall(&mut self) -> usize {
        std::mem::take(&mut self.shortfall)
    }

    /// Lets what runs next have `bytes` more, whatever the cap.
    pub(crate) fn promise(&mut self, bytes: usize) {
        (self.used_at_start, self.is_reserve_open) = (Some(self.used + bytes), false);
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
    pub(crate) fn resize(&mut self, before: usize, after: usize) {
        self.used = self.used + after - before;
    }
}
