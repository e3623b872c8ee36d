//! Server time. It follows the boot clock, so setting the wall clock moves no lease.

use leasehold_engine::{Now, ServerTime};

/// Tells one boot of a machine from every other.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct BootId(pub u128);

/// Both of the machine's clocks, read at nearly the same instant.
#[derive(Debug, Clone, Copy, Default)]
pub struct Reading {
    /// Since boot, suspension included.
    pub boot_micros: u64,
    /// Since 1970.
    pub wall_micros: i64,
}

/// Ties a server time to the machine's clocks, so that the next start can count the downtime.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Anchor {
    pub server_micros: u64,
    pub boot: BootId,
    pub boot_micros: u64,
    pub wall_offset: i64,
}

/// A difference between the clocks beyond this, and beyond rounding, is a step.
const READING_ERROR_MICROS: i64 = 500;

#[derive(Debug)]
pub(crate) struct Clock {
    anchor: Anchor,
    wall_micros: i64,
}

impl Clock {
    /// Continues from the last stored anchor, or starts at the wall clock if there is none.
    pub fn resume(last: Option<Anchor>, boot: BootId, now: Reading, skew_micros: u64) -> Self {
        let Reading { boot_micros, wall_micros } = now;
        let server_micros = last.map_or(wall_micros.max(1_000_000) as u64, |last| {
            let exact = boot_micros.checked_sub(last.boot_micros).filter(|_| boot == last.boot);
            // After a reboot only the wall clock knows, and it is not fully trusted.
            let wall_then = last.server_micros as i64 + last.wall_offset * 1000;
            let estimate = ((wall_micros - wall_then).max(0) as u64).saturating_sub(skew_micros);
            last.server_micros + exact.unwrap_or(estimate)
        });
        let wall_offset = last.map_or(0, |last| last.wall_offset);
        let anchor = Anchor { server_micros, boot, boot_micros, wall_offset };
        let mut clock = Self { anchor, wall_micros };
        clock.advance(now);
        clock
    }

    /// Moves to `reading`, and tells whether the wall clock has stepped.
    #[inline]
    pub fn advance(&mut self, reading: Reading) -> bool {
        let anchor = &mut self.anchor;
        let elapsed = reading.boot_micros.saturating_sub(anchor.boot_micros);
        anchor.boot_micros += elapsed;
        anchor.server_micros += elapsed;
        self.wall_micros = reading.wall_micros;
        let offset_micros = reading.wall_micros - anchor.server_micros as i64;
        let unstepped = -READING_ERROR_MICROS..1000 + READING_ERROR_MICROS;
        let stepped = !unstepped.contains(&(offset_micros - anchor.wall_offset * 1000));
        if stepped {
            // Rounding down makes an absolute deadline later, never earlier.
            anchor.wall_offset = offset_micros.div_euclid(1000);
        }
        stepped
    }

    #[inline]
    pub fn now(&self) -> Now {
        let server = ServerTime(self.anchor.server_micros / 1000);
        Now { server, wall_offset: self.anchor.wall_offset, wall_micros: self.wall_micros }
    }

    pub fn anchor(&self) -> Anchor {
        self.anchor
    }

    pub fn micros_until(&self, time: ServerTime) -> u64 {
        time.0.saturating_mul(1000).saturating_sub(self.anchor.server_micros)
    }
}

/// Times commands for the slow log without reading the clocks after every one.
pub(crate) struct Stopwatch<'a> {
    read: &'a mut dyn FnMut() -> Reading,
    last_micros: u64,
    /// The work of the commands since the last reading.
    untimed_work: u64,
}

impl<'a> Stopwatch<'a> {
    pub fn new(read: &'a mut dyn FnMut() -> Reading, started: Reading) -> Self {
        Self { read, last_micros: started.boot_micros, untimed_work: 0 }
    }

    /// How long the latest command took, if that was `threshold` or more. One whose `work` is
    /// under a thousandth of the threshold is taken to have been quick.
    #[inline]
    pub fn lap(&mut self, work: u64, threshold_micros: u64) -> Option<u64> {
        if work < threshold_micros {
            self.untimed_work += work;
            return None;
        }
        let now = (self.read)().boot_micros;
        let elapsed = now.saturating_sub(std::mem::replace(&mut self.last_micros, now));
        let micros = elapsed.saturating_sub(std::mem::take(&mut self.untimed_work) / 1000);
        (micros >= threshold_micros).then_some(micros)
    }
}
