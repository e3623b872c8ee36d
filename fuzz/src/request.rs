//! Requests parse the same however they are cut, and the same again once encoded.

use leasehold_resp::{Parsed, ProtocolError, RequestParser, encode_request};

type Request = Vec<Vec<u8>>;

pub fn seeds() -> Vec<Vec<u8>> {
    let array = encode_request(&["set", "key", "a longer value"]);
    vec![array, b"\x01set \"a\\x41\\n\" 'it\\'s'\r\n*0\r\n*-1\r\nPOST /\r\n".into()]
}

pub fn check(input: &[u8]) {
    let whole = parse(input, input.len());
    for step in [1, 2 + input.len() % 7] {
        assert_eq!(parse(input, step), whole);
    }
    for request in whole.0 {
        let encoded = encode_request(&request);
        assert_eq!(parse(&encoded, encoded.len()), (vec![request], Ok(encoded.len())));
    }
}

/// The requests in an input that arrives `step` bytes at a time, and how much of it they took.
fn parse(input: &[u8], step: usize) -> (Vec<Request>, Result<usize, ProtocolError>) {
    let (mut parser, mut requests, mut args) = (RequestParser::default(), Vec::new(), Vec::new());
    let (mut taken, mut arrived) = (0, 0);
    loop {
        let (len, request) = match parser.parse(&input[taken..arrived], &mut args) {
            Err(error) => return (requests, Err(error)),
            Ok(Parsed::Incomplete) if arrived == input.len() => return (requests, Ok(taken)),
            Ok(Parsed::Incomplete) => {
                arrived = input.len().min(arrived + step);
                continue;
            }
            Ok(Parsed::Array { len }) => (len, args.iter().map(|arg| arg.to_vec()).collect()),
            Ok(Parsed::Inline { len, words }) => (len, words),
        };
        assert!((1..=arrived - taken).contains(&len));
        taken += len;
        requests.push(request);
    }
}
