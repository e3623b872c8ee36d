//! Sizes and durations, read the same way from flags, variables and the config file.

use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Deserializer, de};

/// A number of bytes, such as `64mb`. Units are powers of 1024, as in Redis, in any case.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Size(pub u64);

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parsed = parse_size::Config::new().with_binary().parse_size(text.trim());
        parsed.map(Self).map_err(|_| "expected a size such as 64mb or 2gb".into())
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parse_scalar(deserializer)
    }
}

/// A length of time with its unit, such as `5s`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Span(pub Duration);

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const EXPECTED: &str = "expected a time with its unit, such as 5s or 500ms";
        let text = text.trim();
        match humantime::parse_duration(text) {
            // The parser would read a capital M as months.
            Ok(time) if !text.contains('M') => Ok(Self(time)),
            _ if text.parse::<u64>().is_ok() => {
                Err(format!("{EXPECTED}. Is it {text}s or {text}ms?"))
            }
            _ => Err(match unit_left_off(text) {
                Some(unit) => format!("{EXPECTED}. Is it {text}{unit}?"),
                None => EXPECTED.into(),
            }),
        }
    }
}

/// For a time such as `1m30`, the unit below the last one given.
fn unit_left_off(text: &str) -> Option<&'static str> {
    let start = text.trim_end_matches(|digit: char| digit.is_ascii_digit());
    let steps = [("ms", "us"), ("s", "ms"), ("m", "s"), ("h", "m"), ("d", "h")];
    let (_, unit) = steps.into_iter().find(|(last, _)| start.trim_end().ends_with(last))?;
    (start != text && start.parse::<Span>().is_ok()).then_some(unit)
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parse_scalar(deserializer)
    }
}

/// Reads a TOML string or number as its flag would be read.
fn parse_scalar<'de, D: Deserializer<'de>, T: FromStr<Err = String>>(
    deserializer: D,
) -> Result<T, D::Error> {
    match toml::Value::deserialize(deserializer)? {
        toml::Value::String(text) => text.parse(),
        other => other.to_string().parse(),
    }
    .map_err(de::Error::custom)
}
