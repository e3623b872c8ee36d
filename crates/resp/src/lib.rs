//! The Redis wire protocol: requests in, replies out, and replies read back.
//!
//! Nothing here allocates from a length that the peer declared, and nothing does I/O.

mod inline;
mod number;
mod reader;
mod request;
mod writer;

pub use number::{format_double, parse_integer};
pub use reader::{Malformed, Token, read_token};
pub use request::{
    MAX_ARGUMENTS, MAX_BULK_BYTES, MAX_INLINE_BYTES, Parsed, ProtocolError, RequestParser,
    encode_request, peek_request,
};
pub use writer::{Protocol, Writer};
