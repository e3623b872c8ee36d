//! The 80-bit floating point in which Redis on x86-64 counts, so that 0.1 + 0.2 gives 0.3.

use num_bigint::BigUint;
use rustc_apfloat::ieee::X87DoubleExtended;
use rustc_apfloat::{Float as _, Round, Status};

use crate::limits::Meter;

#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub(crate) struct LongDouble(X87DoubleExtended);

const MAX_TEXT_BYTES: usize = 5 * 1024 - 1;
const DECIMALS: usize = 17;
/// Exact conversion works through every digit that the exponent implies, up to about 5,000.
const WORK_PER_DIGIT: u64 = 100;

impl LongDouble {
    pub(crate) const ZERO: Self = Self(X87DoubleExtended::ZERO);

    pub(crate) fn range() -> (Self, Self) {
        let largest = X87DoubleExtended::largest();
        (Self(-largest), Self(largest))
    }

    pub(crate) fn parse_metered(text: &[u8], meter: &mut Meter) -> Option<Self> {
        let parsed = Self::parse(text);
        let magnitude = parsed.filter(|value| value.0.is_finite_non_zero());
        let implied = magnitude.map_or(0, |value| value.0.ilogb().unsigned_abs() as usize / 3);
        let digits = if parsed.is_some() { text.len() + implied } else { MAX_TEXT_BYTES };
        meter.charge(digits as u64 * WORK_PER_DIGIT);
        parsed
    }

    pub(crate) fn to_text_metered(self, meter: &mut Meter) -> String {
        let text = self.to_text();
        meter.charge(text.len() as u64 * WORK_PER_DIGIT);
        text
    }

    /// Accepts what C's `strtold` does, less NaN, padding, overflow and underflow to zero.
    fn parse(text: &[u8]) -> Option<Self> {
        if text.len() > MAX_TEXT_BYTES {
            return None;
        }
        let text = str::from_utf8(text).ok()?.to_ascii_lowercase();
        let (negative, unsigned) = match text.strip_prefix('-') {
            Some(unsigned) => (true, unsigned),
            None => (false, text.strip_prefix('+').unwrap_or(&text)),
        };
        let magnitude = match unsigned {
            "inf" | "infinity" => X87DoubleExtended::INFINITY,
            hex if hex.starts_with("0x") && hex.contains('p') => parse_finite(hex)?,
            hex if hex.starts_with("0x") => parse_finite(&format!("{hex}p0"))?,
            // The library is more lenient than C about exponents; std is not.
            decimal if decimal.starts_with(|c| matches!(c, '0'..='9' | '.')) => {
                decimal.parse::<f64>().ok().and_then(|_| parse_finite(decimal))?
            }
            _ => return None,
        };
        Some(Self(if negative { -magnitude } else { magnitude }))
    }

    pub(crate) fn is_finite(self) -> bool {
        self.0.is_finite()
    }

    pub(crate) fn plus(self, other: Self) -> Self {
        Self((self.0 + other.0).value)
    }

    pub(crate) fn minus(self, other: Self) -> Self {
        Self((self.0 - other.0).value)
    }

    /// A finite value to 17 decimal places, without trailing zeros or an exponent.
    fn to_text(self) -> String {
        let bits = self.0.to_bits();
        let significand = bits as u64;
        let exponent = ((bits >> 64) as i32 & 0x7fff).max(1) - 16383 - 63;
        let mut text = if exponent >= 0 {
            (BigUint::from(significand) << exponent).to_string()
        } else {
            let scale = 10u128.pow(DECIMALS as u32);
            let scaled = shift_rounding(u128::from(significand) * scale, exponent.unsigned_abs());
            let text = format!("{}.{:0DECIMALS$}", scaled / scale, scaled % scale);
            text.trim_end_matches('0').trim_end_matches('.').to_owned()
        };
        if self.0.is_negative() && text != "0" {
            text.insert(0, '-');
        }
        text
    }
}

fn parse_finite(text: &str) -> Option<X87DoubleExtended> {
    let parsed = X87DoubleExtended::from_str_r(text, Round::NearestTiesToEven).ok()?;
    let vanished = parsed.status.contains(Status::UNDERFLOW) && parsed.value.is_zero();
    (parsed.value.is_finite() && !vanished).then_some(parsed.value)
}

/// Divides by two to the `shift`, with ties going to even.
fn shift_rounding(value: u128, shift: u32) -> u128 {
    let Some(quotient) = value.checked_shr(shift) else { return 0 };
    let (remainder, half) = (value - (quotient << shift), 1 << (shift - 1));
    quotient + u128::from(remainder > half || (remainder == half && quotient % 2 == 1))
}

#[cfg(test)]
mod tests {
    use super::LongDouble;

    #[test]
    fn sums_print_as_in_redis() {
        for (a, b, sum) in [
            ("0.1", "0.2", "0.3"),
            ("0.3", "0x10", "16.3"),
            ("16.3", "1e30", "1000000000000000000024696061952"),
            ("0", "-1e-20", "0"),
            ("+.5", "-5.", "-4.5"),
            ("100", "0", "100"),
        ] {
            let [a, b] = [a, b].map(|text| LongDouble::parse(text.as_bytes()).unwrap());
            assert_eq!(a.plus(b).to_text(), sum);
        }
    }

    #[test]
    fn what_is_not_a_number_is_refused() {
        for text in ["", ".", "nan", " 1", "1 ", "1e", "--1", "0x", "0x.", "1e5000", "1e-5000"] {
            assert_eq!(LongDouble::parse(text.as_bytes()), None, "{text:?}");
        }
    }
}
