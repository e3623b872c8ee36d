//! Asks Porcupine whether one server, taking the calls in some order, could have given a history.

use std::collections::BTreeMap;
use std::time::Duration;

use porcupine_rs::{CheckResult, Model};

use crate::history::{Call, Operation, shortest};

const LONGEST_SEARCH: Duration = Duration::from_secs(120);

/// One key. A lease may lapse at any time from its deadline on.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Key {
    count: u64,
    holder: u64,
    deadline: u64,
    /// The calls so far cannot all have taken effect before this.
    now: u64,
}

impl Key {
    fn lapsed(self) -> Self {
        Self { holder: 0, deadline: 0, now: self.now.max(self.deadline), ..self }
    }

    fn held(self, holder: u64, deadline: u64) -> Self {
        Self { holder, deadline, ..self }
    }

    /// The state after a call, if it can have been answered with `value`.
    fn after(self, call: Call, sent: u64, value: Option<u64>) -> Option<Self> {
        let only_if = |is_possible: bool, next| is_possible.then_some(next);
        match (call, value) {
            (Call::Acquire { .. }, Some(0)) => only_if(self.holder != 0, self),
            (Call::Acquire { token, ttl }, _) => {
                Some(self.lapsed().held(token, sent + shortest(ttl)))
            }
            (Call::Renew { token, .. } | Call::Release { token }, _) if token != self.holder => {
                only_if(value != Some(1), self)
            }
            (Call::Renew { .. } | Call::Release { .. } | Call::Holder, Some(0)) => {
                Some(self.lapsed())
            }
            (Call::Renew { token, ttl }, _) => Some(self.held(token, sent + shortest(ttl))),
            (Call::Release { .. }, _) => Some(self.held(0, 0)),
            (Call::Holder, _) => only_if(value == Some(self.holder), self),
            (Call::Increment, _) => {
                let count = self.count + 1;
                only_if(value.is_none_or(|value| value == count), Self { count, ..self })
            }
            (Call::Count, _) => only_if(value == Some(self.count), self),
        }
    }
}

impl Model for Key {
    type State = Self;
    type Op = Operation;
    type Metadata = ();

    fn init() -> Self {
        Self::default()
    }

    fn step(key: &Self, Operation { call, sent, answer, .. }: &Operation) -> (bool, Self) {
        let next = key.after(*call, *sent, answer.map(|answer| answer.value));
        let next = next.filter(|next| answer.is_none_or(|answer| next.now <= answer.at));
        (next.is_some(), next.unwrap_or(*key))
    }
}

/// The error names a key whose calls fit no order.
pub fn check_linearizable(history: &[Operation]) -> Result<(), String> {
    let mut keys = BTreeMap::<_, Vec<_>>::new();
    let matters =
        |it: &&Operation| it.answer.is_some() || !matches!(it.call, Call::Holder | Call::Count);
    for operation in history.iter().filter(matters) {
        keys.entry(&operation.key).or_default().push(porcupine_rs::Operation::<Key> {
            client_id: None,
            call_time: operation.sent as i64,
            return_time: operation.answer.map_or(i64::MAX, |answer| answer.at as i64),
            op: operation.clone(),
            metadata: None,
        });
    }
    keys.into_iter().try_for_each(|(key, calls)| {
        match porcupine_rs::check_operations_timeout(&calls, LONGEST_SEARCH) {
            CheckResult::Ok => Ok(()),
            CheckResult::Illegal => Err(format!("the calls on {key} are not linearizable")),
            CheckResult::Unknown => Err(format!("the search for an order on {key} took too long")),
        }
    })
}
