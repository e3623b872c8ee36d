//! MONITOR's lines, such as `1700000000.123456 [0 10.0.0.7:5123] "SET" "key" "a\x00b"`.

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Line<'a> {
    /// Unix milliseconds on the server's clock.
    pub at: i64,
    pub db: u32,
    /// `None` for a command that a script called.
    pub client: Option<&'a str>,
    /// At least the command's name, which is in lower case.
    pub args: Vec<Vec<u8>>,
}

impl<'a> Line<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        let (time, rest) = line.trim_start_matches(['\u{feff}', '+']).trim().split_once(" [")?;
        let (origin, quoted) = rest.split_once("] \"")?;
        let ((seconds, micros), (db, client)) = (time.split_once('.')?, origin.split_once(' ')?);
        let millis = i64::from(micros.parse::<u32>().ok()? / 1000);
        let at = i64::from(seconds.parse::<u32>().ok()?) * 1000 + millis;
        let mut rest = quoted.as_bytes();
        let mut args = vec![unquote(&mut rest)?.to_ascii_lowercase()];
        while !rest.is_empty() {
            rest = rest.strip_prefix(b" \"")?;
            args.push(unquote(&mut rest)?);
        }
        Some(Self {
            at,
            db: db.parse().ok()?,
            client: Some(client).filter(|it| *it != "lua"),
            args,
        })
    }
}

/// Takes an argument and its closing quote.
fn unquote(rest: &mut &[u8]) -> Option<Vec<u8>> {
    let mut arg = Vec::new();
    loop {
        arg.push(match *rest.split_off_first()? {
            b'"' => return Some(arg),
            b'\\' => match *rest.split_off_first()? {
                b'n' => b'\n',
                b'r' => b'\r',
                b't' => b'\t',
                b'a' => 0x07,
                b'b' => 0x08,
                b'x' => u8::from_str_radix(str::from_utf8(rest.split_off(..2)?).ok()?, 16).ok()?,
                other => other,
            },
            byte => byte,
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LINE: &str = r#"17.123456 [3 [::1]:50] "SET" "a] \"b" "\xff\\\n" """#;

    #[test]
    fn a_line_gives_back_its_bytes() {
        let args = [&b"set"[..], b"a] \"b", b"\xff\\\n", b""].map(<[u8]>::to_vec).into();
        let expected = Some(Line { at: 17_123, db: 3, client: Some("[::1]:50"), args });
        assert_eq!(Line::parse(LINE), expected);
        assert_eq!(Line::parse(&format!("\u{feff}{LINE}\r\n")), expected);
    }

    #[test]
    fn a_line_cut_inside_an_argument_is_refused() {
        let read = (0..LINE.len()).filter_map(|end| Line::parse(&LINE[..end]));
        assert!(read.map(|line| line.args.len()).eq([1, 1, 2, 2, 3, 3]));
    }
}
