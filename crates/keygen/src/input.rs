//! Reads a secret from a hidden prompt, or from standard input when that is not a terminal.

use std::io::{self, IsTerminal, Read};

use anyhow::{Context, Result, ensure};

const MAX_BYTES: usize = 4096;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(PartialEq)]
pub enum Ask {
    Once,
    /// For a hash, where a slip of the finger would lock someone out.
    Twice,
}

pub fn secret(ask: Ask) -> Result<Vec<u8>> {
    let secret = if io::stdin().is_terminal() { typed(ask)? } else { piped()? };
    ensure!(!secret.is_empty(), "the password is empty");
    ensure!(secret.len() <= MAX_BYTES, "the password is longer than {MAX_BYTES} bytes");
    ensure!(!secret.contains(&0), "the password has a NUL byte. Save it as UTF-8, not UTF-16");
    ensure!(
        !secret.iter().any(|byte| b"\r\n".contains(byte)),
        "expected one password, but the input has several lines"
    );
    Ok(secret)
}

fn typed(ask: Ask) -> Result<Vec<u8>> {
    let prompt = |text| rpassword::prompt_password(text).context("cannot read the password");
    let secret = prompt("Password: ")?;
    ensure!(ask == Ask::Once || prompt("Again: ")? == secret, "the two passwords differ");
    Ok(secret.into_bytes())
}

fn piped() -> Result<Vec<u8>> {
    let mut text = Vec::new();
    // With room for a byte order mark and line ends.
    let mut input = io::stdin().take(2 * MAX_BYTES as u64);
    input.read_to_end(&mut text).context("cannot read the password")?;
    while text.pop_if(|byte| b"\r\n".contains(byte)).is_some() {}
    Ok(text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&text).to_vec())
}
