//! Bounds the requests in flight. The rest wait their turn in the client, where they hold up
//! nothing of another kind and can still be called off.

use std::pin::pin;
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use crate::clock::{self, Latest};

/// For each lane. That is under 100 kB of usual requests.
const MAX_IN_FLIGHT: usize = 512;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lane {
    Call,
    /// A waiter that asks again.
    Poll,
    /// A holder that is ending its lease.
    Finish,
    /// These never wait for a turn.
    Renewal,
}

#[derive(Default)]
pub(super) struct Lanes([Queue; 3]);

impl Lanes {
    pub fn queue(&self, lane: Lane) -> Option<&Queue> {
        self.0.get(lane as usize)
    }

    pub fn are_empty(&self) -> bool {
        self.0.iter().all(|queue| queue.turns.available_permits() == MAX_IN_FLIGHT)
    }
}

pub(super) struct Queue {
    turns: Semaphore,
    answered: Latest,
}

impl Default for Queue {
    fn default() -> Self {
        Self { turns: Semaphore::new(MAX_IN_FLIGHT), answered: Latest::default() }
    }
}

impl Queue {
    /// Only a request that waits for a turn cares.
    pub fn note_answer(&self) {
        if self.turns.available_permits() == 0 {
            self.answered.note();
        }
    }

    /// Time spent behind requests that are being answered is no fault of the server's, so it moves
    /// `give_up_at` later.
    pub async fn turn(&self, give_up_at: &mut Duration) -> Option<SemaphorePermit<'_>> {
        if let Ok(turn) = self.turns.try_acquire() {
            return Some(turn);
        }
        Box::pin(self.wait_for_turn(give_up_at)).await
    }

    async fn wait_for_turn(&self, give_up_at: &mut Duration) -> Option<SemaphorePermit<'_>> {
        let (joined, allowed) = (clock::now(), clock::until(*give_up_at));
        let mut turn = pin!(self.turns.acquire());
        loop {
            let turn = timeout(clock::until(*give_up_at), &mut turn).await;
            *give_up_at = self.answered.get().max(joined).saturating_add(allowed);
            match turn {
                Ok(turn) => return turn.ok(),
                Err(_) if clock::until(*give_up_at).is_zero() => return None,
                Err(_) => {}
            }
        }
    }
}
