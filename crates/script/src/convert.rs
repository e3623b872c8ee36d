//! Replies to Lua values and back, by Redis's rules.

use std::ffi::CStr;

use leasehold_engine::{Error, Result, work};
use leasehold_resp::{Protocol, Token, Writer, format_double, read_token};

use crate::library::tables::{for_each_pair, shape};
use crate::vm::{At, Stack, Value};

const MAX_REPLY_DEPTH: usize = 500;

/// Pushes the reply at the front of `reply`, which the engine wrote in `protocol`.
pub(crate) fn push_reply(stack: &mut Stack<'_>, reply: &mut &[u8], protocol: Protocol) {
    let token = read_token(reply).ok().flatten().expect("the engine writes whole replies");
    match token {
        Token::Integer(value) => stack.push(Value::Number(value as f64)),
        Token::Bulk(bytes) => stack.push(Value::String(bytes)),
        Token::Boolean(value) => stack.push(Value::Boolean(value)),
        Token::Null if protocol == Protocol::Resp3 => stack.push(Value::Nil),
        Token::Null => stack.push(Value::Boolean(false)),
        Token::Status(text) => push_tagged(stack, c"ok", Value::String(text)),
        Token::Error(text) => push_tagged(stack, c"err", Value::String(text)),
        Token::BigNumber(digits) => push_tagged(stack, c"big_number", Value::String(digits)),
        Token::Double(digits) => {
            let number = str::from_utf8(digits).ok().and_then(|digits| digits.parse().ok());
            push_tagged(stack, c"double", Value::Number(number.unwrap_or(f64::NAN)));
        }
        Token::Array(len) => {
            let table = stack.push_array(len);
            for n in 1..=len {
                push_reply(stack, reply, protocol);
                stack.set_element(table, n);
            }
        }
        Token::Map(len) | Token::Set(len) => {
            let is_map = matches!(token, Token::Map(_));
            let (outer, inner) = (stack.push_array(0), stack.push_array(0));
            for _ in 0..len {
                push_reply(stack, reply, protocol);
                if is_map {
                    push_reply(stack, reply, protocol)
                } else {
                    stack.push(Value::Boolean(true))
                }
                stack.set_pair(inner);
            }
            stack.set_field(outer, if is_map { c"map" } else { c"set" });
        }
        Token::Verbatim { format, text } => {
            let outer = stack.push_array(0);
            push_tagged(stack, c"format", Value::String(format));
            let inner = stack.top();
            stack.push(Value::String(text));
            stack.set_field(inner, c"string");
            stack.set_field(outer, c"verbatim_string");
        }
    }
}

/// Pushes `{[tag] = value}`.
pub(crate) fn push_tagged(stack: &mut Stack<'_>, tag: &CStr, value: Value<'_>) {
    let table = stack.push_array(0);
    stack.push(value);
    stack.set_field(table, tag);
}

/// Writes the top value as a reply. `protocol` is the script's own, which decides about booleans.
#[inline]
pub(crate) fn write_reply(stack: &mut Stack<'_>, protocol: Protocol, out: &mut Writer) -> Result {
    Replier { protocol, out, depth: 0 }.write(stack, stack.top())
}

struct Replier<'a> {
    protocol: Protocol,
    out: &'a mut Writer,
    depth: usize,
}

