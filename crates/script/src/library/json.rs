//! `cjson`. Lua strings are bytes, and must survive the round trip whether or not they are UTF-8,
//! which rules out the usual JSON crates.

use leasehold_engine::work;

use super::tables::{MAX_DEPTH, Output, for_each_pair};
use super::{Engine, Outcome, fail};
use crate::vm::{At, Stack, Value};

pub(super) fn encode(stack: &mut Stack<'_>, _: Engine<'_, '_>) -> Outcome {
    let mut out = Output::new(stack);
    match write_value(stack, At(1), &mut out, 0) {
        Ok(()) => out.push_to(stack),
        Err(complaint) => fail(stack, &complaint),
    }
}

fn write_value(
    stack: &mut Stack<'_>,
    at: At,
    out: &mut Output,
    depth: usize,
) -> Result<(), String> {
    out.check(stack)?;
    match stack.value(at) {
        Value::Nil | Value::Null => out.bytes.extend(b"null"),
        Value::Boolean(value) => out.bytes.extend(value.to_string().bytes()),
        Value::Number(number) => out.bytes.extend(spell(number)?.bytes()),
        Value::String(text) => write_string(text, out)?,
        Value::Other => return Err("Cannot serialise function: type not supported".into()),
        Value::Table if depth == MAX_DEPTH => {
            return Err(format!("Cannot serialise, excessive nesting ({})", depth + 1));
        }
        Value::Table => write_table(stack, at, out, depth + 1)?,
    }
    Ok(())
}

/// A table whose keys are all positive integers is an array, with nulls in its gaps.
fn write_table(
    stack: &mut Stack<'_>,
    table: At,
    out: &mut Output,
    depth: usize,
) -> Result<(), String> {
    let (count, highest) = super::tables::shape(stack, table);
    let start = out.bytes.len();
    if let Some(highest @ 1..) = highest {
        if highest > 10.max(2 * count) {
            return Err("Cannot serialise table: excessively sparse array".into());
        }
        for n in 1..=highest {
            out.bytes.push(b',');
            let element = stack.push_element(table, n);
            write_value(stack, element, out, depth)?;
            stack.pop(1);
        }
        out.bytes[start] = b'[';
        out.bytes.push(b']');
        return Ok(());
    }
    out.bytes.push(b'{');
    for_each_pair(stack, table, |stack, key, value| {
        if out.bytes.len() > start + 1 {
            out.bytes.push(b',');
        }
        match stack.value(key) {
            Value::String(text) => write_string(text, out)?,
            Value::Number(number) => write_string(spell(number)?.as_bytes(), out)?,
            _ => return Err("Cannot serialise table: table key must be a number or string".into()),
        }
        out.bytes.push(b':');
        write_value(stack, value, out, depth)
    })?;
    out.bytes.push(b'}');
    Ok(())
}

fn write_string(text: &[u8], out: &mut Output) -> Result<(), String> {
    out.bytes.push(b'"');
    for piece in text.chunks(4096) {
        out.check_size()?;
        for &byte in piece {
            match ESCAPES.iter().find(|(_, escaped)| *escaped == byte) {
                Some((letter, _)) => out.bytes.extend([b'\\', *letter]),
                None if byte.is_ascii_control() => {
                    out.bytes.extend(format!("\\u{byte:04x}").bytes())
                }
                None => out.bytes.push(byte),
            }
        }
    }
    out.bytes.push(b'"');
    Ok(())
}

/// Each letter that may follow a backslash, and the byte that it stands for.
const ESCAPES: [(u8, u8); 8] = [
    (b'"', b'"'),
    (b'\\', b'\\'),
    (b'/', b'/'),
    (b'b', 8),
    (b'f', 12),
    (b'n', b'\n'),
    (b'r', b'\r'),
    (b't', b'\t'),
];

/// As C's `%.14g`.
fn spell(number: f64) -> Result<String, String> {
    if number.fract() == 0.0 && number.abs() < 1e14 {
        return Ok(number.to_string());
    }
    let rounded = format!("{number:.13e}");
    let (digits, exponent) =
        rounded.split_once('e').ok_or("Cannot serialise number: must not be NaN or Inf")?;
    let trim = |digits: &str| {
        if digits.contains('.') {
            digits.trim_end_matches('0').trim_end_matches('.').to_owned()
        } else {
            digits.into()
        }
    };
    Ok(match exponent.parse::<i32>().expect("std writes a decimal exponent") {
        exponent @ -4..14 => trim(&format!("{number:.*}", (13 - exponent) as usize)),
        exponent => format!("{}e{exponent:+03}", trim(digits)),
    })
}

