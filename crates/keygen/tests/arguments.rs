//! What is refused before any secret is read or made.

use anyhow::Result;
use clap::Parser;
use leasehold_keygen::{Arguments, run};

fn output_of(words: &[&str]) -> Result<String> {
    let dir = tempfile::tempdir()?;
    let path = dir.path().join("out");
    let line = [&["keygen", "-o", path.to_str().unwrap()], words].concat();
    assert_eq!(run(Arguments::try_parse_from(line)?)?, std::process::ExitCode::SUCCESS);
    Ok(std::fs::read_to_string(path)?)
}

#[test]
fn the_default_command_takes_its_options_and_no_other_loses_them() {
    let tokens = output_of(&["--count", "2", "--length", "9"]).unwrap();
    assert!(tokens.lines().map(str::len).eq([9, 9]));
    let refusal = output_of(&["--count", "2", "password"]).unwrap_err();
    assert_eq!(refusal.to_string(), "a command's options go after its name");
}
