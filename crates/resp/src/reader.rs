//! Reads replies one token at a time: for scripts, the load generator and tests.

use crate::parse_integer;

/// A scalar, or the head of an aggregate whose elements are the tokens that follow.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Token<'a> {
    Status(&'a [u8]),
    Error(&'a [u8]),
    Integer(i64),
    Bulk(&'a [u8]),
    Null,
    Boolean(bool),
    Double(&'a [u8]),
    BigNumber(&'a [u8]),
    Verbatim {
        format: &'a [u8],
        text: &'a [u8],
    },
    /// An array or a push.
    Array(usize),
    Set(usize),
    Map(usize),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the reply is not in the Redis protocol")]
pub struct Malformed;

/// Takes one token off the front of `input`, or leaves it alone if the token is incomplete.
#[inline]
pub fn read_token<'a>(input: &mut &'a [u8]) -> Result<Option<Token<'a>>, Malformed> {
    let Some(end) = input.iter().position(|&byte| byte == b'\n') else { return Ok(None) };
    let [kind, line @ .., b'\r'] = &input[..end] else { return Err(Malformed) };
    let mut rest = &input[end + 1..];
    let length = || parse_integer(line).and_then(|len| usize::try_from(len).ok()).ok_or(Malformed);
    let token = match (kind, line) {
        (b'_', _) | (b'$' | b'*', b"-1") => Token::Null,
        (b'+', _) => Token::Status(line),
        (b'-', _) => Token::Error(line),
        (b':', _) => Token::Integer(parse_integer(line).ok_or(Malformed)?),
        (b'#', _) => Token::Boolean(line == b"t"),
        (b',', _) => Token::Double(line),
        (b'(', _) => Token::BigNumber(line),
        (b'*' | b'>', _) => Token::Array(length()?),
        (b'~', _) => Token::Set(length()?),
        (b'%', _) => Token::Map(length()?),
        (b'$' | b'=', _) => {
            let Some(body) = rest.split_off(..length()? + 2) else { return Ok(None) };
            match (kind, body.strip_suffix(b"\r\n").ok_or(Malformed)?) {
                (b'$', body) => Token::Bulk(body),
                (_, body @ [_, _, _, b':', text @ ..]) => {
                    Token::Verbatim { format: &body[..3], text }
                }
                _ => return Err(Malformed),
            }
        }
        _ => return Err(Malformed),
    };
    *input = rest;
    Ok(Some(token))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_come_off_whole_or_not_at_all() {
        let mut input = &b"*2\r\n$3\r\na\r\n\r\n:-4\r\n=5\r\ntxt:x\r\n$-1\r\n$3\r\nab"[..];
        let tokens: Vec<_> = std::iter::from_fn(|| read_token(&mut input).unwrap()).collect();
        let verbatim = Token::Verbatim { format: b"txt", text: b"x" };
        assert_eq!(
            tokens,
            [Token::Array(2), Token::Bulk(b"a\r\n"), Token::Integer(-4), verbatim, Token::Null]
        );
        assert_eq!(input, b"$3\r\nab");
        assert_eq!(read_token(&mut &b"HTTP/1.1 400\r\n"[..]), Err(Malformed));
    }
}
