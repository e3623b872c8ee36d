//! The clock that leases are counted on. Unlike [`std::time::Instant`], it keeps running while the
//! host is suspended, and its readings mean the same in every process on the host.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use crate::{Error, Result};

#[cfg(target_os = "linux")]
const CLOCK: ClockId = ClockId::Boottime;
#[cfg(not(target_os = "linux"))]
const CLOCK: ClockId = ClockId::Monotonic;

/// The longest time that a server accepts.
pub(crate) const CENTURY: Duration = Duration::from_secs(36_525 * 86_400);

/// The time since the host started.
pub fn now() -> Duration {
    clock_gettime(CLOCK).try_into().expect("the clock starts at zero")
}

/// How far off a reading of [`now`] is, or zero if it has passed.
pub fn until(moment: Duration) -> Duration {
    moment.saturating_sub(now())
}

/// The moment at which a wait that starts now ends.
pub(crate) fn after(wait: Duration) -> Duration {
    now() + wait.min(CENTURY)
}

/// When something last happened, or zero if it never has.
#[derive(Default)]
pub(crate) struct Latest(AtomicU64);

impl Latest {
    pub fn note(&self) {
        self.0.store(now().as_micros() as u64, Relaxed);
    }

    pub fn get(&self) -> Duration {
        Duration::from_micros(self.0.load(Relaxed))
    }
}

/// Rounded up, so that the server never grants less than was asked for.
pub(crate) fn millis(time: Duration) -> u64 {
    time.min(CENTURY).as_nanos().div_ceil(1_000_000) as u64
}

pub(crate) fn check(name: &str, time: Duration, least: Duration) -> Result<()> {
    if (least..=CENTURY).contains(&time) {
        return Ok(());
    }
    Err(Error::BadArgument(format!("{name} must be from {least:?} to 100 years, not {time:?}")))
}

/// Pauses that double up to a ceiling, each cut at random so that callers do not move in step.
pub(crate) struct Backoff {
    next: Duration,
    ceiling: Duration,
}

impl Backoff {
    pub fn up_to(ceiling: Duration) -> Self {
        Self { next: Duration::from_millis(4), ceiling }
    }

    /// Never sleeps past `limit`, a reading of [`now`].
    pub async fn pause(&mut self, limit: Duration) {
        let pause = self.next.mul_f32(rand::random_range(0.5..=1.0));
        self.next = (self.next * 2).min(self.ceiling);
        tokio::time::sleep(pause.min(until(limit))).await;
    }
}
