//! What the two serialisers share.

use leasehold_engine::work;

use super::Outcome;
use crate::vm::{At, Stack, Value};

pub(super) const MAX_DEPTH: usize = 1000;

/// Encoded bytes. They are outside Lua's heap until the end, so they are held to its limit here.
pub(super) struct Output {
    pub bytes: Vec<u8>,
    limit: usize,
}

impl Output {
    pub fn new(stack: &Stack<'_>) -> Self {
        Self { bytes: Vec::new(), limit: stack.spare_heap() }
    }

    /// Charges for one more value. Tables can share tables, so there may be no end of them.
    pub fn check(&self, stack: &mut Stack<'_>) -> Result<(), String> {
        stack.charge(work::KEY);
        self.check_size()
    }

    pub fn check_size(&self) -> Result<(), String> {
        if self.bytes.len() > self.limit { Err("not enough memory".into()) } else { Ok(()) }
    }

    pub fn push_to(self, stack: &mut Stack<'_>) -> Outcome {
        stack.push(Value::String(&self.bytes));
        Ok(1)
    }
}

/// Passes the place of each key and value to `visit`.
pub(crate) fn for_each_pair<E>(
    stack: &mut Stack<'_>,
    table: At,
    mut visit: impl FnMut(&mut Stack<'_>, At, At) -> Result<(), E>,
) -> Result<(), E> {
    let mut cursor = 0;
    while let Some(next) = stack.push_next(table, cursor) {
        stack.charge(work::KEY);
        let value = stack.top();
        visit(stack, At(value.0 - 1), value)?;
        stack.pop(2);
        cursor = next;
    }
    Ok(())
}

/// How many keys a table has, and the highest of them if all are positive integers.
pub(crate) fn shape(stack: &mut Stack<'_>, table: At) -> (usize, Option<usize>) {
    let (mut count, mut highest) = (0, Some(0));
    let Ok(()) = for_each_pair::<std::convert::Infallible>(stack, table, |stack, key, _| {
        count += 1;
        highest = match stack.value(key) {
            Value::Number(n) if n >= 1.0 && n.fract() == 0.0 => {
                highest.map(|highest: usize| highest.max(n as usize))
            }
            _ => None,
        };
        Ok(())
    });
    (count, highest)
}
