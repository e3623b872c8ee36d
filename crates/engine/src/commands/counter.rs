//! Strings that hold numbers.

use leasehold_resp::{Writer, parse_integer};

use super::prelude::*;
use super::set_options::Expiry;
use crate::float::LongDouble;
use crate::keyspace::Slot;
use crate::limits::Meter;

const COUNTS: &[Flags] = &[WRITE, GROWS, FAST];

#[rustfmt::skip]
pub(super) static FAMILY: Family = Family { group: "string", category: Some("string"), title: "Counters", commands: &[
    command("incr", 2, |cx, args| add(cx, args[1], 1)).flags(COUNTS).key(Access::READ_UPDATE)
        .summary("Adds one to a key's value."),
    command("decr", 2, |cx, args| add(cx, args[1], -1)).flags(COUNTS).key(Access::READ_UPDATE)
        .summary("Subtracts one from a key's value."),
    command("incrby", 3, |cx, args| add(cx, args[1], integer(args[2])?)).flags(COUNTS).key(Access::READ_UPDATE)
        .summary("Adds an integer to a key's value."),
    command("decrby", 3, decrby).flags(COUNTS).key(Access::READ_UPDATE)
        .summary("Subtracts an integer from a key's value."),
    command("incrbyfloat", 3, incrbyfloat).flags(COUNTS).flags(&[COSTLY]).key(Access::READ_UPDATE)
        .summary("Adds a floating-point number to a key's value."),
    command("increx", -2, increx).flags(COUNTS).flags(&[COSTLY]).key(Access::READ_UPDATE)
        .summary("Adds to a key's value within bounds, and sets its expiry."),
]};

fn add(cx: &mut Call<'_>, key: &[u8], amount: i64) -> Result {
    let mut slot = cx.keys.find(cx.db, key);
    let sum = slot.string()?.map_or(Ok(0), integer)?.checked_add(amount);
    let sum = sum.ok_or(Error::OVERFLOW)?;
    slot.update(itoa::Buffer::new().format(sum).as_bytes(), i64::EVENT)?;
    cx.out.integer(sum);
    Ok(())
}

fn decrby(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let amount = integer(args[2])?.checked_neg();
    add(cx, args[1], amount.ok_or(Error::fixed("ERR decrement would overflow"))?)
}

fn incrbyfloat(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let mut slot = cx.keys.find(cx.db, args[1]);
    let current = LongDouble::stored(&mut slot)?;
    let sum = current.plus(LongDouble::read(args[2], slot.meter()).ok_or(Error::NOT_FLOAT)?);
    if !sum.is_finite() {
        return Err(Error::NOT_FINITE);
    }
    let text = sum.spell(slot.meter());
    slot.update(text.as_bytes(), LongDouble::EVENT)?;
    cx.out.bulk(text);
    Ok(())
}

/// The two kinds of number that INCREX counts in.
trait Number: Copy + PartialOrd {
    const ZERO: Self;
    const EVENT: KeyEvent;
    /// Finishes the sentence "LBOUND is not ...".
    const KIND: &str;
    /// For a saturated step that is itself too large for this kind of number.
    const STEP_TOO_LARGE: Error;

    fn range() -> (Self, Self);
    fn read(text: &[u8], meter: &mut Meter) -> Option<Self>;
    fn spell(self, meter: &mut Meter) -> String;
    fn reply(self, out: &mut Writer, meter: &mut Meter);
    fn checked_add(self, other: Self) -> Option<Self>;
    fn checked_sub(self, other: Self) -> Option<Self>;

    fn stored(slot: &mut Slot<'_>) -> Result<Self> {
        const LONGER_THAN_ANY_NUMBER: usize = 8 << 10;
        let Some(value) = slot.string()? else { return Ok(Self::ZERO) };
        let value = value[..value.len().min(LONGER_THAN_ANY_NUMBER)].to_vec();
        Self::named(&value, "value", slot.meter())
    }

    fn named(text: &[u8], name: &str, meter: &mut Meter) -> Result<Self> {
        Self::read(text, meter)
            .ok_or_else(|| Error::new(format!("ERR {name} is not {}", Self::KIND)))
    }
}

impl Number for i64 {
    const ZERO: Self = 0;
    const EVENT: KeyEvent = KeyEvent::string("incrby");
    const KIND: &str = "an integer or out of range";
    const STEP_TOO_LARGE: Error = Error::fixed("ERR applied increment would overflow");

    fn range() -> (Self, Self) {
        (Self::MIN, Self::MAX)
    }

    fn read(text: &[u8], _: &mut Meter) -> Option<Self> {
        parse_integer(text)
    }

    fn spell(self, _: &mut Meter) -> String {
        self.to_string()
    }

    fn reply(self, out: &mut Writer, _: &mut Meter) {
        out.integer(self);
    }

    fn checked_add(self, other: Self) -> Option<Self> {
        self.checked_add(other)
    }

    fn checked_sub(self, other: Self) -> Option<Self> {
        self.checked_sub(other)
    }
}

impl Number for LongDouble {
    const ZERO: Self = Self::ZERO;
    const EVENT: KeyEvent = KeyEvent::string("incrbyfloat");
    const KIND: &str = "a valid float";
    const STEP_TOO_LARGE: Error = Error::fixed("ERR applied increment would be Infinity");

