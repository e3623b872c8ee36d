//! Splits an inline command, as typed into `nc` or `telnet`, into words.

/// Returns `None` when a quote is left open or runs into the next word.
pub(crate) fn split(mut line: &[u8]) -> Option<Vec<Vec<u8>>> {
    let mut words = Vec::new();
    loop {
        line = line.trim_ascii_start();
        if line.is_empty() {
            return Some(words);
        }
        let bare = line
            .iter()
            .position(|byte| byte.is_ascii_whitespace() || matches!(byte, b'"' | b'\''))
            .unwrap_or(line.len());
        let mut word = line[..bare].to_vec();
        line = &line[bare..];
        if let [quote @ (b'"' | b'\''), rest @ ..] = line {
            line = unquote(*quote, rest, &mut word)?;
            if line.first().is_some_and(|next| !next.is_ascii_whitespace()) {
                return None;
            }
        }
        words.push(word);
    }
}

/// Appends the quoted text to `word` and returns what follows the closing quote.
fn unquote<'a>(quote: u8, mut text: &'a [u8], word: &mut Vec<u8>) -> Option<&'a [u8]> {
    let hex = |digit: &u8| char::from(*digit).to_digit(16).map(|value| value as u8);
    loop {
        let (byte, rest) = match (quote, text) {
            (_, []) => return None,
            (b'"', [b'\\', b'x', high, low, rest @ ..])
                if let (Some(high), Some(low)) = (hex(high), hex(low)) =>
            {
                (high << 4 | low, rest)
            }
            (b'"', [b'\\', escaped, rest @ ..]) => (unescape(*escaped), rest),
            (b'\'', [b'\\', b'\'', rest @ ..]) => (b'\'', rest),
            (_, [byte, rest @ ..]) if *byte == quote => return Some(rest),
            (_, [byte, rest @ ..]) => (*byte, rest),
        };
        word.push(byte);
        text = rest;
    }
}

fn unescape(letter: u8) -> u8 {
    match letter {
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'b' => 0x08,
        b'a' => 0x07,
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::split;

    #[test]
    fn quotes_group_and_escapes_decode() {
        let words = split(br#"  set "a b\x41\n" 'it\'s \n' pre"fix" "" "#).unwrap();
        assert_eq!(words, [&b"set"[..], b"a bA\n", br"it's \n", b"prefix", b""]);
    }

    #[test]
    fn unbalanced_quotes_are_refused() {
        for line in [r#"get "a"#, "get 'a", r#"get "a"b"#, r#"get "a\"#] {
            assert_eq!(split(line.as_bytes()), None, "{line}");
        }
    }
}
