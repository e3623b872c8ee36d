//! Parses requests into slices of the caller's buffer.
//!
//! A request that arrives in pieces costs time linear in its size, and no memory here.

use crate::{Writer, inline, parse_integer};

/// The longest key, value or other argument.
pub const MAX_BULK_BYTES: usize = 512 << 20;
/// The most arguments in one request.
pub const MAX_ARGUMENTS: usize = 4 << 20;
/// The longest inline command.
pub const MAX_INLINE_BYTES: usize = 64 << 10;

/// A request that cannot be parsed. The stream has no known boundary after it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum ProtocolError {
    #[error("invalid multibulk length")]
    ArgumentCount,
    #[error("invalid bulk length")]
    BulkLength,
    #[error("expected '$', got '{}'", .0.escape_ascii())]
    NotBulk(u8),
    #[error("bulk string is longer than its stated length")]
    BulkTerminator,
    #[error("too big inline request")]
    InlineLength,
    #[error("unbalanced quotes in request")]
    Quotes,
    /// Otherwise any web page could post commands to a server on localhost.
    #[error("this port speaks the Redis protocol, not HTTP")]
    Http,
}

/// What stands at the start of the input.
#[derive(Debug, PartialEq, Eq)]
pub enum Parsed {
    Incomplete,
    /// `len` bytes, whose arguments are now in the caller's vector. There may be none.
    Array {
        len: usize,
    },
    /// `len` bytes of inline command. The words are owned because escapes change them.
    Inline {
        len: usize,
        words: Vec<Vec<u8>>,
    },
}

/// Remembers how much of an incomplete request has been checked.
#[derive(Debug, Default)]
pub struct RequestParser {
    partial: Option<Cursor>,
}

#[derive(Debug, Clone, Copy)]
struct Cursor {
    offset: usize,
    arguments_left: usize,
}

impl RequestParser {
    /// Parses the request at the start of `input`. After `Incomplete`, pass the same bytes and more.
    #[inline]
    pub fn parse<'a>(
        &mut self,
        input: &'a [u8],
        args: &mut Vec<&'a [u8]>,
    ) -> Result<Parsed, ProtocolError> {
        args.clear();
        match input.first() {
            None => return Ok(Parsed::Incomplete),
            Some(b'*') => {}
            Some(_) => return parse_inline(input),
        }
        if let Some(cursor) = &mut self.partial {
            if !cursor.advance(input, |_| ())? {
                return Ok(Parsed::Incomplete);
            }
            self.partial = None;
        }
        let Some((count, offset)) = length_line(input, 1, ProtocolError::ArgumentCount)? else {
            return Ok(Parsed::Incomplete);
        };
        if count > MAX_ARGUMENTS as i64 {
            return Err(ProtocolError::ArgumentCount);
        }
        let mut cursor = Cursor { offset, arguments_left: count.max(0) as usize };
        if cursor.advance(input, |arg| args.push(arg))? {
            return Ok(Parsed::Array { len: cursor.offset });
        }
        self.partial = Some(cursor);
        Ok(Parsed::Incomplete)
    }
}

/// Passes over the request at the start of `input` if it is whole and has under ten arguments.
/// Returns the first four, with empty ones for any that it lacks.
#[inline]
pub fn peek_request<'a>(input: &mut &'a [u8]) -> Option<[&'a [u8]; 4]> {
    let [b'*', count @ b'1'..=b'9', b'\r', b'\n', ..] = **input else { return None };
    let mut cursor = Cursor { offset: 4, arguments_left: usize::from(count - b'0') };
    let mut first = [&[][..]; 4];
    let mut places = first.iter_mut();
    let keep = |arg| places.next().into_iter().for_each(|place| *place = arg);
    cursor.advance(input, keep).ok()?.then(|| {
        *input = &input[cursor.offset..];
        first
    })
}

impl Cursor {
    /// Passes over each whole argument, and tells whether that was all of them.
    #[inline(always)]
    fn advance<'a>(
        &mut self,
        input: &'a [u8],
        mut found: impl FnMut(&'a [u8]),
    ) -> Result<bool, ProtocolError> {
        while self.arguments_left > 0 {
            match input.get(self.offset) {
                None => return Ok(false),
                Some(b'$') => {}
                Some(&other) => return Err(ProtocolError::NotBulk(other)),
            }
            let Some((len, start)) =
                length_line(input, self.offset + 1, ProtocolError::BulkLength)?
            else {
                return Ok(false);
            };
            if len as u64 > MAX_BULK_BYTES as u64 {
                return Err(ProtocolError::BulkLength);
            }
            let end = start + len as usize + 2;
            let Some(bulk) = input.get(start..end) else { return Ok(false) };
            found(bulk.strip_suffix(b"\r\n").ok_or(ProtocolError::BulkTerminator)?);
            self.offset = end;
            self.arguments_left -= 1;
        }
        Ok(true)
    }
}