pub(super) fn decode(stack: &mut Stack<'_>, _: Engine<'_, '_>) -> Outcome {
    let Some(text) = stack.string(At(1)).map(<[u8]>::to_vec) else {
        return fail(stack, "bad argument #1 to 'decode' (string expected)");
    };
    let mut parser = Parser { rest: &text, depth: 0 };
    let parsed = parser
        .push_value(stack)
        .and_then(|()| if parser.peek().is_none() { Ok(()) } else { Err("the end") });
    match parsed {
        Ok(()) => Ok(1),
        Err(expected) => {
            let at = text.len() - parser.rest.len() + 1;
            fail(stack, &format!("Expected {expected} but found invalid token at character {at}"))
        }
    }
}

/// Its errors say what was expected.
struct Parser<'a> {
    rest: &'a [u8],
    depth: usize,
}

type Parsed<T = ()> = Result<T, &'static str>;

impl Parser<'_> {
    fn peek(&mut self) -> Option<u8> {
        self.rest = self.rest.trim_ascii_start();
        self.rest.first().copied()
    }

    fn eat(&mut self, byte: u8) -> bool {
        self.peek() == Some(byte) && self.rest.split_off_first().is_some()
    }

    fn push_value(&mut self, stack: &mut Stack<'_>) -> Parsed {
        stack.charge(work::KEY);
        if self.eat(b'[') {
            return self.push_table(stack, b']');
        } else if self.eat(b'{') {
            return self.push_table(stack, b'}');
        } else if self.eat(b'"') {
            stack.push(Value::String(&self.string()?));
            return Ok(());
        }
        let len = self
            .rest
            .iter()
            .take_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte))
            .count();
        let word = str::from_utf8(&self.rest[..len]).expect("it is ASCII");
        // cjson also takes what C does: hex, a leading plus, and infinity.
        let hex = || Some(u64::from_str_radix(word.strip_prefix("0x")?, 16).ok()? as f64);
        stack.push(match word {
            "null" => Value::Null,
            "true" | "false" => Value::Boolean(word == "true"),
            _ => Value::Number(word.parse().ok().or_else(hex).ok_or("value")?),
        });
        self.rest = &self.rest[len..];
        Ok(())
    }

    fn push_table(&mut self, stack: &mut Stack<'_>, close: u8) -> Parsed {
        if self.depth == MAX_DEPTH {
            return Err("less nesting");
        }
        self.depth += 1;
        let (table, mut count) = (stack.push_array(0), 0);
        while !self.eat(close) {
            if count > 0 && !self.eat(b',') {
                return Err(if close == b']' {
                    "comma or array end"
                } else {
                    "comma or object end"
                });
            }
            count += 1;
            if close == b']' {
                stack.push(Value::Number(count.into()));
            } else if self.eat(b'"') {
                stack.push(Value::String(&self.string()?));
                self.eat(b':').then_some(()).ok_or("colon")?;
            } else {
                return Err("object key string");
            }
            self.push_value(stack)?;
            stack.set_pair(table);
        }
        self.depth -= 1;
        Ok(())
    }

    /// Reads from just after an opening quote.
    fn string(&mut self) -> Parsed<Vec<u8>> {
        let mut text = Vec::new();
        loop {
            match *self.rest.split_off_first().ok_or("the end of the string")? {
                b'"' => return Ok(text),
                b'\\' if self.rest.starts_with(b"u") => {
                    let first = self.code_unit(b"u")?;
                    let second = (0xd800..0xdc00)
                        .contains(&first)
                        .then(|| self.code_unit(b"\\u"))
                        .transpose()?;
                    let decoded = char::decode_utf16([first].into_iter().chain(second))
                        .next()
                        .and_then(Result::ok);
                    text.extend(
                        decoded.ok_or("a valid unicode escape")?.encode_utf8(&mut [0; 4]).bytes(),
                    );
                }
                b'\\' => {
                    let letter = self.rest.split_off_first();
                    text.push(
                        ESCAPES
                            .iter()
                            .find(|(known, _)| Some(known) == letter)
                            .ok_or("a valid escape")?
                            .1,
                    );
                }
                byte => text.push(byte),
            }
        }
    }

    fn code_unit(&mut self, prefix: &[u8]) -> Parsed<u16> {
        let digits =
            self.rest.split_off(..prefix.len() + 4).and_then(|escape| escape.strip_prefix(prefix));
        let digits = digits.filter(|digits| digits.iter().all(u8::is_ascii_hexdigit));
        digits
            .and_then(|digits| u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok())
            .ok_or("a valid unicode escape")
    }
}
