//! What clients asked and were told, and a client that makes such a history.
//!
//! Times are microseconds on one clock, which no server can see.

use fastrand::Rng;

/// How much faster or slower than the history's clock a server's may run, in parts per thousand.
const DRIFT: u64 = 2;

/// A token is used for one `Acquire`, and always with the same `ttl`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Call {
    /// Answered with the fence.
    Acquire {
        token: u64,
        ttl: u64,
    },
    Renew {
        token: u64,
        ttl: u64,
    },
    Release {
        token: u64,
    },
    /// Answered with the token.
    Holder,
    Increment,
    Count,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Operation {
    pub key: String,
    pub call: Call,
    pub sent: u64,
    /// `None` if no reply came, so it may take effect at any time or never.
    pub answer: Option<Answer>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Answer {
    pub at: u64,
    /// Zero stands for nil.
    pub value: u64,
}

/// The least that a lease of `ttl` lasts on the history's clock.
pub(crate) fn shortest(ttl: u64) -> u64 {
    ttl - ttl * DRIFT / 1000
}

pub(crate) fn longest(ttl: u64) -> u64 {
    ttl + ttl * DRIFT / 1000
}

/// A client that takes, renews, releases and abandons locks, and counts. It has one call open at a
/// time, and moves on to new keys, which keeps the search for a linearization small.
pub struct Contender {
    pub history: Vec<Operation>,
    rng: Rng,
    last_token: u64,
    /// The key, token and TTL of each lease that it may have.
    leases: Vec<(String, u64, u64)>,
}

impl Contender {
    /// No two of one history may have the same `number`.
    pub fn new(number: u64, seed: u64) -> Self {
        let (rng, last_token) = (Rng::with_seed(seed), number << 32);
        Self { history: Vec::new(), rng, last_token, leases: Vec::new() }
    }

    /// The next command to send. Unless `answer` follows, its outcome stays unknown.
    pub fn ask(&mut self, now: u64) -> String {
        let rng = &mut self.rng;
        let number = now / 700_000 + rng.u64(..5);
        let (lock, counter) = (format!("lock:{number}"), format!("count:{number}"));
        let held = rng.choice(0..self.leases.len());
        let (key, call) = match (rng.u8(..24), held) {
            (0, Some(at)) => {
                let (key, token, _) = self.leases.swap_remove(at);
                (key, Call::Release { token })
            }
            (1, Some(at)) => {
                let (key, token, ttl) = self.leases[at].clone();
                (key, Call::Renew { token, ttl })
            }
            (2, Some(at)) => (self.leases.swap_remove(at).0, Call::Holder),
            (..10, _) => {
                self.last_token += 1;
                let ttl = 1000 * [20, 150, 600, 2500][rng.usize(..4)];
                (lock, Call::Acquire { token: self.last_token, ttl })
            }
            (..17, _) => (lock, Call::Holder),
            (..20, _) => (counter, Call::Increment),
            _ => (counter, Call::Count),
        };
        let line = match call {
            Call::Acquire { token, ttl } => format!("LOCK.ACQUIRE {key} {token} {}", ttl / 1000),
            Call::Renew { token, ttl } => format!("LOCK.RENEW {key} {token} {}", ttl / 1000),
            Call::Release { token } => format!("LOCK.RELEASE {key} {token}"),
            Call::Holder | Call::Count => format!("GET {key}"),
            Call::Increment => format!("INCR {key}"),
        };
        self.history.push(Operation { key, call, sent: now, answer: None });
        line
    }

    /// Takes the reply to the latest command, as `take_reply` writes it.
    pub fn answer(&mut self, reply: &str, now: u64) {
        let mut operation = self.history.pop().expect("a call is open");
        // It promises that the command did not run, so the checks fail if it did.
        if reply.starts_with("-CLUSTERDOWN") {
            return;
        }
        let first = reply.trim_start_matches(['[', '"']).split([',', '"']).next();
        let value = first.and_then(|first| first.parse().ok()).or((reply == "nil").then_some(0));
        let value = value.unwrap_or_else(|| panic!("{operation:?} got {reply}"));
        if let (Call::Acquire { token, ttl }, 1..) = (operation.call, value) {
            self.leases.push((operation.key.clone(), token, ttl));
        }
        operation.answer = Some(Answer { at: now, value });
        self.history.push(operation);
    }
}
