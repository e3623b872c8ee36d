//! One user: whether it may log in, with which passwords, and what it may do.

use sha2::{Digest, Sha256};
use subtle::{Choice, ConstantTimeEq};

use super::selector::{Denial, Selector};
use crate::call::Args;
use crate::commands::{Command, Flags};
use crate::limits::Meter;

type PasswordHash = [u8; 32];

/// The most rules in one change, and the most passwords and selectors of one user.
const MAX_RULES: usize = 10_000;

#[derive(Clone)]
pub(crate) struct User {
    pub name: String,
    pub(crate) is_enabled: bool,
    needs_no_password: bool,
    passwords: Vec<PasswordHash>,
    /// The first is the user's own rules; the rest were given in parentheses.
    selectors: Vec<Selector>,
    is_unrestricted: bool,
    rule_bytes: usize,
}

impl std::fmt::Debug for User {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "User({})", self.name)
    }
}

#[derive(Debug)]
pub(crate) struct RuleError {
    /// Which of the rules is at fault.
    pub at: usize,
    pub reason: &'static str,
}

pub(super) fn hash(password: &[u8]) -> PasswordHash {
    Sha256::digest(password).into()
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn parse_hash(text: &[u8]) -> Result<PasswordHash, &'static str> {
    if text.len() != 64 || !text.iter().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f')) {
        return Err(
            "The password hash must be exactly 64 characters and contain only lowercase hexadecimal characters",
        );
    }
    let digit = |at: usize| char::from(text[at]).to_digit(16).expect("it was checked") as u8;
    Ok(std::array::from_fn(|at| digit(2 * at) << 4 | digit(2 * at + 1)))
}

