//! What a command means for a lock, whichever of its many spellings it has.

/// An expiry as it was written.
#[derive(Debug, Clone, Copy)]
pub(super) struct Expiry {
    amount: i64,
    is_seconds: bool,
    is_absolute: bool,
}

impl Expiry {
    /// `form` is an option of SET, or a command that sets an expiry.
    fn new(form: &[u8], amount: &[u8]) -> Option<Self> {
        let form = form.to_ascii_lowercase();
        let (is_seconds, is_absolute) = (!form.starts_with(b"p"), form.ends_with(b"at"));
        Some(Self { amount: str::from_utf8(amount).ok()?.parse().ok()?, is_seconds, is_absolute })
    }

    pub fn deadline(self, now: i64) -> i64 {
        let millis = self.amount.saturating_mul(if self.is_seconds { 1000 } else { 1 });
        millis.saturating_add(if self.is_absolute { 0 } else { now })
    }

    /// A renewal may end a lease on purpose, or leave it the last few milliseconds of a minimum.
    pub fn may_be_an_ending(self) -> bool {
        self.amount <= 1 || (!self.is_absolute && self.amount <= 60 && self.amount % 5 != 0)
    }

    pub fn mistake(self, now: i64) -> Option<crate::Problem> {
        const YEAR: i64 = 365 * 86_400_000;
        let Self { amount, is_seconds, is_absolute } = self;
        let left = self.deadline(now).saturating_sub(now);
        let is_wrong_unit = match (is_absolute, is_seconds) {
            _ if left > 20 * YEAR => true,
            // Unix seconds given to PXAT land in 1970.
            (true, _) if left < -YEAR && amount < 1_000_000_000 => {
                return Some(crate::Problem::DurationAsTimestamp);
            }
            (true, _) => left < -YEAR,
            // Nobody means 8 hours 20 minutes by 30000, or 25 hours by 90000. Some hours or some
            // days may be meant, but not the 1,000 days that are one day's milliseconds.
            (false, true) => {
                let is_hours = amount % 3600 == 0 && amount <= 86_400;
                let is_days = amount % 86_400 == 0 && amount % 60_000 != 0;
                amount >= 5000 && amount % 1000 == 0 && !is_hours && !is_days
            }
            (false, false) => (1..=60).contains(&amount),
        };
        is_wrong_unit.then_some(crate::Problem::WrongUnit)
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Action<'a> {
    /// A write only if the key is free. With `may_queue`, it can be granted later, unseen.
    Bid {
        token: &'a [u8],
        expiry: Option<Expiry>,
        may_queue: bool,
        is_native: bool,
    },
    Write {
        value: &'a [u8],
        expiry: Option<Expiry>,
        keeps_ttl: bool,
    },
    Expire {
        expiry: Expiry,
        only_if_none: bool,
    },
    Persist,
    Delete,
    /// A read of the value that deletes it.
    Consume,
    /// A release, or with an expiry a renewal, that the server does only for this token.
    Checked {
        token: &'a [u8],
        expiry: Option<Expiry>,
    },
    Read,
    /// A read that does not show the value.
    Probe,
    /// Something that is done to data, and not to a lock.
    Compute,
    /// Leaves the key in a state that cannot be told.
    Forget,
}

/// Each key that a command acts on, and how.
pub(super) fn actions<'a>(args: &[&'a [u8]]) -> Vec<(&'a [u8], Action<'a>)> {
    use Action::*;
    let each = |keys: &[&'a [u8]], action| keys.iter().map(|key| (*key, action)).collect();
    let bid = |token, expiry| Bid { token, expiry, may_queue: false, is_native: false };
    let write = |value, expiry| Write { value, expiry, keeps_ttl: false };
    let action = match *args {
        [b"del" | b"unlink", ref keys @ ..] => return each(keys, Delete),
        [b"mget", ref keys @ ..] => return each(keys, Read),
        [b"exists", ref keys @ ..] => return each(keys, Probe),
        [b"rename" | b"renamenx" | b"copy" | b"move" | b"lock.break", ref keys @ ..] => {
            return each(keys, Forget);
        }
        [name @ (b"mset" | b"msetnx"), ref pairs @ ..] => {
            let act = |value| if name == b"mset" { write(value, None) } else { bid(value, None) };
            return pairs.as_chunks().0.iter().map(|&[key, value]| (key, act(value))).collect();
        }
        [b"set", _, value, ref options @ ..] => Some(set(value, options)),
        [b"setnx", _, token] => Some(bid(token, None)),
        [b"getset", _, value] => Some(write(value, None)),
        [form @ (b"setex" | b"psetex"), _, ttl, value] => {
            Some(write(value, Expiry::new(form, ttl)))
        }
        [
            form @ (b"expire" | b"pexpire" | b"expireat" | b"pexpireat"),
            _,
            amount,
            ref options @ ..,
        ]
        | [b"getex", _, form, amount, ref options @ ..] => Expiry::new(form, amount)
            .map(|expiry| Expire { expiry, only_if_none: has(options, "nx") }),
        [b"persist", _] | [b"getex", _, _] => Some(Persist),
        [b"delex", _] => Some(Delete),
        [b"getdel", _] => Some(Consume),
        [b"delex", _, test, _] if !has(&[test], "ifeq") => Some(Forget),
        [b"delex", _, _, token] | [b"delifeq" | b"lock.release", _, token] => {
            Some(Checked { token, expiry: None })
        }
        [b"lock.renew", _, token, ttl] => {
            Expiry::new(b"px", ttl).map(|expiry| Checked { token, expiry: Some(expiry) })
        }
        [b"lock.acquire", _, _, _, ref options @ ..]
            if has(options, "shared") || has(options, "limit") || has(options, "ephemeral") =>
        {
            Some(Forget)
        }
        [b"lock.acquire", _, token, ttl, ref options @ ..] => Some(Bid {
            token,
            expiry: Expiry::new(b"px", ttl),
            may_queue: has(options, "wait"),
            is_native: true,
        }),
        [b"get" | b"getex" | b"getrange" | b"digest", _, ..] => Some(Read),
        [b"incr" | b"incrby" | b"incrbyfloat" | b"decr" | b"decrby" | b"append", _, ..] => {
            Some(Compute)
        }
        _ => None,
    };
    action.map(|action| (args[1], action)).into_iter().collect()
}

fn has(options: &[&[u8]], word: &str) -> bool {
    options.iter().any(|option| option.eq_ignore_ascii_case(word.as_bytes()))
}

fn set<'a>(value: &'a [u8], options: &[&'a [u8]]) -> Action<'a> {
    let operand = |words: &[&str]| {
        options.windows(2).find(|pair| words.iter().any(|word| has(&pair[..1], word)))
    };
    let expiry = operand(&["ex", "px", "exat", "pxat"]).and_then(|it| Expiry::new(it[0], it[1]));
    match operand(&["ifeq", "ifne", "ifdeq", "ifdne"]) {
        Some(test) if has(&test[..1], "ifeq") && test[1] == value && expiry.is_some() => {
            Action::Checked { token: value, expiry }
        }
        Some(_) => Action::Forget,
        None if has(options, "nx") => {
            Action::Bid { token: value, expiry, may_queue: false, is_native: false }
        }
        None => Action::Write { value, expiry, keeps_ttl: has(options, "keepttl") },
    }
}
