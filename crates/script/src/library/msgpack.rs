//! `cmsgpack`, on the `rmp` crate.

use leasehold_engine::work;
use rmp::{Marker, decode, encode};

use super::tables::{MAX_DEPTH, Output, for_each_pair, shape};
use super::{Engine, Outcome, fail};
use crate::vm::{At, Stack, Value};

/// Tables deeper than this are packed as nil, as in Redis.
const MAX_PACKED_DEPTH: usize = 16;

pub(super) fn pack(stack: &mut Stack<'_>, _: Engine<'_, '_>) -> Outcome {
    let (mut out, count) = (Output::new(stack), stack.top().0);
    match (1..=count).try_for_each(|at| write_value(stack, At(at), &mut out, 0)) {
        Ok(()) if count == 0 => {
            fail(stack, "bad argument #0 to 'pack' (MessagePack pack needs input.)")
        }
        Ok(()) => out.push_to(stack),
        Err(complaint) => fail(stack, &complaint),
    }
}

/// Writing to a vector cannot fail, so rmp's results are dropped.
fn write_value(
    stack: &mut Stack<'_>,
    at: At,
    out: &mut Output,
    depth: usize,
) -> Result<(), String> {
    out.check(stack)?;
    let bytes = &mut out.bytes;
    match stack.value(at) {
        Value::Boolean(value) => _ = encode::write_bool(bytes, value),
        Value::Number(n) if n.abs() < 2f64.powi(63) && n.fract() == 0.0 => {
            _ = encode::write_sint(bytes, n as i64)
        }
        Value::Number(n) if f64::from(n as f32) == n => _ = encode::write_f32(bytes, n as f32),
        Value::Number(n) => _ = encode::write_f64(bytes, n),
        Value::String(text) => {
            _ = encode::write_str_len(bytes, text.len() as u32);
            bytes.extend_from_slice(text);
        }
        Value::Table if depth < MAX_PACKED_DEPTH => match shape(stack, at) {
            (count, highest) if highest == Some(count) => {
                _ = encode::write_array_len(bytes, count as u32);
                for n in 1..=count {
                    let element = stack.push_element(at, n);
                    write_value(stack, element, out, depth + 1)?;
                    stack.pop(1);
                }
            }
            (count, _) => {
                _ = encode::write_map_len(bytes, count as u32);
                for_each_pair(stack, at, |stack, key, value| {
                    [key, value]
                        .into_iter()
                        .try_for_each(|at| write_value(stack, at, out, depth + 1))
                })?;
            }
        },
        _ => _ = encode::write_nil(bytes),
    }
    Ok(())
}

/// Takes a string, a limit and an offset. Returns the next offset, or -1 at the end, and the values.
pub(super) fn unpack(stack: &mut Stack<'_>, _: Engine<'_, '_>) -> Outcome {
    let (Some(input), Value::Number(limit @ 0.0..), Value::Number(offset @ 0.0..)) =
        (stack.string(At(1)).map(<[u8]>::to_vec), stack.value(At(2)), stack.value(At(3)))
    else {
        return fail(stack, "Invalid request to unpack");
    };
    let Some(mut rest) = input.get(offset as usize..) else {
        return fail(
            stack,
            &format!("Start offset {offset} greater than input length {}.", input.len()),
        );
    };
    let (values, mut count) = (stack.push_array(0), 0);
    while !rest.is_empty() && (count as f64) < limit {
        if let Err(complaint) = push_value(stack, &mut rest, 0) {
            return fail(stack, complaint);
        }
        count += 1;
        stack.set_element(values, count);
    }
    stack.push(Value::Number(count as f64));
    stack.push(Value::Number(if rest.is_empty() {
        -1.0
    } else {
        (input.len() - rest.len()) as f64
    }));
    Ok(3)
}

const MISSING: &str = "Missing bytes in input.";

fn push_value(stack: &mut Stack<'_>, input: &mut &[u8], depth: usize) -> Result<(), &'static str> {
    use Marker::*;
    stack.charge(work::KEY);
    let value = match Marker::from_u8(*input.first().ok_or(MISSING)?) {
        Null => decode::read_nil(input).map(|()| Value::Nil).or(Err(MISSING))?,
        True | False => Value::Boolean(decode::read_bool(input).or(Err(MISSING))?),
        F32 => Value::Number(decode::read_f32(input).or(Err(MISSING))?.into()),
        F64 => Value::Number(decode::read_f64(input).or(Err(MISSING))?),
        FixPos(_) | FixNeg(_) | U8 | U16 | U32 | U64 | I8 | I16 | I32 | I64 => {
            Value::Number(decode::read_int(input).or(Err(MISSING))?)
        }
        FixStr(_) | Str8 | Str16 | Str32 => {
            let len = decode::read_str_len(input).or(Err(MISSING))?;
            Value::String(input.split_off(..len as usize).ok_or(MISSING)?)
        }
        FixArray(_) | Array16 | Array32 if depth < MAX_DEPTH => {
            let table = stack.push_array(0);
            return (1..=decode::read_array_len(input).or(Err(MISSING))?).try_for_each(|n| {
                push_value(stack, input, depth + 1).map(|()| stack.set_element(table, n as usize))
            });
        }
        FixMap(_) | Map16 | Map32 if depth < MAX_DEPTH => {
            let table = stack.push_array(0);
            return (0..decode::read_map_len(input).or(Err(MISSING))?).try_for_each(|_| {
                push_value(stack, input, depth + 1)?;
                push_value(stack, input, depth + 1).map(|()| stack.set_pair(table))
            });
        }
        _ => return Err("Bad data format in input."),
    };
    stack.push(value);
    Ok(())
}
