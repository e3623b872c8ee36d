//! Checks a history against what a lease promises, with no search and no model of the server.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::history::{Answer, Call, Operation, longest, shortest};

/// A wait for an answer that is longer than this may hide a change of leader.
const SILENCE: u64 = 60_000;
/// Covers rounding, and changes of leader that were too quick to count as a silence.
const GRACE: u64 = 2 * SILENCE;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Breach {
    TwoHolders,
    EndedEarly,
    EndedLate,
    FenceWentBack,
}

type Answered<'a> = (&'a Operation, Answer);

struct Lease<'a> {
    token: u64,
    ttl: u64,
    grant: Answered<'a>,
    /// The holder's renewals and releases.
    calls: Vec<&'a Operation>,
}

impl Lease<'_> {
    fn renewals(&self) -> impl Iterator<Item = &Operation> {
        self.calls.iter().copied().filter(|it| matches!(it.call, Call::Renew { .. }))
    }

    /// The earliest that it may lapse.
    fn deadline(&self) -> u64 {
        let granted = self.renewals().filter(|it| it.answer.is_some_and(|it| it.value == 1));
        granted.map(|it| it.sent).fold(self.grant.0.sent, u64::max) + shortest(self.ttl)
    }

    /// When its holder may rely on it.
    fn tenure(&self) -> Range<u64> {
        let releases = self.calls.iter().filter(|it| matches!(it.call, Call::Release { .. }));
        self.grant.1.at..releases.map(|it| it.sent).fold(self.deadline(), u64::min)
    }

    fn is_denied_by(&self, (operation, Answer { at, value }): Answered<'_>) -> bool {
        let tenure = self.tenure();
        match operation.call {
            _ if operation.sent <= tenure.start => false,
            Call::Release { token } if token == self.token => value == 0 && at < self.deadline(),
            Call::Renew { token, .. } if token == self.token => value == 0 && at < tenure.end,
            Call::Acquire { .. } => value != 0 && at < tenure.end,
            Call::Holder => value != self.token && at < tenure.end,
            _ => false,
        }
    }

    /// A change of leader can stop the server's time, but for no longer than it stops the answers.
    fn is_overdue_at(&self, (operation, answer): Answered<'_>, silences: &[Range<u64>]) -> bool {
        if operation.call != Call::Holder || answer.value != self.token {
            return false;
        }
        let last = self.renewals().filter(|it| it.sent <= answer.at).last().unwrap_or(self.grant.0);
        let within =
            |it: &Range<u64>| it.end.min(answer.at).saturating_sub(it.start.max(last.sent));
        let stopped: u64 = silences.iter().map(within).sum();
        self.renewals().all(|it| it.answer.is_some())
            && last
                .answer
                .is_some_and(|it| operation.sent > it.at + longest(self.ttl) + stopped + GRACE)
    }
}

/// The stretches from the sending of one answered call to the first answer to a later one.
fn silences(answered: &[Answered<'_>]) -> Vec<Range<u64>> {
    let (mut silences, mut next_answer) = (Vec::<Range<u64>>::new(), u64::MAX);
    for (operation, answer) in answered.iter().rev() {
        match silences.last_mut() {
            _ if next_answer - operation.sent <= SILENCE => {}
            Some(later) if later.start <= next_answer => later.start = operation.sent,
            _ => silences.push(operation.sent..next_answer),
        }
        next_answer = next_answer.min(answer.at);
    }
    silences
}

fn leases<'a>(history: &'a [Operation], answered: &[Answered<'a>]) -> Vec<Lease<'a>> {
    let lease = |grant: &Answered<'a>| match grant.0.call {
        Call::Acquire { token, ttl } if grant.1.value != 0 => {
            Some((token, Lease { token, ttl, grant: *grant, calls: Vec::new() }))
        }
        _ => None,
    };
    let mut leases: BTreeMap<_, _> = answered.iter().filter_map(lease).collect();
    for operation in history {
        if let Call::Renew { token, .. } | Call::Release { token } = operation.call {
            leases.entry(token).and_modify(|lease| lease.calls.push(operation));
        }
    }
    leases.into_values().collect()
}

/// Every broken promise, with the calls that show it. Each client's calls must be in order.
pub fn check_leases(history: &[Operation]) -> Vec<(Breach, String)> {
    let mut answered: Vec<_> = history.iter().filter_map(|it| Some((it, it.answer?))).collect();
    answered.sort_by_key(|(operation, _)| operation.sent);
    let (leases, silences) = (leases(history, &answered), silences(&answered));
    let mut breaches = Vec::new();
    for lease in &leases {
        let ((grant, fence), tenure) = (lease.grant, lease.tenure());
        let mut report = |breach, other| breaches.push((breach, format!("{grant:?}, {other:?}")));
        for rival in leases.iter().filter(|it| it.token != lease.token) {
            let (other, answer) = rival.grant;
            if other.key == grant.key && tenure.contains(&answer.at) && !rival.tenure().is_empty() {
                report(Breach::TwoHolders, other);
            }
            if fence.value == answer.value || (fence.at < other.sent && fence.value > answer.value)
            {
                report(Breach::FenceWentBack, other);
            }
        }
        for witness in answered.iter().filter(|(other, _)| other.key == grant.key) {
            if lease.is_denied_by(*witness) {
                report(Breach::EndedEarly, witness.0);
            }
            if lease.is_overdue_at(*witness, &silences) {
                report(Breach::EndedLate, witness.0);
            }
        }
    }
    breaches
}