impl Replier<'_> {
    #[inline]
    fn write(&mut self, stack: &mut Stack<'_>, at: At) -> Result {
        let start = self.out.bytes().len();
        match stack.value(at) {
            Value::String(bytes) => self.out.bulk(bytes),
            Value::Number(number) => self.out.integer(truncate(number)),
            Value::Boolean(value) if self.protocol == Protocol::Resp3 => self.out.boolean(value),
            Value::Boolean(true) => self.out.count(1),
            Value::Boolean(false) | Value::Nil | Value::Null | Value::Other => self.out.null(),
            Value::Table => return self.write_table(stack, at),
        }
        if self.depth > 0 {
            // One string can be in a reply any number of times.
            stack.charge((self.out.bytes().len() - start) as u64);
        }
        Ok(())
    }

    fn write_table(&mut self, stack: &mut Stack<'_>, table: At) -> Result {
        if self.depth == MAX_REPLY_DEPTH {
            return Err(Error::fixed("ERR reached lua stack limit"));
        }
        // Tables can share tables, so a small value can describe an enormous reply.
        stack.charge(5 * work::KEY);
        self.depth += 1;
        if !self.write_tagged(stack, table)? {
            let is_present = |n: &usize| {
                let element = stack.push_element(table, *n);
                let present = stack.value(element) != Value::Nil;
                stack.pop(1);
                present
            };
            let len = (1..).take_while(is_present).count();
            stack.charge(len as u64 * work::KEY);
            self.out.array(len);
            for n in 1..=len {
                let element = stack.push_element(table, n);
                self.write(stack, element)?;
                stack.pop(1);
            }
        }
        self.depth -= 1;
        Ok(())
    }

    /// Writes a table such as `{ok = "OK"}`, and tells whether it was one.
    fn write_tagged(&mut self, stack: &mut Stack<'_>, table: At) -> Result<bool> {
        for tag in [c"err", c"ok", c"double", c"big_number", c"verbatim_string", c"map", c"set"] {
            let field = stack.push_field(table, tag);
            let mut written = true;
            stack.charge(stack.string(field).map_or(0, <[u8]>::len) as u64);
            match (tag.to_bytes(), stack.value(field)) {
                (b"err", Value::String(text)) => self.out.error(text),
                (b"ok", Value::String(text)) => self.out.status(text),
                (b"big_number", Value::String(digits)) => self.out.big_number(digits),
                (b"double", Value::Number(number)) => self.out.double(&spell(number)),
                (b"verbatim_string", Value::Table) => written = self.write_verbatim(stack, field),
                (b"map", Value::Table) => self.write_pairs(stack, field, true)?,
                (b"set", Value::Table) => self.write_pairs(stack, field, false)?,
                _ => written = false,
            }
            stack.pop(1);
            if written {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn write_verbatim(&mut self, stack: &mut Stack<'_>, table: At) -> bool {
        let (format, text) =
            (stack.push_field(table, c"format"), stack.push_field(table, c"string"));
        let written = stack.string(format).zip(stack.string(text)).map(|(format, text)| {
            let letter = |at| format.get(at).copied().filter(u8::is_ascii_graphic).unwrap_or(b' ');
            self.out.verbatim(std::array::from_fn(letter), text);
        });
        stack.pop(2);
        written.is_some()
    }

    fn write_pairs(&mut self, stack: &mut Stack<'_>, table: At, with_values: bool) -> Result {
        let (len, _) = shape(stack, table);
        if with_values {
            self.out.map(len)
        } else {
            self.out.set(len)
        }
        for_each_pair(stack, table, |stack, key, value| {
            self.write(stack, key)?;
            if with_values { self.write(stack, value) } else { Ok(()) }
        })
    }
}

/// C's conversion on x86-64, where every number out of range becomes the smallest integer.
fn truncate(number: f64) -> i64 {
    if number.abs() < 2f64.powi(63) { number as i64 } else { i64::MIN }
}

pub(crate) fn spell(number: f64) -> Vec<u8> {
    let mut text = Vec::new();
    format_double(number, &mut text);
    text
}

/// The reply for an error that a script did not catch.
pub(crate) fn error_text(stack: &mut Stack<'_>, error: At) -> Vec<u8> {
    const LONGEST: usize = 64 << 10;
    let cut = |text: &[u8]| text[..text.len().min(LONGEST)].to_vec();
    let text = match stack.value(error) {
        // An error inside one of our own Lua functions is put down to the line that called it.
        Value::String(text) if let Some(rest) = text.strip_prefix(b"sandbox:") => {
            let place = format!("user_script:{}", stack.script_line());
            cut(&[
                place.as_bytes(),
                &rest[rest.iter().take_while(|byte| byte.is_ascii_digit()).count()..],
            ]
            .concat())
        }
        Value::String(text) => cut(text),
        Value::Number(number) => spell(number),
        Value::Boolean(value) => value.to_string().into(),
        Value::Nil => "nil".into(),
        Value::Null | Value::Other => "unknown error".into(),
        Value::Table => {
            let text = stack.push_field(error, c"err");
            return cut(stack.string(text).unwrap_or(b"ERR unknown error"));
        }
    };
    [b"ERR ", &text[..]].concat()
}
