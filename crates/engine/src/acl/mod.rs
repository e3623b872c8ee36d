//! Users, in Redis's ACL syntax. A password is kept only as its SHA-256, and never repeated.

mod foreign;
mod selector;
mod user;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) use self::selector::Denial;
pub(crate) use self::user::{RuleError, User, hex};

pub(crate) const DEFAULT_USER: &str = "default";

#[derive(Debug, Clone)]
pub struct Users(BTreeMap<String, Arc<User>>);

/// A fault in an ACL file. It names the line and never a password.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {reason}")]
pub struct AclFileError {
    pub line: usize,
    pub reason: String,
}

impl Default for Users {
    /// Only the default user, who needs no password and may do anything.
    fn default() -> Self {
        Self::new(None, None).expect("there is no file")
    }
}

impl Users {
    /// `password` is the default user's. With a file that does not mention that user and no
    /// password, it is switched off: whoever writes an ACL file does not mean to leave it open.
    pub fn new(password: Option<&str>, acl_file: Option<&str>) -> Result<Self, AclFileError> {
        let mut users = BTreeMap::new();
        let text = acl_file.unwrap_or_default().trim_start_matches('\u{feff}');
        for (words, line) in text.lines().map(str::split_ascii_whitespace).zip(1..) {
            let fault = |reason: &str| AclFileError { line, reason: reason.into() };
            let words: Vec<_> = words.collect();
            let (name, rules) = match &words[..] {
                [] => continue,
                [first, ..] if first.starts_with('#') => continue,
                [first, name, rules @ ..] if first.eq_ignore_ascii_case("user") => (*name, rules),
                _ => return Err(fault("a line is `user NAME RULE...`, a comment or blank")),
            };
            if name == DEFAULT_USER && password.is_some() {
                return Err(fault(
                    "the default user is set here and by the password setting. Drop one",
                ));
            }
            let rules: Vec<_> = rules.iter().map(|rule| rule.as_bytes()).collect();
            let user = User::new(name).with_rules(&rules).map_err(|RuleError { at, reason }| {
                // A password that has lost its `>` looks like any other bad rule.
                match &words[at + 2] {
                    &"#" => fault("a comment needs a line of its own"),
                    rule if rule.starts_with(['+', '-'])
                        && !rules[..at].last().is_some_and(|it| it.starts_with(b">")) =>
                    {
                        fault(&format!("`{}`: {reason}", rule.escape_debug()))
                    }
                    _ => fault(&format!("word {}: {reason}", at + 3)),
                }
            })?;
            if users.insert(name.to_owned(), Arc::new(user)).is_some() {
                return Err(fault("this user was defined on an earlier line"));
            }
        }
        users.entry(DEFAULT_USER.into()).or_insert_with(|| {
            let secret = password.map_or("nopass".into(), |password| format!(">{password}"));
            let open = ["on", &secret, "allkeys", "allchannels", "allcommands"].map(str::as_bytes);
            let rules = if acl_file.is_some() && password.is_none() { &[][..] } else { &open };
            Arc::new(User::new(DEFAULT_USER).with_rules(rules).expect("these rules are valid"))
        });
        Ok(Self(users))
    }

    /// A user as whom anyone can log in.
    pub fn passwordless(&self) -> Option<&str> {
        self.iter().find(|user| user.is_open()).map(|user| &*user.name)
    }

    /// Whether anyone who connects may do anything.
    pub fn is_unrestricted(&self) -> bool {
        self.iter().map(|user| user.line()).eq(Self::default().iter().map(|user| user.line()))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Arc<User>> {
        self.0.values()
    }

    pub(crate) fn get(&self, name: &[u8]) -> Option<&Arc<User>> {
        self.0.get(str::from_utf8(name).ok()?)
    }

    pub(crate) fn default_user(&self) -> &Arc<User> {
        &self.0[DEFAULT_USER]
    }

    pub(crate) fn put(&mut self, user: Arc<User>) {
        self.0.insert(user.name.clone(), user);
    }

    pub(crate) fn remove(&mut self, name: &[u8]) -> Option<Arc<User>> {
        self.0.remove(str::from_utf8(name).ok()?)
    }

    /// The password is hashed even for an unknown name, so that the two cases take as long.
    pub(crate) fn authenticate(&self, name: &[u8], password: &[u8]) -> Option<&Arc<User>> {
        let hash = user::hash(password);
        self.get(name).filter(|user| user.accepts(&hash))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listed_user_reads_back_the_same() {
        for rules in ["%R~* ~a %W~*", "~a %RW~*", "~a\u{a0}allkeys &b\u{3000}+@all"] {
            let words: Vec<_> = rules.split(' ').map(str::as_bytes).collect();
            let line = User::new("u").with_rules(&words).unwrap().line();
            let users = Users::new(None, str::from_utf8(&line).ok()).unwrap();
            assert_eq!(users.get(b"u").unwrap().line(), line, "{rules}");
        }
    }
}
