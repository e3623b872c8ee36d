//! The kinds of random secret.

use std::io::{self, Write};

use anyhow::{Result, ensure};
use clap::builder::RangedU64ValueParser;
use clap::{Args, Subcommand, ValueEnum};

use crate::random::SystemRandom;
use crate::recipe::{Characters, Recipe, Size};

const TOKEN_BITS: f64 = 256.0;
const PASSWORD_BITS: f64 = 128.0;
const MAX_LENGTH: u64 = 1 << 20;

const LETTERS_AND_DIGITS: &[Set] = &[Set::Lower, Set::Upper, Set::Digits];

/// Without c, q, w, x and y, which can be said or spelled in two ways, or l, which looks like 1.
const CONSONANTS: &str = "bdfghjkmnprstvz";
const VOWELS: &str = "aeiou";

/// The letters of a QWERTY keyboard, without i, l and o.
const LEFT_HAND: &str = "qwertasdfgzxcvb";
const RIGHT_HAND: &str = "yuphjknm";

#[derive(Subcommand)]
pub enum Command {
    /// Make a token of letters and digits, with 256 bits of entropy. This is the default
    #[command(after_help = "Example:\n  leasehold keygen token --set hex --count 100 -o tokens")]
    Token(Chosen),
    /// Make a password that has a character from each set, with 128 bits of entropy
    #[command(after_help = "Example:\n  leasehold keygen password --set lower,digits,symbols")]
    Password(Chosen),
    /// Make a password of syllables that can be read aloud
    #[command(after_help = "Example:\n  leasehold keygen pronounceable --length 27")]
    Pronounceable(Amount),
    /// Make a password that is easy to type: alternate hands, no Shift and no look-alikes
    #[command(after_help = "Example:\n  leasehold keygen easy --count 5")]
    Easy(Amount),
    /// Make a WPA2 passphrase, of 8 to 63 characters
    #[command(after_help = "Example:\n  leasehold keygen wpa2 --length 24")]
    Wpa2 {
        /// Make a raw key of 64 hex digits instead
        #[arg(long, conflicts_with = "length")]
        hex: bool,
        #[command(flatten)]
        amount: Amount,
    },
    /// Make a WEP key in hex. WEP is broken whatever the key
    #[command(after_help = "Example:\n  leasehold keygen wep --bits 40")]
    Wep {
        /// The size of the key
        #[arg(long, default_value = "104")]
        bits: WepBits,
        /// Make it of letters and digits, one for each byte
        #[arg(long)]
        ascii: bool,
        #[command(flatten)]
        batch: Batch,
    },
}

#[derive(Args, Default, PartialEq)]
pub struct Chosen {
    /// The sets to draw from, separated by commas
    #[arg(short, long, value_delimiter = ',')]
    set: Vec<Set>,
    /// Draw from these characters, as well as from any --set
    #[arg(long, allow_hyphen_values = true)]
    chars: Option<String>,
    /// Leave these characters out
    #[arg(long, value_name = "CHARS", allow_hyphen_values = true)]
    exclude: Option<String>,
    #[command(flatten)]
    amount: Amount,
}

#[derive(Args, Default, PartialEq)]
pub struct Amount {
    /// The number of characters
    #[arg(short, long, value_parser = RangedU64ValueParser::<usize>::new().range(1..=MAX_LENGTH))]
    length: Option<usize>,
    #[command(flatten)]
    batch: Batch,
}

#[derive(Args, PartialEq)]
pub struct Batch {
    /// How many to make, one on each line
    #[arg(short = 'n', long, default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..))]
    count: u64,
    /// Do not state the entropy on standard error
    #[arg(short, long)]
    quiet: bool,
}