/// Reads `<integer>\r\n` at `at`, and returns the integer and the offset after the line.
#[inline(always)]
fn length_line(
    input: &[u8],
    at: usize,
    invalid: ProtocolError,
) -> Result<Option<(i64, usize)>, ProtocolError> {
    const LONGEST_INTEGER: usize = 20;
    let line = &input[at..];
    match *line {
        [ones @ b'0'..=b'9', b'\r', b'\n', ..] => Ok(Some((i64::from(ones - b'0'), at + 3))),
        [tens @ b'1'..=b'9', ones @ b'0'..=b'9', b'\r', b'\n', ..] => {
            Ok(Some((i64::from((tens - b'0') * 10 + (ones - b'0')), at + 4)))
        }
        _ => {
            let is_numeric = |byte: &&u8| matches!(byte, b'0'..=b'9' | b'-');
            let len = line.iter().take(LONGEST_INTEGER).take_while(is_numeric).count();
            match line[len..] {
                [] | [b'\r'] => Ok(None),
                [b'\r', b'\n', ..] => {
                    Ok(Some((parse_integer(&line[..len]).ok_or(invalid)?, at + len + 2)))
                }
                _ => Err(invalid),
            }
        }
    }
}

#[cold]
fn parse_inline(input: &[u8]) -> Result<Parsed, ProtocolError> {
    let Some(end) = memchr::memchr(b'\n', &input[..input.len().min(MAX_INLINE_BYTES)]) else {
        let too_long = input.len() >= MAX_INLINE_BYTES;
        return if too_long { Err(ProtocolError::InlineLength) } else { Ok(Parsed::Incomplete) };
    };
    let words = inline::split(&input[..end]).ok_or(ProtocolError::Quotes)?;
    if let Some(first) = words.first()
        && (first.eq_ignore_ascii_case(b"post") || first.eq_ignore_ascii_case(b"host:"))
    {
        return Err(ProtocolError::Http);
    }
    Ok(Parsed::Inline { len: end + 1, words })
}

/// The bytes that a client sends for `args`.
pub fn encode_request(args: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut request = Writer::default();
    request.bulks(args);
    request.into_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(input: &[u8]) -> Result<Parsed, ProtocolError> {
        RequestParser::default().parse(input, &mut Vec::new())
    }

    #[test]
    fn a_request_parses_the_same_wherever_it_is_cut() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let sent: Vec<Vec<u8>> = (0..rng.usize(..14))
                .map(|_| (0..rng.usize(..130)).map(|_| b"\r\n$*1a"[rng.usize(..6)]).collect())
                .collect();
            let request = encode_request(&sent);
            let (mut parser, mut args) = (RequestParser::default(), Vec::new());
            for end in (0..request.len()).step_by(rng.usize(1..9)) {
                assert_eq!(parser.parse(&request[..end], &mut args), Ok(Parsed::Incomplete));
            }
            assert_eq!(parser.parse(&request, &mut args), Ok(Parsed::Array { len: request.len() }));
            assert_eq!(args, sent);
        }
    }

    #[test]
    fn malformed_requests_name_their_fault() {
        for (input, expected) in [
            (&b"*x\r\n"[..], ProtocolError::ArgumentCount),
            (b"*4194305\r\n", ProtocolError::ArgumentCount),
            (b"*111111111111111111111111", ProtocolError::ArgumentCount),
            (b"*1\r\n$-1\r\n", ProtocolError::BulkLength),
            (b"*1\r\n$03\r\n", ProtocolError::BulkLength),
            (b"*1\r\n$536870913\r\n", ProtocolError::BulkLength),
            (b"*1\r\n:1\r\n", ProtocolError::NotBulk(b':')),
            (b"*1\r\n$1\r\nab\r\n", ProtocolError::BulkTerminator),
            (b"get \"a\r\n", ProtocolError::Quotes),
            (b"POST / HTTP/1.1\r\n", ProtocolError::Http),
            (&[b'a'; MAX_INLINE_BYTES], ProtocolError::InlineLength),
        ] {
            assert_eq!(parse(input), Err(expected), "{}", input.escape_ascii());
        }
    }

    #[test]
    fn declared_lengths_reserve_nothing() {
        let mut args = Vec::new();
        let parsed = RequestParser::default().parse(b"*4194304\r\n$536870912\r\nabc", &mut args);
        assert_eq!((parsed, args.capacity()), (Ok(Parsed::Incomplete), 0));
    }

    #[test]
    fn noise_never_claims_more_bytes_than_it_has() {
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..50_000 {
            let mut input = encode_request(&["set", "key", "a longer value"]);
            for _ in 0..3 {
                let at = rng.usize(..input.len());
                input[at] = b"\r\n$*-019\"'\\x"[rng.usize(..12)];
            }
            if let Ok(Parsed::Array { len } | Parsed::Inline { len, .. }) = parse(&input) {
                assert!((1..=input.len()).contains(&len));
            }
        }
    }
}
