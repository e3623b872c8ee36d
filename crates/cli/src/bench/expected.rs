//! Checks replies against what is due, however they are split between reads.

use anyhow::{Error, Result, anyhow};

use super::workload::ANY_NUMBER;

#[derive(Default)]
pub struct Expected {
    /// The reply bytes that are still to come.
    due: Vec<u8>,
    /// Whether the last byte received was a digit of an `ANY_NUMBER`, so that more may follow.
    in_number: bool,
}

impl Expected {
    pub fn push(&mut self, reply: &[u8]) {
        self.due.extend_from_slice(reply);
    }

    /// Returns how many of the bytes due `received` accounts for. A whole number counts as one.
    pub fn check(&mut self, received: &[u8]) -> Result<usize> {
        let matched = if self.due.starts_with(received) && !received.contains(&ANY_NUMBER) {
            self.in_number = false;
            received.len()
        } else {
            self.match_with_numbers(received)?
        };
        self.due.drain(..matched);
        Ok(matched)
    }

    fn match_with_numbers(&mut self, received: &[u8]) -> Result<usize> {
        let mut matched = 0;
        for (at, &byte) in received.iter().enumerate() {
            if self.in_number && byte.is_ascii_digit() {
                continue;
            }
            let due = self.due.get(matched).copied();
            self.in_number = due == Some(ANY_NUMBER);
            let fits = if self.in_number { matches!(byte, b'1'..=b'9') } else { due == Some(byte) };
            if !fits {
                return Err(mismatch(line_at(received, at), line_at(&self.due, matched)));
            }
            matched += 1;
        }
        Ok(matched)
    }
}

fn mismatch(got: &[u8], due: &[u8]) -> Error {
    anyhow!("the server replied `{}` where `{}` was due", got.escape_ascii(), due.escape_ascii())
}

/// The start of the line that holds the byte at `at`.
fn line_at(bytes: &[u8], at: usize) -> &[u8] {
    let start = bytes[..at].iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
    let len = bytes[start..].iter().take(200).take_while(|byte| **byte != b'\r').count();
    &bytes[start..][..len]
}

#[cfg(test)]
mod tests {
    use super::*;

    const DUE: &[u8] = b"*2\r\n:#\r\n:#\r\n:1\r\n";

    fn check_in_pieces(received: &[u8], len: usize) -> Result<usize> {
        let mut expected = Expected::default();
        expected.push(DUE);
        received.chunks(len).map(|piece| expected.check(piece)).sum()
    }

    #[test]
    fn numbers_match_however_they_are_split() {
        let received = b"*2\r\n:1099511627776\r\n:7\r\n:1\r\n";
        for len in 1..=received.len() {
            assert_eq!(check_in_pieces(received, len).unwrap(), DUE.len());
        }
    }

    #[test]
    fn nothing_else_matches() {
        for received in [
            "*-1\r\n",
            "*2\r\n:\r\n",
            "*2\r\n:0\r\n",
            "*2\r\n:-1\r\n",
            "*2\r\n:#\r\n",
            "*2\r\n:5\r\n:5\r\n:11\r\n",
            "*2\r\n:5\r\n:5\r\n:1\r\n+",
        ] {
            for len in 1..=received.len() {
                assert!(check_in_pieces(received.as_bytes(), len).is_err(), "{received:?}");
            }
        }
    }
}
