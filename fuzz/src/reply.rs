//! A token is read whole or not at all, and the writer spells it so that it reads back the same.

use leasehold_resp::{Protocol, Token, Writer, read_token};

pub fn seeds() -> Vec<Vec<u8>> {
    let aggregates = b"*2\r\n$1\r\na\r\n:-4\r\n%1\r\n+OK\r\n-ERR no\r\n~1\r\n$-1\r\n";
    vec![aggregates.into(), b"=5\r\ntxt:x\r\n#t\r\n,1.5\r\n(12\r\n_\r\n>0\r\n".into()]
}

pub fn check(mut input: &[u8]) {
    loop {
        let before = input;
        let Ok(Some(token)) = read_token(&mut input) else { return assert_eq!(input, before) };
        let len = before.len() - input.len();
        for cut in [0, len / 2, len - 2, len - 1] {
            assert_eq!(read_token(&mut &before[..cut]), Ok(None));
        }
        let written = write(token);
        let mut rest = &written[..];
        let read_back = read_token(&mut rest).unwrap().unwrap();
        assert!(rest.is_empty());
        // The writer makes a space of a carriage return within a line.
        let is_flattened = before[..len - 2].contains(&b'\r') && !b"$=".contains(&before[0]);
        assert!(read_back == token || is_flattened);
    }
}

fn write(token: Token<'_>) -> Vec<u8> {
    let mut out = Writer::new(Protocol::Resp3);
    match token {
        Token::Status(text) => out.status(text),
        Token::Error(text) => out.error(text),
        Token::Integer(value) => out.integer(value),
        Token::Bulk(bytes) => out.bulk(bytes),
        Token::Null => out.null(),
        Token::Boolean(value) => out.boolean(value),
        Token::Double(digits) => out.double(digits),
        Token::BigNumber(digits) => out.big_number(digits),
        Token::Verbatim { format, text } => out.verbatim(format.try_into().unwrap(), text),
        Token::Array(len) => out.array(len),
        Token::Set(len) => out.set(len),
        Token::Map(pairs) => out.map(pairs),
    }
    out.into_bytes()
}
