//! The lines that ACL, shadow and htpasswd files take.

use anyhow::{Result, ensure};
use clap::{Args, Subcommand, ValueEnum, value_parser};
use sha2::{Digest, Sha256};

use crate::crypt::{Salt, Scheme, fits};
use crate::input::{self, Ask};

const USUAL_COST: u32 = 12;
const USUAL_ROUNDS: u32 = 500_000;

#[derive(Subcommand)]
pub enum Command {
    /// Hash a password for an ACL file. It is read from a prompt or standard input
    #[command(after_help = "Example:\n  leasehold keygen acl worker --rules '~lock:* +@lock'")]
    Acl {
        /// Print this user's whole line, not only the rule for the password
        user: Option<String>,
        /// What the user may do
        #[arg(long, requires = "user", allow_hyphen_values = true)]
        #[arg(default_value = "~* &* +@all -@dangerous")]
        rules: String,
    },
    /// Hash a password as crypt(3) does. It is read from a prompt or standard input
    #[command(after_help = "Example:\n  leasehold keygen crypt --scheme bcrypt")]
    Crypt {
        /// md5 and des are weak
        #[arg(long, default_value = "sha512")]
        scheme: Name,
        #[command(flatten)]
        work: Work,
    },
    /// Hash a password for an htpasswd file. It is read from a prompt or standard input
    #[command(after_help = "Example:\n  leasehold keygen htpasswd admin >> .htpasswd")]
    Htpasswd {
        user: String,
        /// md5, sha1 and des are weak
        #[arg(long, default_value = "bcrypt")]
        scheme: Name,
        #[command(flatten)]
        work: Work,
    },
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Name {
    Bcrypt,
    Sha512,
    Sha256,
    Md5,
    Sha1,
    Des,
}

#[derive(Args)]
pub struct Work {
    /// bcrypt's cost. Each step doubles the time [default: 12]
    #[arg(long, value_parser = value_parser!(u32).range(4..=17))]
    cost: Option<u32>,
    /// The rounds of sha512 or sha256 [default: 500000]
    #[arg(long, value_parser = value_parser!(u32).range(1000..=999_999_999))]
    rounds: Option<u32>,
}

/// The program that will check the hash.
#[derive(Clone, Copy)]
enum Reader {
    Crypt,
    Apache,
}

pub fn run(command: Command) -> Result<String> {
    match command {
        Command::Acl { user: None, .. } => acl_rule(),
        Command::Acl { user: Some(user), rules } => {
            check_user(&user)?;
            ensure!(!user.contains(char::is_whitespace), "an ACL user's name cannot have a space");
            ensure!(!rules.contains(char::is_control), "--rules has a control character");
            Ok(format!("user {user} on {} {rules}", acl_rule()?))
        }
        Command::Crypt { scheme, work } => salted(Reader::Crypt, scheme, &work),
        Command::Htpasswd { user, scheme, work } => {
            check_user(&user)?;
            ensure!(!user.contains(':'), "an htpasswd user's name cannot have a colon");
            ensure!(
                user.trim() == user && !user.starts_with('#'),
                "an htpasswd user's name cannot start with # or a space, or end with a space"
            );
            let line = format!("{user}:{}", salted(Reader::Apache, scheme, &work)?);
            ensure!(line.len() < 255, "the user's name is too long for an htpasswd line");
            Ok(line)
        }
    }
}

fn check_user(user: &str) -> Result<()> {
    ensure!(!user.is_empty(), "the user's name is empty");
    ensure!(!user.contains(char::is_control), "the user's name has a control character");
    Ok(())
}

fn acl_rule() -> Result<String> {
    Ok(format!("#{}", crate::hex(&Sha256::digest(input::secret(Ask::Twice)?))))
}

fn salted(reader: Reader, name: Name, work: &Work) -> Result<String> {
    let scheme = scheme(reader, name, work)?;
    let password = input::secret(Ask::Twice)?;
    match reader {
        Reader::Crypt => fits(&password, 511, "crypt(3)")?,
        Reader::Apache => fits(&password, 255, "htpasswd")?,
    }
    let mut salt = Salt::default();
    getrandom::fill(&mut salt).map_err(anyhow::Error::msg)?;
    scheme.hash(&password, salt)
}

fn scheme(reader: Reader, name: Name, work: &Work) -> Result<Scheme> {
    let has_rounds = matches!(name, Name::Sha512 | Name::Sha256);
    ensure!(work.cost.is_none() || name == Name::Bcrypt, "--cost is only for bcrypt");
    ensure!(work.rounds.is_none() || has_rounds, "--rounds is only for sha512 and sha256");
    let (cost, rounds) = (work.cost.unwrap_or(USUAL_COST), work.rounds.unwrap_or(USUAL_ROUNDS));
    Ok(match (name, reader) {
        (Name::Bcrypt, Reader::Crypt) => Scheme::Bcrypt { cost },
        (Name::Bcrypt, Reader::Apache) => Scheme::ApacheBcrypt { cost },
        (Name::Sha512, _) => Scheme::Sha512 { rounds },
        (Name::Sha256, _) => Scheme::Sha256 { rounds },
        (Name::Md5, Reader::Crypt) => Scheme::Md5,
        (Name::Md5, Reader::Apache) => Scheme::ApacheMd5,
        (Name::Sha1, Reader::Crypt) => anyhow::bail!("sha1 is only for htpasswd"),
        (Name::Sha1, Reader::Apache) => Scheme::ApacheSha1,
        (Name::Des, _) => Scheme::Des,
    })
}
