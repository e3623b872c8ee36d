//! What a key's name says about it.

use crate::Text;

const LONGEST: usize = 128;

/// The key with each part that looks like an identifier replaced by `*`.
pub(crate) fn of(key: &[u8]) -> Text {
    let is_separator = |byte: &u8| b":/|{}.-_ ".contains(byte);
    let mut pattern = Vec::new();
    for part in key[..key.len().min(LONGEST)].split_inclusive(is_separator) {
        let (word, separator) =
            part.split_at(part.len() - usize::from(is_separator(&part[part.len() - 1])));
        let continues_id = pattern.ends_with(b"*-");
        let shortest_hex = if continues_id { 4 } else { 8 };
        let is_hex = word.len() >= shortest_hex && word.iter().all(u8::is_ascii_hexdigit);
        if word.len() >= 20 || word.iter().any(u8::is_ascii_digit) || is_hex {
            // A UUID or a date is one identifier.
            if continues_id {
                pattern.pop();
            } else {
                pattern.push(b'*');
            }
        } else {
            pattern.extend(word);
        }
        pattern.extend(separator);
    }
    if key.len() > LONGEST && !pattern.ends_with(b"*") {
        pattern.push(b'*');
    }
    Text(pattern)
}

/// Whether it has a word such as `lock` or `joblock`, which `clock` and `blocked` do not count as.
pub(crate) fn names_a_lock(key: &[u8]) -> bool {
    let is_one_word = |a: &u8, b: &u8| {
        a.is_ascii_alphabetic()
            && b.is_ascii_alphabetic()
            && !(a.is_ascii_lowercase() && b.is_ascii_uppercase())
    };
    key.chunk_by(is_one_word).any(|word| is_lock_word(&word.to_ascii_lowercase()))
}

fn is_lock_word(word: &[u8]) -> bool {
    let is_in = |list: &str, part: &[u8]| list.split(' ').any(|it| it.as_bytes() == part);
    match word.strip_suffix(b"lock").or(word.strip_suffix(b"locks")) {
        // Most of these are blocks and clocks.
        Some(stem @ [.., b'b' | b'c']) => is_in("job db web tab sync async doc exec proc", stem),
        Some(stem) => !is_in("f un dead grid hem pad sher war wed", stem),
        None => word.ends_with(b"mutex") || is_in("lease leader lockfile lockid lockkey", word),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn identifiers_become_stars() {
        for (key, pattern) in [
            ("order:42:lock", "order:*:lock"),
            ("job:{abcdefab-f158-4837-abcd-a76c4d91c375}", "job:{*}"),
            ("report-2027-01-02.lock", "report-*.lock"),
            ("s:EhsUCuMMXwDbXkjSoewrqg", "s:*"),
            ("", ""),
        ] {
            assert_eq!(of(key.as_bytes()).to_string(), pattern);
        }
    }

    #[test]
    fn a_lock_is_named_by_a_word_or_the_end_of_one() {
        for key in ["lock:1", "S_LOCK", "orderLock7", "joblock", "cronlock:1", "redlock", "dbmutex"]
        {
            assert!(names_a_lock(key.as_bytes()), "{key}");
        }
        for key in ["clock", "block:1", "adblock", "wallclocks", "blocked:1", "unlock", "release:2"]
        {
            assert!(!names_a_lock(key.as_bytes()), "{key}");
        }
    }
}
