//! Turns a Redis script into source that means the same to Luau.

use leasehold_engine::{Error, Result};

/// What a `#!lua` line declares.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Shebang {
    pub no_writes: bool,
    pub allow_oom: bool,
}

/// Splits off a first line of `#!lua [flags=a,b]`. The line break stays, so lines keep their numbers.
pub(crate) fn split_shebang(source: &[u8]) -> Result<(Option<Shebang>, &[u8])> {
    if !source.starts_with(b"#!") {
        return Ok((None, source));
    }
    let end = source
        .iter()
        .position(|byte| *byte == b'\n')
        .ok_or(Error::fixed("ERR Invalid script shebang"))?;
    let line = String::from_utf8_lossy(&source[..end]);
    let (mut words, mut shebang) = (line.split_ascii_whitespace(), Shebang::default());
    if let Some(engine) = words.next().filter(|engine| *engine != "#!lua") {
        return Err(Error::new(format!("ERR Unexpected engine in script shebang: {engine:.128}")));
    }
    for word in words {
        let unknown = || Error::new(format!("ERR Unknown lua shebang option: {word:.128}"));
        for flag in word.strip_prefix("flags=").ok_or_else(unknown)?.split_terminator(',') {
            match flag {
                "no-writes" => shebang.no_writes = true,
                "allow-oom" => shebang.allow_oom = true,
                // One node is never stale, and has no slots to cross.
                "allow-stale" | "no-cluster" | "allow-cross-slot-keys" => {}
                _ => {
                    return Err(Error::new(format!(
                        "ERR Unexpected flag in script shebang: {flag:.128}"
                    )));
                }
            }
        }
    }
    Ok((Some(shebang), &source[end..]))
}

/// Source for Luau.
pub(crate) struct Chunk {
    pub source: Vec<u8>,
    /// How many `..` it has, at most.
    pub joins: usize,
}

/// Removes what Luau would read differently from Lua 5.1: the backslash of `\x`, `\u` and `\z`,
/// which 5.1 ignores, backtick strings and attributes. The last two are refused, as they have
/// Luau's compiler expand code with no limit on time or memory.
pub(crate) fn to_luau(mut source: &[u8]) -> std::result::Result<Chunk, &'static str> {
    let (mut luau, mut quote, mut joins) = (Vec::with_capacity(source.len()), None, 0);
    loop {
        let len = match (quote, source) {
            (_, []) => return Ok(Chunk { source: luau, joins }),
            (Some(_), [b'\\', b'x' | b'u' | b'z', ..]) => {
                source = &source[1..];
                1
            }
            (Some(_), [b'\\', b'\r', b'\n', ..]) => 3,
            (Some(_), [b'\\', _, ..]) => 2,
            (Some(_), [b'\r' | b'\n', ..]) => return Err("unfinished string"),
            (Some(open), [byte, ..]) => {
                quote = quote.filter(|_| *byte != open);
                1
            }
            (None, [b'`', ..]) => return Err("unexpected symbol near '`'"),
            (None, [b'@', ..]) => return Err("unexpected symbol near '@'"),
            (None, [b'.', b'.', ..]) => {
                joins += 1;
                2
            }
            (None, [open @ (b'"' | b'\''), ..]) => {
                quote = Some(*open);
                1
            }
            (None, [b'-', b'-', rest @ ..]) => {
                let line = || rest.iter().take_while(|byte| !matches!(byte, b'\r' | b'\n')).count();
                2 + long_bracket(rest).unwrap_or_else(line)
            }
            (None, _) => long_bracket(source).unwrap_or(1),
        };
        // Luau takes a zero byte for the end of a string, a comment or the script, and would read
        // on from there as code.
        for &byte in source.split_off(..len).expect("the token is within the source") {
            match (byte, quote) {
                (0, Some(_)) if len == 1 => luau.extend_from_slice(b"\\000"),
                (0, _) => return Err("a zero byte stands outside a quoted string"),
                _ => luau.push(byte),
            }
        }
    }
}

/// The length of a `[[...]]` or `[=[...]=]` at the start of `text`. An unclosed one takes it all.
fn long_bracket(text: &[u8]) -> Option<usize> {
    let equals = |text: &[u8]| text.iter().take_while(|byte| **byte == b'=').count();
    let level = equals(text.strip_prefix(b"[")?);
    (text.get(level + 1) == Some(&b'[')).then(|| {
        let closes = |at: &usize| {
            text[*at] == b']'
                && equals(&text[at + 1..]) == level
                && text.get(at + 1 + level) == Some(&b']')
        };
        (level + 2..text.len()).find(closes).map_or(text.len(), |at| at + level + 2)
    })
}

#[cfg(test)]
mod tests {
    use super::to_luau;

    #[test]
    fn only_code_and_quoted_strings_are_touched() {
        let kept = "-- it's `a`\n--[==[ ]] ` ]==] x = [[\\x `]] .. '`\\\\x\\'' .. \"'\"";
        assert_eq!(to_luau(kept.as_bytes()).unwrap().source, kept.as_bytes());
        assert_eq!(to_luau(b"'\\x41\\u\0'").unwrap().source, b"'x41u\\000'");
        for source in
            ["return `a`", "-- a\rreturn `a`", "x = 'a\n' `a`", "--[[\0]] `a`", "t[a[1]] = `a`"]
        {
            assert!(to_luau(source.as_bytes()).is_err(), "{source:?}");
        }
    }
}
