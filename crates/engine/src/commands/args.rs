//! Reading arguments: keywords, integers, databases and expiry times.

use leasehold_resp::parse_integer;

use crate::keyspace::DbId;
use crate::time::{Now, ServerTime, WallTime};
use crate::{Error, Result};

const LONGEST_KEYWORD: usize = 24;

/// An argument in upper case, to match against keywords. One too long to be a keyword is empty.
pub(crate) struct Keyword {
    bytes: [u8; LONGEST_KEYWORD],
    len: usize,
}

#[inline]
pub(crate) fn keyword(arg: &[u8]) -> Keyword {
    let mut bytes = [0; LONGEST_KEYWORD];
    let len = if arg.len() <= LONGEST_KEYWORD { arg.len() } else { 0 };
    for (upper, byte) in bytes.iter_mut().zip(arg) {
        *upper = byte.to_ascii_uppercase();
    }
    Keyword { bytes, len }
}

impl std::ops::Deref for Keyword {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

/// Takes the next argument, which an option needs.
#[inline]
pub(crate) fn operand<'a>(rest: &mut &[&'a [u8]]) -> Result<&'a [u8]> {
    rest.split_off_first().copied().ok_or(Error::SYNTAX)
}

#[inline]
pub(crate) fn integer(arg: &[u8]) -> Result<i64> {
    parse_integer(arg).ok_or(Error::NOT_INTEGER)
}

/// An integer, with a command's own words for anything else.
pub(crate) fn integer_or(arg: &[u8], complaint: &'static str) -> Result<i64> {
    parse_integer(arg).ok_or(Error::fixed(complaint))
}

pub(crate) fn integer_within(arg: &[u8], min: i64, max: i64) -> Result<i64> {
    let value = integer(arg)?;
    if !(min..=max).contains(&value) {
        let text = format!("ERR value is out of range, value must between {min} and {max}");
        return Err(Error::new(text));
    }
    Ok(value)
}

/// A count of at least `min`, with a command's own words for anything else.
pub(crate) fn at_least(min: usize, arg: &[u8], complaint: &'static str) -> Result<usize> {
    let count = parse_integer(arg).and_then(|count| usize::try_from(count).ok());
    count.filter(|count| *count >= min).ok_or(Error::fixed(complaint))
}

pub(crate) fn not_negative(arg: &[u8]) -> Result<usize> {
    at_least(0, arg, "ERR value is out of range, must be positive")
}

/// Any number but NaN.
pub(crate) fn double(arg: &[u8]) -> Option<f64> {
    str::from_utf8(arg).ok()?.parse().ok().filter(|number: &f64| !number.is_nan())
}

/// Arguments that come in twos.
pub(crate) fn pairs<'a>(args: &'a [&'a [u8]], command: &str) -> Result<&'a [[&'a [u8]; 2]]> {
    match args.as_chunks() {
        (pairs, []) => Ok(pairs),
        _ => Err(Error::wrong_arity(command)),
    }
}

pub(crate) fn database(arg: &[u8]) -> Result<DbId> {
    let number = integer_within(arg, i32::MIN.into(), i32::MAX.into())?;
    DbId::new(number).ok_or(Error::fixed("ERR DB index is out of range"))
}

pub(crate) fn switch(arg: &[u8]) -> Result<bool> {
    match &*keyword(arg) {
        b"ON" => Ok(true),
        b"OFF" => Ok(false),
        _ => Err(Error::SYNTAX),
    }
}

/// When a wait of `arg` milliseconds ends. Zero means never.
pub(crate) fn timeout(arg: &[u8], now: Now) -> Result<ServerTime> {
    end_of_wait(integer_or(arg, "ERR timeout is not an integer or out of range")?, now)
}

/// The same in seconds, which may have a fraction.
pub(crate) fn timeout_seconds(arg: &[u8], now: Now) -> Result<ServerTime> {
    let seconds = double(arg).ok_or(Error::fixed("ERR timeout is not a float or out of range"))?;
    end_of_wait((seconds * 1000.0).ceil() as i64, now)
}

fn end_of_wait(millis: i64, now: Now) -> Result<ServerTime> {
    match millis {
        0 => Ok(ServerTime::NEVER),
        ..0 => Err(Error::fixed("ERR timeout is negative")),
        _ => TimeForm::Px.deadline(millis, now).ok_or(Error::fixed("ERR timeout is out of range")),
    }
}

/// The four ways to state a deadline.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum TimeForm {
    Ex,
    Px,
    ExAt,
    PxAt,
}

impl TimeForm {
    #[inline]
    pub(crate) fn from_keyword(word: &[u8]) -> Option<Self> {
        match word {
            b"EX" => Some(Self::Ex),
            b"PX" => Some(Self::Px),
            b"EXAT" => Some(Self::ExAt),
            b"PXAT" => Some(Self::PxAt),
            _ => None,
        }
    }

    pub(crate) fn is_seconds(self) -> bool {
        matches!(self, Self::Ex | Self::ExAt)
    }

    pub(crate) fn is_absolute(self) -> bool {
        matches!(self, Self::ExAt | Self::PxAt)
    }

    /// `None` when the deadline, as Unix milliseconds, would not fit in 64 bits.
    #[inline]
    pub(crate) fn deadline(self, amount: i64, now: Now) -> Option<ServerTime> {
        let millis = if self.is_seconds() { amount.checked_mul(1000)? } else { amount };
        let origin = if self.is_absolute() { 0 } else { now.to_wall(now.server).0 };
        Some(now.to_server(WallTime(origin.checked_add(millis)?)))
    }

    /// The deadline for a command that takes only positive times.
    #[inline]
    pub(crate) fn positive_deadline(self, arg: &[u8], now: Now, name: &str) -> Result<ServerTime> {
        let amount = integer(arg)?;
        self.deadline(amount, now).filter(|_| amount > 0).ok_or_else(|| invalid_expiry(name))
    }
}

#[cold]
pub(crate) fn invalid_expiry(command: &str) -> Error {
    Error::new(format!("ERR invalid expire time in '{command}' command"))
}
