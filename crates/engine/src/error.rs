//! Error replies. Clients match on these texts, so they are Redis's to the letter.

use std::borrow::Cow;

use crate::limits::MAX_NAMES_PER_CLIENT;

pub type Result<T = ()> = std::result::Result<T, Error>;

/// The text of an error reply, starting with its code.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error(Cow<'static, [u8]>);

impl Error {
    pub(crate) const SYNTAX: Self = Self::fixed("ERR syntax error");
    pub(crate) const NOT_INTEGER: Self = Self::fixed("ERR value is not an integer or out of range");
    pub(crate) const NOT_FLOAT: Self = Self::fixed("ERR value is not a valid float");
    pub(crate) const WRONG_TYPE: Self =
        Self::fixed("WRONGTYPE Operation against a key holding the wrong kind of value");
    pub(crate) const OVERFLOW: Self = Self::fixed("ERR increment or decrement would overflow");
    pub(crate) const NOT_FINITE: Self = Self::fixed("ERR increment would produce NaN or Infinity");
    pub(crate) const TOO_MANY_KEYS: Self =
        Self::fixed("ERR Number of keys can't be greater than number of args");
    pub(crate) const NO_SUCH_KEY: Self = Self::fixed("ERR no such key");
    pub(crate) const OUT_OF_MEMORY: Self =
        Self::fixed("OOM command not allowed when used memory > 'maxmemory'.");
    pub const TOO_MUCH_WORK: Self =
        Self::fixed("ERR stopped at the work limit for one command, script or transaction");

    pub const fn fixed(text: &'static str) -> Self {
        Self(Cow::Borrowed(text.as_bytes()))
    }

    pub fn new(text: impl Into<Vec<u8>>) -> Self {
        Self(Cow::Owned(text.into()))
    }

    /// An error that repeats the start of something the client sent.
    pub(crate) fn quoting(before: &str, sent: &[u8], after: &str) -> Self {
        Self::new([before.as_bytes(), excerpt(sent, EXCERPT_BYTES), after.as_bytes()].concat())
    }

    /// Refuses a client that would hold `count` keys or channels, if that is too many.
    pub(crate) fn check_names(count: usize) -> Result {
        let text =
            || format!("ERR one client cannot hold over {MAX_NAMES_PER_CLIENT} keys or channels");
        if count > MAX_NAMES_PER_CLIENT { Err(Self::new(text())) } else { Ok(()) }
    }

    pub(crate) fn wrong_arity(command: &str) -> Self {
        Self::new(format!("ERR wrong number of arguments for '{command}' command"))
    }

    pub(crate) fn unknown_command(args: &[&[u8]]) -> Self {
        let mut text = Self::quoting("ERR unknown command '", args[0], "'").0.into_owned();
        if args.len() > 1 {
            text.extend_from_slice(b", with args beginning with: ");
        }
        let end = text.len() + EXCERPT_BYTES;
        for arg in &args[1..] {
            let Some(room @ 1..) = end.checked_sub(text.len()) else { break };
            text.extend([b"'", excerpt(arg, room), b"' "].concat());
        }
        Self::new(text)
    }

    pub fn text(&self) -> &[u8] {
        &self.0
    }
}

const EXCERPT_BYTES: usize = 128;

fn excerpt(sent: &[u8], limit: usize) -> &[u8] {
    &sent[..sent.len().min(limit)]
}
