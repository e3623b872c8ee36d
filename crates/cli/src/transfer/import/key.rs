//! What is known of a key on its way over, and why one may stay behind.

use std::fmt;

use redis::ServerError;

/// The most that one request reads from a collection or adds to one.
const PIECE_ELEMENTS: u64 = 1000;
const PIECE_BYTES: u64 = 1 << 20;

pub type Outcome<T = ()> = Result<T, Skip>;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    String,
    Hash,
    List,
    Set,
    SortedSet,
}

impl Kind {
    /// From a reply to TYPE.
    pub fn named(name: &str) -> Outcome<Self> {
        match name {
            "string" => Ok(Self::String),
            "hash" => Ok(Self::Hash),
            "list" => Ok(Self::List),
            "set" => Ok(Self::Set),
            "zset" => Ok(Self::SortedSet),
            "none" => Err(Skip::Gone),
            other => Err(Skip::Unsupported(other.into())),
        }
    }

    pub fn length_command(self) -> &'static str {
        match self {
            Self::String => "STRLEN",
            Self::Hash => "HLEN",
            Self::List => "LLEN",
            Self::Set => "SCARD",
            Self::SortedSet => "ZCARD",
        }
    }

    pub fn write_command(self) -> &'static str {
        match self {
            Self::String => "SET",
            Self::Hash => "HSET",
            Self::List => "RPUSH",
            Self::Set => "SADD",
            Self::SortedSet => "ZADD",
        }
    }

    pub fn words_per_element(self) -> usize {
        if matches!(self, Self::Hash | Self::SortedSet) { 2 } else { 1 }
    }
}

#[derive(Clone, Copy)]
pub struct Key<'a> {
    pub name: &'a [u8],
    pub kind: Kind,
    pub elements: u64,
    /// An estimate.
    pub bytes: u64,
}

impl Key<'_> {
    /// How many of its elements make a piece.
    pub fn piece(&self) -> u64 {
        (PIECE_BYTES * self.elements / self.bytes.max(1)).clamp(1, PIECE_ELEMENTS)
    }

    pub fn is_small(&self) -> bool {
        self.elements <= self.piece()
    }
}

/// A key's value, as the arguments of its write command, and the lifetime read with it.
pub struct Contents {
    pub words: Vec<Vec<u8>>,
    pub lifetime: Lifetime,
}

/// The milliseconds to give a key, if it expires.
#[derive(Clone, Copy)]
pub struct Lifetime(pub Option<i64>);

impl Lifetime {
    /// The copy's time starts after the source's was read, so it ends later whatever the two clocks
    /// say. One more millisecond covers the rounding, and a PTTL of zero.
    pub fn from_pttl(pttl: i64) -> Outcome<Self> {
        match pttl {
            -1 => Ok(Self(None)),
            ..-1 => Err(Skip::Gone),
            0.. => Ok(Self(Some(pttl.saturating_add(1)))),
        }
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Skip {
    Gone,
    Exists,
    Unsupported(String),
    FieldTtl,
    TooLarge,
    Changed,
    NoDatabase,
    Full,
    Forbidden,
    Refused(String),
}

impl Skip {
    /// Whether the destination lacks a key that the source has.
    pub fn is_loss(&self) -> bool {
        !matches!(self, Self::Gone | Self::Exists)
    }

    /// `None` if the error is about the server, not the key.
    pub fn from_error(error: &ServerError) -> Option<Self> {
        let details = error.details().unwrap_or_default();
        match error.code() {
            "WRONGTYPE" => Some(Self::Changed),
            "OOM" => Some(Self::Full),
            "EXECABORT" if details.contains("OOM") => Some(Self::Full),
            "NOPERM" => Some(Self::Forbidden),
            "ERR" => Some(Self::Refused(details.into())),
            _ => None,
        }
    }
}

impl fmt::Display for Skip {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gone => write!(out, "expired or deleted before it was read"),
            Self::Exists => write!(out, "already on the destination"),
            Self::Unsupported(kind) => write!(out, "unsupported type {}", kind.escape_debug()),
            Self::FieldTtl => write!(out, "a hash whose fields have their own TTLs"),
            Self::TooLarge => write!(out, "a value larger than --max-value"),
            Self::Changed => write!(out, "kept changing while it was copied"),
            Self::NoDatabase => write!(out, "the destination has no such database"),
            Self::Full => write!(out, "no room in the destination's max-memory"),
            Self::Forbidden => write!(out, "an ACL forbids it"),
            Self::Refused(why) => write!(out, "refused: {}", why.escape_debug()),
        }
    }
}
