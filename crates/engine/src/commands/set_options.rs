//! The options that SET shares with GETEX, MSETEX and DELEX.

use super::prelude::*;
use crate::keyspace::Slot;
use crate::time::Now;

/// What must hold for a write to happen.
#[derive(Debug, Clone, Copy, Default)]
pub(super) enum Condition<'a> {
    #[default]
    Always,
    Missing,
    Present,
    Equal(&'a [u8]),
    NotEqual(&'a [u8]),
    DigestEqual(&'a [u8]),
    DigestNotEqual(&'a [u8]),
}

impl<'a> Condition<'a> {
    /// The comparison that `word` names, waiting for its operand.
    #[inline]
    pub(super) fn comparison(word: &[u8]) -> Option<fn(&'a [u8]) -> Self> {
        match word {
            b"IFEQ" => Some(Self::Equal),
            b"IFNE" => Some(Self::NotEqual),
            b"IFDEQ" => Some(Self::DigestEqual),
            b"IFDNE" => Some(Self::DigestNotEqual),
            _ => None,
        }
    }

    #[inline(always)]
    pub(super) fn holds(self, slot: &mut Slot<'_>) -> Result<bool> {
        Ok(match self {
            Self::Always => true,
            Self::Missing => !slot.exists(),
            Self::Present => slot.exists(),
            Self::Equal(expected) => slot.string()? == Some(expected),
            Self::NotEqual(expected) => slot.string()? != Some(expected),
            Self::DigestEqual(expected) => has_digest(slot, expected)?,
            Self::DigestNotEqual(expected) => !has_digest(slot, expected)?,
        })
    }
}

fn has_digest(slot: &mut Slot<'_>, expected: &[u8]) -> Result<bool> {
    let Some(digest) = digest(slot)? else { return Ok(false) };
    if expected.len() != digest.len() {
        return Err(Error::fixed("ERR must be exactly 16 hexadecimal characters"));
    }
    Ok(digest.as_bytes().eq_ignore_ascii_case(expected))
}

pub(super) fn digest(slot: &mut Slot<'_>) -> Result<Option<String>> {
    slot.meter().check()?;
    let Some(value) = slot.string()? else { return Ok(None) };
    let (hash, len) = (xxhash_rust::xxh3::xxh3_64(value), value.len());
    slot.meter().charge_bytes(len / 4);
    Ok(Some(format!("{hash:016x}")))
}

/// What a write does to the deadline.
#[derive(Debug, Clone, Copy, Default)]
pub(super) enum Expiry<'a> {
    #[default]
    Unstated,
    Keep,
    Persist,
    At(TimeForm, &'a [u8]),
}

impl Expiry<'_> {
    /// The deadline to set, or `None` to leave it as it is. `unstated` is the command's default.
    #[inline]
    pub(super) fn deadline(
        self,
        unstated: Option<ServerTime>,
        now: Now,
        command: &str,
    ) -> Result<Option<ServerTime>> {
        Ok(match self {
            Self::Unstated => unstated,
            Self::Keep => None,
            Self::Persist => Some(ServerTime::NEVER),
            Self::At(form, amount) => Some(form.positive_deadline(amount, now, command)?),
        })
    }

    /// Repeating an option replaces it, but two different ones conflict.
    #[inline]
    fn conflicts_with(self, next: Self) -> bool {
        match (self, next) {
            (Self::Unstated, _) | (Self::Keep, Self::Keep) | (Self::Persist, Self::Persist) => {
                false
            }
            (Self::At(form, _), Self::At(next, _)) => form != next,
            _ => true,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Grammar {
    Set,
    MsetEx,
    GetEx,
}

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct SetOptions<'a> {
    pub condition: Condition<'a>,
    pub expiry: Expiry<'a>,
    pub get: bool,
}

impl<'a> SetOptions<'a> {
    #[inline(always)]
    pub(super) fn parse(mut rest: Args<'a>, grammar: Grammar) -> Result<Self> {
        let mut options = Self::default();
        let writes = grammar != Grammar::GetEx;
        while let Some(word) = rest.split_off_first() {
            match &*keyword(word) {
                b"NX" if writes => options.require(Condition::Missing)?,
                b"XX" if writes => options.require(Condition::Present)?,
                b"GET" if grammar == Grammar::Set => options.get = true,
                b"KEEPTTL" if writes => options.expire(Expiry::Keep)?,
                b"PERSIST" if !writes => options.expire(Expiry::Persist)?,
                word if let Some(form) = TimeForm::from_keyword(word) => {
                    options.expire(Expiry::At(form, operand(&mut rest)?))?;
                }
                word if let (Grammar::Set, Some(compare)) =
                    (grammar, Condition::comparison(word)) =>
                {
                    options.require(compare(operand(&mut rest)?))?;
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(options)
    }

    #[inline]
    fn require(&mut self, condition: Condition<'a>) -> Result {
        use std::mem::discriminant;
        let repeated = discriminant(&self.condition) == discriminant(&condition);
        if !repeated && !matches!(self.condition, Condition::Always) {
            return Err(Error::SYNTAX);
        }
        self.condition = condition;
        Ok(())
    }

    #[inline]
    fn expire(&mut self, expiry: Expiry<'a>) -> Result {
        if self.expiry.conflicts_with(expiry) {
            return Err(Error::SYNTAX);
        }
        self.expiry = expiry;
        Ok(())
    }
}
