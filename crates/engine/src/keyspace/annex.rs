//! What the native commands keep beside a string. Redis commands see only the string.

use crate::time::ServerTime;

/// A SHA-256, which stands in for text of any length.
pub(crate) type Digest = [u8; 32];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Annex<'a> {
    /// A plain string. It may still be a lock, taken with SET NX.
    None,
    /// The string is the token of an exclusive lock or a fill lease.
    Lease { since: ServerTime, label: &'a [u8] },
    /// The string is the token of a request that is running once.
    Running { since: ServerTime, fingerprint: &'a Digest },
    /// The string is that request's result.
    Done { fingerprint: &'a Digest, token: &'a Digest },
    /// The string is a cache entry, which may be evicted.
    Cached { fresh_until: ServerTime },
}

const LEASE: u8 = 1;
const RUNNING: u8 = 2;
const DONE: u8 = 3;
const CACHED: u8 = 4;

impl<'a> Annex<'a> {
    #[inline]
    pub fn encode(self) -> smallvec::SmallVec<u8, 72> {
        let (tag, time, rest): (_, _, [&[u8]; 2]) = match self {
            Self::None => return Default::default(),
            Self::Lease { since, label } => (LEASE, since, [label, b""]),
            Self::Running { since, fingerprint } => (RUNNING, since, [fingerprint, b""]),
            Self::Done { fingerprint, token } => (DONE, ServerTime(0), [fingerprint, token]),
            Self::Cached { fresh_until } => (CACHED, fresh_until, [b"", b""]),
        };
        let mut head = [tag; 9];
        head[1..].copy_from_slice(&time.0.to_le_bytes());
        let mut bytes = smallvec::SmallVec::from(&head[..]);
        rest.iter().filter(|part| !part.is_empty()).for_each(|part| bytes.extend(*part));
        bytes
    }

    #[inline]
    pub fn decode(bytes: &'a [u8]) -> Option<Self> {
        let Some((tag, rest)) = bytes.split_first() else { return Some(Self::None) };
        let (time, rest) = rest.split_first_chunk()?;
        let time = ServerTime(u64::from_le_bytes(*time));
        Some(match (*tag, rest.as_chunks()) {
            (LEASE, _) => Self::Lease { since: time, label: rest },
            (RUNNING, ([fingerprint], [])) => Self::Running { since: time, fingerprint },
            (DONE, ([fingerprint, token], [])) => Self::Done { fingerprint, token },
            (CACHED, ([], [])) => Self::Cached { fresh_until: time },
            _ => return None,
        })
    }

    #[inline]
    pub fn is_cached(encoded: &[u8]) -> bool {
        encoded.first() == Some(&CACHED)
    }
}