impl User {
    /// Switched off, with no password and no permission.
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            is_enabled: false,
            needs_no_password: false,
            passwords: Vec::new(),
            selectors: vec![Selector::default()],
            is_unrestricted: false,
            rule_bytes: 0,
        }
    }

    /// Applies all the rules or none. A selector may be one rule or be spread over several.
    pub fn with_rules(mut self, rules: &[&[u8]]) -> Result<Self, RuleError> {
        let mut at = 0;
        while let Some(rule) = rules.get(at) {
            let fault = move |reason| RuleError { at, reason };
            if at.max(self.passwords.len() + self.selectors.len()) >= MAX_RULES {
                return Err(fault("Too many rules"));
            }
            if rule.starts_with(b"(") {
                let closed = rules[at..].iter().position(|rule| rule.ends_with(b")"));
                let len = closed.ok_or(fault("Unmatched parenthesis in acl selector"))? + 1;
                let (text, mut selector) = (rules[at..at + len].join(&b' '), Selector::default());
                let inner = text[1..text.len() - 1].split(u8::is_ascii_whitespace);
                for (rule, count) in inner.filter(|rule| !rule.is_empty()).zip(at..) {
                    if count >= MAX_RULES { Err("Too many rules") } else { selector.apply(rule) }
                        .map_err(fault)?;
                }
                self.selectors.push(selector);
                at += len;
            } else {
                self.apply(rule).map_err(fault)?;
                at += 1;
            }
        }
        self.is_unrestricted = self.selectors[0].allows_everything();
        self.rule_bytes = self.line().len();
        Ok(self)
    }

    fn apply(&mut self, rule: &[u8]) -> Result<(), &'static str> {
        match (&*rule.to_ascii_lowercase(), rule) {
            (b"on", _) => self.is_enabled = true,
            (b"off", _) => self.is_enabled = false,
            (b"nopass", _) => (self.needs_no_password, self.passwords) = (true, Vec::new()),
            (b"resetpass", _) => (self.needs_no_password, self.passwords) = (false, Vec::new()),
            (b"clearselectors", _) => self.selectors.truncate(1),
            (b"reset", _) => *self = Self::new(&self.name),
            // These govern RESTORE, which does not exist here.
            (b"" | b"sanitize-payload" | b"skip-sanitize-payload", _) => {}
            // This is what `>$PASSWORD` becomes when the variable is not set.
            (b">", _) => return Err("The password is empty. Use nopass if that is meant"),
            (_, [b'>', password @ ..]) => self.add_password(hash(password)),
            (_, [b'#', text @ ..]) => self.add_password(parse_hash(text)?),
            (_, [b'<', password @ ..]) => self.remove_password(hash(password))?,
            (_, [b'!', text @ ..]) => self.remove_password(parse_hash(text)?)?,
            _ => self.selectors[0].apply(rule)?,
        }
        Ok(())
    }

    fn add_password(&mut self, hash: PasswordHash) {
        self.needs_no_password = false;
        if !self.passwords.contains(&hash) {
            self.passwords.push(hash);
        }
    }

    fn remove_password(&mut self, hash: PasswordHash) -> Result<(), &'static str> {
        let at = self.passwords.iter().position(|known| *known == hash);
        self.passwords.remove(
            at.ok_or("The password you are trying to remove from the user does not exist")?,
        );
        Ok(())
    }

    /// About how much memory it holds.
    pub fn footprint(&self) -> usize {
        const PER_SELECTOR: usize = 8 << 10;
        self.rule_bytes + self.selectors.len() * PER_SELECTOR
    }

    pub fn is_open(&self) -> bool {
        self.is_enabled && self.needs_no_password
    }

    pub(super) fn accepts(&self, hash: &PasswordHash) -> bool {
        let matched =
            self.passwords.iter().fold(Choice::from(0), |any, known| any | known.ct_eq(hash));
        self.is_enabled && (self.needs_no_password || matched.into())
    }

    #[inline]
    pub fn check<'a>(
        &self,
        command: &Command,
        args: Args<'a>,
        meter: &mut Meter,
    ) -> Result<(), Denial<'a>> {
        if self.is_unrestricted || command.flags.contains(Flags::NO_AUTH) {
            return Ok(());
        }
        let mut denial = Denial::Command;
        for selector in &self.selectors {
            match selector.check(command, args, meter) {
                Ok(()) => return Ok(()),
                Err(this) => denial = denial.max(this),
            }
        }
        Err(denial)
    }

    pub fn may_read(&self, key: &[u8], meter: &mut Meter) -> bool {
        self.selectors.iter().any(|selector| selector.allows_key(key, true, false, meter))
    }

    pub fn may_read_all(&self) -> bool {
        self.selectors.iter().any(Selector::reads_all_keys)
    }

    pub fn may_subscribe(&self, name: &[u8], is_pattern: bool, meter: &mut Meter) -> bool {
        self.selectors.iter().any(|selector| selector.allows_channel(name, is_pattern, meter))
    }

    pub fn flags(&self) -> Vec<&'static str> {
        let state = if self.is_enabled { "on" } else { "off" };
        [Some(state), self.needs_no_password.then_some("nopass"), Some("sanitize-payload")]
            .into_iter()
            .flatten()
            .collect()
    }

    pub fn password_hashes(&self) -> Vec<String> {
        self.passwords.iter().map(|hash| hex(hash)).collect()
    }

    /// The command, key and channel rules of each selector.
    pub fn describe_selectors(&self) -> Vec<[Vec<u8>; 3]> {
        self.selectors.iter().map(Selector::describe).collect()
    }

    /// Its line of an ACL file.
    pub fn line(&self) -> Vec<u8> {
        let mut words: Vec<Vec<u8>> =
            ["user", &self.name].into_iter().chain(self.flags()).map(Into::into).collect();
        words.extend(self.password_hashes().iter().map(|hash| format!("#{hash}").into()));
        words.push(self.selectors[0].rules());
        words.extend(
            self.selectors[1..].iter().map(|selector| [b"(", &selector.rules()[..], b")"].concat()),
        );
        words.join(&b' ')
    }
}
