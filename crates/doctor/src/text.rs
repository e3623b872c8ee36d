//! Bytes, times and counts, as people read them.

use std::fmt;
use std::time::Duration;

/// Bytes that a client chose. They display and serialise as one line that cannot move a cursor or
/// reorder its neighbours, and no two values look the same. A page must still escape it as HTML.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Text(pub Vec<u8>);

impl<T: AsRef<[u8]> + ?Sized> From<&T> for Text {
    fn from(bytes: &T) -> Self {
        Self(bytes.as_ref().to_vec())
    }
}

impl fmt::Display for Text {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.utf8_chunks().try_for_each(|chunk| {
            let escaped = chunk.valid().escape_debug().to_string();
            let valid = escaped.replace("\\\"", "\"").replace("\\'", "'");
            write!(formatter, "{valid}{}", chunk.invalid().escape_ascii())
        })
    }
}

impl serde::Serialize for Text {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A length of time, to about three figures.
pub fn span(millis: u64) -> String {
    let rounded = |unit| humantime::format_duration(Duration::from_millis(millis / unit * unit));
    match millis {
        ..1000 => format!("{millis}ms"),
        1000..60_000 => format!("{}s", (millis / 100) as f64 / 10.0),
        60_000..3_600_000 => rounded(1000).to_string(),
        3_600_000..86_400_000 => rounded(60_000).to_string(),
        _ => format!("{}d {}h", millis / 86_400_000, millis / 3_600_000 % 24),
    }
}

pub fn plural(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_stay_text() {
        for (bytes, shown) in [
            (&b"order:42 \"it's\""[..], "order:42 \"it's\""),
            ("заказ:注文".as_bytes(), "заказ:注文"),
            (b"\x1b[2J\r\n\0", r"\u{1b}[2J\r\n\0"),
            ("a\u{202e}b\u{9b}".as_bytes(), r"a\u{202e}b\u{9b}"),
            (b"\xff\\xff\\\"", r#"\xff\\xff\\""#),
        ] {
            assert_eq!(Text::from(bytes).to_string(), shown);
        }
    }

    #[test]
    fn spans_are_short() {
        let spans = [0, 999, 1000, 29_399, 61_500, 7_384_000, 180_000_000].map(span);
        assert_eq!(spans, ["0ms", "999ms", "1s", "29.3s", "1m 1s", "2h 3m", "2d 2h"]);
    }
}
