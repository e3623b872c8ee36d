//! What can be wrong, why it matters, and what to do about it.

use serde::Serialize;

use crate::Text;

/// In the order of a report, which puts what breaks exclusion first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Problem {
    LateRelease,
    OutlastedLease,
    UncheckedRelease,
    UncheckedRenewal,
    SeparateCheck,
    CheckThenSet,
    ConstantToken,
    DurationAsTimestamp,
    WrongUnit,
    NoExpiry,
    StrippedTtl,
    TwoStepExpiry,
    LoserExtends,
    PollingStorm,
    NotDurable,
    Evictable,
    AsyncReplication,
}

impl Problem {
    /// Its name, what happens, and the fix.
    pub fn words(self) -> [&'static str; 3] {
        match self {
            Self::LateRelease => [
                "late-release",
                "A holder came back after its lease had passed to another, so both were at work at once.",
                "Renew during long work, stop when a renewal fails, and have the resource check a fence.",
            ],
            Self::OutlastedLease => [
                "outlasted-lease",
                "The work went on after its lease ran out. Anyone could have taken the lock meanwhile.",
                "Renew during long work, or take a longer lease.",
            ],
            Self::UncheckedRelease => [
                "unchecked-release",
                "The lock is deleted with no token check, so a slow holder deletes its successor's.",
                "Release with DELEX key IFEQ token (DELIFEQ on Valkey), or a compare-and-delete script.",
            ],
            Self::UncheckedRenewal => [
                "unchecked-renewal",
                "The lease is changed with no token check, so a slow holder changes its successor's.",
                "Renew with SET key token IFEQ token PX ttl, or a compare-and-expire script.",
            ],
            Self::SeparateCheck => [
                "separate-check",
                "The token is checked in a GET of its own. The lock can change hands before the next command.",
                "Check and act in one step: DELEX key IFEQ token, SET with IFEQ, or a script.",
            ],
            Self::CheckThenSet => [
                "check-then-set",
                "The lock is looked for in one command and written in the next, so two clients can both find it free.",
                "Take it with SET key token NX PX ttl, and go on only if that succeeds.",
            ],
            Self::ConstantToken => [
                "constant-token",
                "Every holder uses the same token, so no check can tell them apart.",
                "Make a random token for each attempt.",
            ],
            Self::DurationAsTimestamp => [
                "duration-as-timestamp",
                "The deadline is long past, so the lock is gone as soon as it is taken.",
                "EXAT and PXAT take a Unix time. For a duration, use EX or PX.",
            ],
            Self::WrongUnit => [
                "wrong-unit",
                "The expiry looks like seconds given as milliseconds, the reverse, or a Unix time given as a duration.",
                "EX, EXAT and EXPIRE take seconds. PX, PXAT and PEXPIRE take milliseconds.",
            ],
            Self::NoExpiry => [
                "no-expiry",
                "The lock never got an expiry, so it stays for ever if its holder dies.",
                "Take it with SET key token NX PX ttl.",
            ],
            Self::StrippedTtl => [
                "stripped-ttl",
                "A write removed the lock's expiry, so it stays for ever if its holder dies.",
                "Give the SET an expiry or KEEPTTL, and make it conditional with IFEQ token.",
            ],
            Self::TwoStepExpiry => [
                "two-step-expiry",
                "The lock is taken and given its expiry in two steps. A crash between them leaves it for ever.",
                "Do both at once with SET key token NX PX ttl.",
            ],
            Self::LoserExtends => [
                "loser-extends",
                "A client that did not get the lock set its expiry anyway. While others retry, a dead holder's lease never ends.",
                "Use SET key token NX PX ttl, which sets the expiry only for the winner. MULTI does not help.",
            ],
            Self::PollingStorm => [
                "polling-storm",
                "Waiters ask for one lock hundreds of times a second.",
                "Back off with jitter, or on Leasehold queue with LOCK.ACQUIRE key token ttl WAIT ms.",
            ],
            Self::NotDurable => [
                "not-durable",
                "A crash can forget a lock that was granted, and let a second holder in.",
                "Set appendonly yes, appendfsync always and no-appendfsync-on-rewrite no.",
            ],
            Self::Evictable => [
                "evictable",
                "When memory is full, a held lock can be evicted.",
                "Set maxmemory-policy noeviction, and keep caches on another server.",
            ],
            Self::AsyncReplication => [
                "async-replication",
                "Replicas lag, so a failover can forget a lock that was granted.",
                "Have the resource check a fence, or keep locks on a server that replicates before it replies.",
            ],
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Finding {
    /// A name that scripts can rely on.
    pub problem: &'static str,
    /// The key pattern, or the setting with its value.
    pub subject: Text,
    pub count: u64,
    /// The first few that did it: an address, and a name if it has one.
    pub clients: Vec<Text>,
    pub explanation: &'static str,
    pub fix: &'static str,
}

impl Finding {
    pub(crate) fn new(problem: Problem, subject: Text, count: u64) -> Self {
        let [problem, explanation, fix] = problem.words();
        Self { problem, subject, count, clients: Vec::new(), explanation, fix }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Report {
    pub commands: u64,
    /// Attempts to take a lock. With none, a clean report says nothing.
    pub attempts: u64,
    pub findings: Vec<Finding>,
}