    fn range() -> (Self, Self) {
        Self::range()
    }

    fn read(text: &[u8], meter: &mut Meter) -> Option<Self> {
        Self::parse_metered(text, meter)
    }

    fn spell(self, meter: &mut Meter) -> String {
        self.to_text_metered(meter)
    }

    fn reply(self, out: &mut Writer, meter: &mut Meter) {
        out.double(self.spell(meter).as_bytes());
    }

    fn checked_add(self, other: Self) -> Option<Self> {
        Some(self.plus(other)).filter(|sum| sum.is_finite())
    }

    fn checked_sub(self, other: Self) -> Option<Self> {
        Some(self.minus(other)).filter(|difference| difference.is_finite())
    }
}

#[derive(Default)]
struct IncrexOptions<'a> {
    lower: Option<&'a [u8]>,
    upper: Option<&'a [u8]>,
    saturate: bool,
    expiry: Expiry<'a>,
    only_if_permanent: bool,
}

/// `INCREX key [BYINT n | BYFLOAT x] [LBOUND n] [UBOUND n] [SATURATE] [expiry [ENX] | PERSIST]`
fn increx(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let (mut by_integer, mut by_float) = (None, None);
    let (mut options, mut rest) = (IncrexOptions::default(), &args[2..]);
    let meter = &mut cx.keys.meter;
    while let Some(word) = rest.split_off_first() {
        let no_amount = by_integer.is_none() && by_float.is_none();
        let no_expiry = matches!(options.expiry, Expiry::Unstated);
        match &*keyword(word) {
            b"BYINT" if no_amount => {
                by_integer = Some(i64::named(operand(&mut rest)?, "Increment", meter)?);
            }
            b"BYFLOAT" if no_amount => {
                let amount = LongDouble::named(operand(&mut rest)?, "Increment", meter)?;
                if !amount.is_finite() {
                    return Err(Error::fixed("ERR BYFLOAT increment cannot be Infinity"));
                }
                by_float = Some(amount);
            }
            b"LBOUND" if options.lower.is_none() => options.lower = Some(operand(&mut rest)?),
            b"UBOUND" if options.upper.is_none() => options.upper = Some(operand(&mut rest)?),
            b"SATURATE" if !options.saturate => options.saturate = true,
            b"ENX" if !options.only_if_permanent && !matches!(options.expiry, Expiry::Persist) => {
                options.only_if_permanent = true;
            }
            b"PERSIST" if no_expiry && !options.only_if_permanent => {
                options.expiry = Expiry::Persist
            }
            word if let (true, Some(form)) = (no_expiry, TimeForm::from_keyword(word)) => {
                options.expiry = Expiry::At(form, operand(&mut rest)?);
            }
            _ => return Err(Error::SYNTAX),
        }
    }
    match by_float {
        Some(amount) => add_within_bounds(cx, args[1], amount, &options),
        None => add_within_bounds(cx, args[1], by_integer.unwrap_or(1), &options),
    }
}

fn add_within_bounds<N: Number>(
    cx: &mut Call<'_>,
    key: &[u8],
    amount: N,
    options: &IncrexOptions<'_>,
) -> Result {
    let ((min, max), meter) = (N::range(), &mut cx.keys.meter);
    let lower = options.lower.map_or(Ok(min), |text| N::named(text, "LBOUND", meter))?;
    let upper = options.upper.map_or(Ok(max), |text| N::named(text, "UBOUND", meter))?;
    if lower > upper {
        return Err(Error::fixed("ERR LBOUND can't be greater than UBOUND"));
    }
    if options.only_if_permanent && matches!(options.expiry, Expiry::Unstated) {
        return Err(Error::fixed("ERR ENX flag requires an expiration"));
    }
    let deadline = options.expiry.deadline(None, cx.keys.now, "increx")?;

    let now = cx.keys.now.server;
    let mut slot = cx.keys.find(cx.db, key);
    let current = N::stored(&mut slot)?;
    if current < min || current > max {
        return Err(Error::fixed("ERR value cannot be Infinity"));
    }
    let (next, in_bounds) = match current.checked_add(amount) {
        Some(sum) if sum < lower => (lower, false),
        Some(sum) if sum > upper => (upper, false),
        Some(sum) => (sum, true),
        None => (if amount > N::ZERO { upper } else { lower }, false),
    };
    let mut result = [current, N::ZERO];
    if in_bounds || options.saturate {
        result = [next, next.checked_sub(current).ok_or(N::STEP_TOO_LARGE)?];
        let text = next.spell(slot.meter());
        let keeps_own = options.only_if_permanent && slot.deadline() != ServerTime::NEVER;
        match deadline.filter(|_| !keeps_own) {
            Some(deadline) if deadline <= now => _ = slot.delete(),
            deadline => {
                slot.update(text.as_bytes(), N::EVENT)?;
                deadline.inspect(|deadline| slot.set_deadline(*deadline));
            }
        }
    }
    cx.out.array(2);
    result.into_iter().for_each(|number| number.reply(cx.out, slot.meter()));
    Ok(())
}
