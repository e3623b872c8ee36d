//! Keeps long requests from crowding out short ones.
//!
//! A request cannot be preempted. So after one has run long, only quick requests run for a moment,
//! then those of unknown length too, and only then the ones known to be slow. However many clients
//! send endless scripts, a renewal waits for one of them.

use leasehold_engine::{Pace, ServerTime};

const STAGE_MILLIS: u64 = 5;

#[derive(Debug)]
pub(crate) struct CoolDown {
    /// The slowest that may run.
    pub slowest: Pace,
    /// When the next stage begins. `None` until the clock is next read at the end of a turn.
    until: Option<ServerTime>,
}

impl CoolDown {
    pub const OVER: Self = Self { slowest: Pace::Slow, until: Some(ServerTime::NEVER) };
    pub const BEGUN: Self = Self { slowest: Pace::Quick, until: None };

    /// Moves on by at most one stage, so that each has a whole turn.
    pub fn end_turn(&mut self, now: ServerTime) {
        let next = Some(now.after(STAGE_MILLIS));
        match self.until {
            None => self.until = next,
            Some(until) if now < until => {}
            Some(_) if self.slowest == Pace::Quick => {
                *self = Self { slowest: Pace::Unknown, until: next }
            }
            Some(_) => *self = Self::OVER,
        }
    }

    pub fn due(&self) -> ServerTime {
        self.until.unwrap_or_default()
    }
}
