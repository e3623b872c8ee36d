//! Requests and replies as a test would write them.

use leasehold_resp::{Token, encode_request, read_token};

/// Encodes a shell-quoted command.
pub fn request(line: &str) -> Vec<u8> {
    encode_request(&shlex::split(line).expect("balanced quotes"))
}

/// Takes one whole reply off `input`, written as `OK`, `3`, `"text"`, `nil`, `-ERR why` or `[a, b]`.
pub fn take_reply(input: &mut &[u8]) -> Option<String> {
    let mut rest = *input;
    let lossy = |bytes| String::from_utf8_lossy(bytes).into_owned();
    let text = match read_token(&mut rest).expect("a well-formed reply")? {
        Token::Status(text) | Token::Double(text) | Token::BigNumber(text) => lossy(text),
        Token::Error(text) => format!("-{}", lossy(text)),
        Token::Integer(value) => value.to_string(),
        Token::Boolean(value) => value.to_string(),
        Token::Bulk(text) | Token::Verbatim { text, .. } => format!("\"{}\"", lossy(text)),
        Token::Null => "nil".into(),
        Token::Array(len) | Token::Set(len) => take_list(&mut rest, len)?,
        Token::Map(pairs) => take_list(&mut rest, 2 * pairs)?,
    };
    *input = rest;
    Some(text)
}

fn take_list(input: &mut &[u8], len: usize) -> Option<String> {
    let items: Option<Vec<_>> = (0..len).map(|_| take_reply(input)).collect();
    Some(format!("[{}]", items?.join(", ")))
}
