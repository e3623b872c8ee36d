//! Numbers, spelled as Redis spells them.

/// Parses an integer in its one canonical spelling: no `+`, spaces, leading zeros or `-0`.
#[inline]
pub fn parse_integer(text: &[u8]) -> Option<i64> {
    let (negative, digits) = match text {
        [b'0'] => return Some(0),
        [b'-', digits @ ..] => (true, digits),
        digits => (false, digits),
    };
    // Nineteen digits cannot overflow a u64.
    if !matches!(digits, [b'1'..=b'9', ..]) || digits.len() > 19 {
        return None;
    }
    let mut magnitude = 0u64;
    for &digit in digits {
        if !digit.is_ascii_digit() {
            return None;
        }
        magnitude = magnitude * 10 + u64::from(digit - b'0');
    }
    if negative { 0i64.checked_sub_unsigned(magnitude) } else { magnitude.try_into().ok() }
}

/// Appends the shortest digits that read back as `value`, in Redis's choice of notation.
pub fn format_double(value: f64, out: &mut Vec<u8>) {
    const LARGEST_PLAIN_INTEGER: f64 = (1u64 << 62) as f64;
    if value.abs() <= LARGEST_PLAIN_INTEGER && value == (value as i64) as f64 {
        out.extend_from_slice(itoa::Buffer::new().format(value as i64).as_bytes());
        return;
    }
    let scientific = format!("{value:e}");
    let Some((mantissa, exponent)) = scientific.split_once('e') else {
        out.extend_from_slice(scientific.to_ascii_lowercase().as_bytes());
        return;
    };
    let exponent: i32 = exponent.parse().expect("std writes a decimal exponent");
    let digits = mantissa.bytes().filter(u8::is_ascii_digit).count() as i32;
    let decimals = digits - 1 - exponent;
    let plain = if decimals <= 0 { decimals > -8 } else { decimals < 7 || exponent.abs() < 4 };
    let text = if plain { value.to_string() } else { format!("{mantissa}e{exponent:+}") };
    out.extend_from_slice(text.as_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_canonical_integers_parse() {
        for value in [0, 7, -7, 1000, i64::MAX, i64::MIN] {
            assert_eq!(parse_integer(value.to_string().as_bytes()), Some(value));
        }
        let too_large = ["9223372036854775808", "-9223372036854775809", "18446744073709551617"];
        for text in ["", "-", "-0", "+1", "01", " 1", "1 ", "1.0", "1e3"].iter().chain(&too_large) {
            assert_eq!(parse_integer(text.as_bytes()), None, "{text:?}");
        }
    }

    #[test]
    fn doubles_take_the_notation_that_redis_gives_them() {
        for (value, expected) in [
            (3.0, "3"),
            (-0.0, "0"),
            (0.1, "0.1"),
            (1e18, "1000000000000000000"),
            (5e18, "5e+18"),
            (2f64.powi(70), "1180591620717411300000"),
            (1e-6, "0.000001"),
            (1e-7, "1e-7"),
            (1234.5678901, "1234.5678901"),
            (12345.67890123, "1.234567890123e+4"),
            (f64::NEG_INFINITY, "-inf"),
            (f64::NAN, "nan"),
        ] {
            let mut text = Vec::new();
            format_double(value, &mut text);
            assert_eq!(String::from_utf8(text).unwrap(), expected);
        }
    }
}
