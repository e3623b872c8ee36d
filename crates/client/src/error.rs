//! The ways in which a call can fail. None of them is ever reported as another.

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. No message repeats a password or a token.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The server said that someone else holds the key, and any wait has run out.
    #[error("the key is held by someone else")]
    Busy,
    /// The lease ended before its holder gave it up.
    #[error(transparent)]
    Lost(#[from] Lost),
    /// No server could serve the request, and it was not executed.
    #[error("the server is unreachable: {0}")]
    Unreachable(String),
    /// The request was sent but never answered, so it may have been executed. A lock that it may
    /// have taken is released in the background, or else lapses.
    #[error("the outcome is unknown: {0}")]
    OutcomeUnknown(String),
    /// The request can never succeed as it stands, and is not retried.
    #[error("{0}")]
    BadArgument(String),
    /// The run-once key belongs to a request with another fingerprint.
    #[error("the key belongs to a request with another fingerprint")]
    Mismatch,
    /// The server turned the request down, such as for a wrong password or full memory.
    #[error("the server refused: {0}")]
    Refused(String),
}

/// How a lease was lost.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Lost {
    /// Its time ran out before a renewal was confirmed.
    #[error("the lease lapsed before it could be renewed")]
    Lapsed,
    /// It had time left, but the server no longer has it under this token: it was broken, deleted
    /// or overwritten, or the server forgot it.
    #[error("the lease was broken or taken over")]
    TakenOver,
}

impl From<redis::ParsingError> for Error {
    fn from(_: redis::ParsingError) -> Self {
        // The parser's message quotes the reply, which may be someone's data.
        Self::Refused("its reply was not of the expected form".into())
    }
}
