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

/// Whether it has a word such as `lock`, which `clock` and `blocked` do not count as.
pub(crate) fn names_a_lock(key: &[u8]) -> bool {
    const WORDS: [&str; 6] = ["lock", "locks", "redlock", "mutex", "lease", "leader"];
    let is_one_word = |a: &u8, b: &u8| {
        a.is_ascii_alphabetic()
            && b.is_ascii_alphabetic()
            && !(a.is_ascii_lowercase() && b.is_ascii_uppercase())
    };
    key.chunk_by(is_one_word)
        .any(|word| WORDS.iter().any(|known| word.eq_ignore_ascii_case(known.as_bytes())))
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
    fn only_a_whole_word_names_a_lock() {
        let keys = ["lock:1", "S_LOCK", "orderLock7", "clock", "blocked:1", "release:2"];
        assert_eq!(
            keys.map(|key| names_a_lock(key.as_bytes())),
            [true, true, true, false, false, false]
        );
    }
}
