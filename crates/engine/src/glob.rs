//! Redis's glob patterns: `*`, `?`, `[a-c]`, `[^a]` and `\` escapes.

use crate::limits::Meter;
use crate::{Error, Result};

/// Matches in time proportional to pattern times text at worst, and gives up at the work limit.
pub(crate) struct Glob<'a> {
    pattern: &'a [u8],
    /// Steps beyond a single pass that may still be taken.
    steps_left: u64,
}

const WORK_PER_STEP: u64 = 3;

impl<'a> Glob<'a> {
    pub(crate) fn new(pattern: &'a [u8], meter: &Meter) -> Self {
        Self { pattern, steps_left: meter.left() / WORK_PER_STEP }
    }

    pub(crate) fn matches(&mut self, text: &[u8], meter: &mut Meter) -> Result<bool> {
        // An honest search of many keys must not run out, so each key pays for its own length.
        let allowed = self.steps_left + 4 * (text.len() as u64 + 16);
        let mut steps = 0;
        let matched = walk(self.pattern, text, &mut steps, allowed);
        self.steps_left = self.steps_left.min(allowed.saturating_sub(steps));
        meter.charge(steps * WORK_PER_STEP);
        matched.ok_or(Error::TOO_MUCH_WORK)
    }
}

fn walk(mut pattern: &[u8], mut text: &[u8], steps: &mut u64, allowed: u64) -> Option<bool> {
    // Only the latest star is ever retried: what an earlier one could swallow, it can too.
    let mut after_star = None;
    while *steps <= allowed {
        *steps += 1;
        match (pattern, text) {
            ([b'*'], _) | ([], []) => return Some(true),
            ([b'*', rest @ ..], _) => {
                pattern = rest;
                after_star = Some((rest, text));
                continue;
            }
            (_, []) => return Some(false),
            ([_, ..], [byte, text_rest @ ..]) => {
                let (matched, rest) = match_one(pattern, *byte);
                *steps += (pattern.len() - rest.len() - 1) as u64;
                if matched {
                    (pattern, text) = (rest, text_rest);
                    continue;
                }
            }
            ([], _) => {}
        }
        let Some((rest, [_, text_rest @ ..])) = after_star else { return Some(false) };
        (pattern, text) = (rest, text_rest);
        after_star = Some((rest, text_rest));
    }
    None
}

/// Tests `byte` against the first element of `pattern`, and returns the rest of the pattern.
fn match_one(pattern: &[u8], byte: u8) -> (bool, &[u8]) {
    match pattern {
        [b'?', rest @ ..] => (true, rest),
        [b'[', b'^', class @ ..] => {
            let (found, rest) = search_class(class, byte);
            (!found, rest)
        }
        [b'[', class @ ..] => search_class(class, byte),
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => (*literal == byte, rest),
        [] => (false, pattern),
    }
}

fn search_class(mut class: &[u8], byte: u8) -> (bool, &[u8]) {
    let mut found = false;
    loop {
        let (low, high, rest) = match class {
            [] => return (found, class),
            [b']', rest @ ..] => return (found, rest),
            [b'\\', literal, rest @ ..] => (literal, literal, rest),
            [a, b'-', b, rest @ ..] => (a.min(b), a.max(b), rest),
            [literal, rest @ ..] => (literal, literal, rest),
        };
        found |= (low..=high).contains(&&byte);
        class = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(pattern: &str, text: &str) -> Result<bool> {
        let mut meter = Meter::fresh();
        Glob::new(pattern.as_bytes(), &meter).matches(text.as_bytes(), &mut meter)
    }

    #[test]
    fn each_element_matches_as_in_redis() {
        for (pattern, yes, no) in [
            ("lock:*", "lock:", "lock"),
            ("*a*b", "xaxab", "xaxba"),
            ("h?llo", "hello", "hllo"),
            ("[c-a]x", "bx", "dx"),
            ("[^ab]", "c", "a"),
            (r"[\]]", "]", r"\"),
            (r"a\*", "a*", "ab"),
            ("a[bc", "ac", "a["),
        ] {
            assert_eq!(matches(pattern, yes), Ok(true), "{pattern} {yes}");
            assert_eq!(matches(pattern, no), Ok(false), "{pattern} {no}");
        }
    }

    #[test]
    fn many_stars_are_cheap_and_quadratic_work_is_refused() {
        let text = "a".repeat(1 << 20);
        assert_eq!(matches(&format!("{}b", "a*".repeat(1000)), &text), Ok(false));
        assert_eq!(matches(&format!("*{}b", &text[..1 << 19]), &text), Err(Error::TOO_MUCH_WORK));
    }
}