impl Default for Batch {
    fn default() -> Self {
        Self { count: 1, quiet: false }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
enum Set {
    /// a to z
    Lower,
    /// A to Z
    Upper,
    /// 0 to 9
    Digits,
    /// 0 to 9 and a to f
    Hex,
    /// . _ and ~, which need no escaping in a URL
    Marks,
    /// All 32 ASCII punctuation characters
    Symbols,
}

/// Routers also name each size with its 24-bit initialisation vector added.
#[derive(Clone, Copy, ValueEnum)]
pub enum WepBits {
    #[value(name = "40", alias = "64")]
    Short = 40,
    #[value(name = "104", alias = "128")]
    Usual = 104,
    #[value(name = "232", alias = "256")]
    Long = 232,
}

impl Set {
    fn characters(self) -> Characters {
        match self {
            Self::Lower => ('a'..='z').collect(),
            Self::Upper => ('A'..='Z').collect(),
            Self::Digits => ('0'..='9').collect(),
            Self::Hex => ('0'..='9').chain('a'..='f').collect(),
            Self::Marks => "._~".chars().collect(),
            Self::Symbols => ('!'..='~').filter(char::is_ascii_punctuation).collect(),
        }
    }
}

fn characters(sets: &[Set]) -> Vec<Characters> {
    sets.iter().map(|set| set.characters()).collect()
}

impl Chosen {
    fn sets(&self, usual: &[Set]) -> Result<Vec<Characters>> {
        let mut named = self.set.clone();
        named.sort();
        named.dedup();
        let nothing_chosen = named.is_empty() && self.chars.is_none();
        let mut sets = characters(if nothing_chosen { usual } else { &named });
        if let Some(chars) = &self.chars {
            // Whatever reads the secret may trim it or split it there.
            ensure!(
                !chars.is_empty()
                    && !chars.contains(|it: char| it.is_whitespace() || it.is_control()),
                "--chars needs visible characters, with no spaces or control characters"
            );
            sets.push(chars.chars().collect());
        }
        let excluded = self.exclude.as_deref().unwrap_or_default();
        sets.iter_mut().for_each(|set| set.retain(|it| !excluded.contains(*it)));
        Ok(sets)
    }
}

impl Amount {
    fn size(&self, usual_bits: f64) -> Size {
        self.length.map_or(Size::Bits(usual_bits), Size::Length)
    }
}

impl Command {
    fn recipe(self) -> Result<(Recipe, Batch)> {
        let plain = |sets, length| Recipe::any_of(&characters(sets), Size::Length(length));
        Ok(match self {
            Self::Token(chosen) => {
                let sets = chosen.sets(LETTERS_AND_DIGITS)?;
                (Recipe::any_of(&sets, chosen.amount.size(TOKEN_BITS))?, chosen.amount.batch)
            }
            Self::Password(chosen) => {
                let sets = chosen.sets(&[LETTERS_AND_DIGITS, &[Set::Marks]].concat())?;
                (Recipe::each_of(&sets, chosen.amount.size(PASSWORD_BITS))?, chosen.amount.batch)
            }
            Self::Pronounceable(amount) => {
                let word = [CONSONANTS, VOWELS, CONSONANTS, VOWELS, CONSONANTS, VOWELS, "-"];
                (Recipe::cycle(&word, amount.size(PASSWORD_BITS))?, amount.batch)
            }
            Self::Easy(amount) => {
                (Recipe::cycle(&[LEFT_HAND, RIGHT_HAND], amount.size(PASSWORD_BITS))?, amount.batch)
            }
            Self::Wpa2 { hex: true, amount } => (plain(&[Set::Hex], 64)?, amount.batch),
            Self::Wpa2 { hex: false, amount } => {
                let fits = amount.length.is_none_or(|length| (8..=63).contains(&length));
                ensure!(fits, "a WPA2 passphrase has 8 to 63 characters");
                let sets = characters(LETTERS_AND_DIGITS);
                (Recipe::any_of(&sets, amount.size(TOKEN_BITS))?, amount.batch)
            }
            Self::Wep { bits, ascii: true, batch } => {
                (plain(LETTERS_AND_DIGITS, bits as usize / 8)?, batch)
            }
            Self::Wep { bits, ascii: false, batch } => {
                (plain(&[Set::Hex], bits as usize / 4)?, batch)
            }
        })
    }
}

pub fn run(command: Command, out: &mut dyn Write) -> Result<()> {
    let (recipe, Batch { count, quiet }) = command.recipe()?;
    let mut random = SystemRandom::default();
    for _ in 0..count {
        writeln!(out, "{}", recipe.draw(&mut random))?;
    }
    out.flush()?;
    if !quiet {
        let each = if count > 1 { " each" } else { "" };
        _ = writeln!(io::stderr(), "{} bits of entropy{each}", recipe.bits().floor());
    }
    Ok(())
}
