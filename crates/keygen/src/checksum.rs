//! Checksums of files of any size, in the format that `sha256sum --check` reads.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use sha2::Digest;

#[derive(clap::Args)]
pub struct Arguments {
    /// md5 and sha1 show accidents, but not tampering
    #[arg(short, long, default_value = "sha256")]
    algorithm: Algorithm,
    /// The files. - is standard input
    #[arg(default_value = "-")]
    files: Vec<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Algorithm {
    Sha256,
    Sha512,
    Sha1,
    Md5,
}

/// Goes on past a file that cannot be read, and fails at the end.
pub fn run(arguments: &Arguments, out: &mut dyn Write) -> Result<ExitCode> {
    let mut status = ExitCode::SUCCESS;
    for path in &arguments.files {
        match checksum(arguments.algorithm, path) {
            Ok(sum) => write_line(&sum, path, out)?,
            Err(error) => {
                _ = writeln!(io::stderr(), "error: cannot read {path:?}: {error}");
                status = ExitCode::FAILURE;
            }
        }
        out.flush()?;
    }
    Ok(status)
}

fn checksum(algorithm: Algorithm, path: &Path) -> io::Result<String> {
    let input: Box<dyn Read> =
        if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    match algorithm {
        Algorithm::Sha256 => digest::<sha2::Sha256>(input),
        Algorithm::Sha512 => digest::<sha2::Sha512>(input),
        Algorithm::Sha1 => digest::<sha1::Sha1>(input),
        Algorithm::Md5 => digest::<md5::Md5>(input),
    }
}

fn digest<D: Digest>(input: impl Read) -> io::Result<String> {
    let (mut hasher, mut input) = (D::new(), BufReader::with_capacity(256 << 10, input));
    while let block @ [_, ..] = input.fill_buf()? {
        hasher.update(block);
        let len = block.len();
        input.consume(len);
    }
    Ok(crate::hex(&hasher.finalize()))
}

/// As in coreutils, a line starts with a backslash if its name has escapes.
fn write_line(sum: &str, path: &Path, out: &mut dyn Write) -> io::Result<()> {
    let name = path.as_os_str().as_encoded_bytes();
    let mut shown = Vec::new();
    for &byte in name {
        match byte {
            b'\\' | b'\n' | b'\r' => shown.extend(byte.escape_ascii()),
            _ => shown.push(byte),
        }
    }
    let mark = if shown == name { "" } else { "\\" };
    if io::stdout().is_terminal() && String::from_utf8_lossy(&shown).contains(char::is_control) {
        shown = name.escape_ascii().collect();
    }
    write!(out, "{mark}{sum}  ")?;
    out.write_all(&shown)?;
    writeln!(out)
}
