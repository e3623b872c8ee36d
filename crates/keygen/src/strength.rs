//! Judges a password by zxcvbn's estimate. The report repeats no part of the password.

use std::io::{self, Write};

use zxcvbn::Match;
use zxcvbn::matching::patterns::MatchPattern;

/// zxcvbn counts guesses in 64 bits, and reads no further than this many characters.
const MOST_BITS: u32 = 63;
const CHARACTERS_JUDGED: usize = 100;

pub fn report(password: &[u8], out: &mut dyn Write) -> io::Result<()> {
    let password = String::from_utf8_lossy(password);
    let estimate = zxcvbn::zxcvbn(&password, &["leasehold", "redis", "valkey"]);
    let bits = estimate.guesses().max(1).ilog2();
    // Stricter than zxcvbn's own score, whose best is a second's work against an ACL hash.
    let verdict = match bits {
        ..20 => "very weak",
        20..36 => "weak",
        36..50 => "fair",
        50..MOST_BITS => "good",
        MOST_BITS.. => "strong",
    };
    let about = if bits >= MOST_BITS { "at least" } else { "about" };
    writeln!(out, "Strength: {verdict} ({about} {bits} bits)")?;

    let times = estimate.crack_times();
    writeln!(out, "Time to guess, {about}:")?;
    writeln!(out, "  from a bcrypt hash: {}", times.offline_slow_hashing_1e4_per_second())?;
    writeln!(out, "  from an ACL hash: {}", times.offline_fast_hashing_1e10_per_second())?;

    writeln!(out, "Reasons:")?;
    let length = password.chars().count();
    if length < 12 {
        writeln!(out, "  it is shorter than 12 characters")?;
    } else if length > CHARACTERS_JUDGED {
        writeln!(out, "  only the first {CHARACTERS_JUDGED} characters were judged")?;
    }
    for part in estimate.sequence() {
        writeln!(out, "  {}: {}", position(part), reason(&part.pattern))?;
    }

    if let Some(feedback) = estimate.feedback() {
        writeln!(out, "Advice:")?;
        let suggestions = feedback.suggestions().iter().map(ToString::to_string);
        for advice in feedback.warning().map(|it| it.to_string()).into_iter().chain(suggestions) {
            writeln!(out, "  {advice}")?;
        }
    }
    Ok(())
}

fn position(part: &Match) -> String {
    match (part.i + 1, part.j + 1) {
        (first, last) if first == last => format!("character {first}"),
        (first, last) => format!("characters {first} to {last}"),
    }
}

fn reason(pattern: &MatchPattern) -> &'static str {
    match pattern {
        MatchPattern::Dictionary(word) if word.reversed => "a common word or password, backwards",
        MatchPattern::Dictionary(word) if word.l33t => {
            "a common word or password, with look-alikes"
        }
        MatchPattern::Dictionary(_) => "a common word, name or password",
        MatchPattern::Spatial(_) => "neighbouring keys",
        MatchPattern::Repeat(_) => "a repetition",
        MatchPattern::Sequence(_) => "a sequence",
        MatchPattern::Regex(_) => "a recent year",
        MatchPattern::Date(_) => "a date",
        MatchPattern::BruteForce => "no pattern found",
    }
}
