//! One set of command, key and channel rules. A user may run what any of its selectors allows.

use std::collections::BTreeSet;

use super::foreign;
use crate::call::Args;
use crate::commands::{self, Channels, Command};
use crate::glob::Glob;
use crate::limits::Meter;

/// Why a command is not allowed. A later variant tells the user more.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Denial<'a> {
    Command,
    Key(&'a [u8]),
    Channel(&'a [u8]),
}

#[derive(Debug, Clone, PartialEq, Eq)]
struct KeyRule {
    pattern: Vec<u8>,
    reads: bool,
    writes: bool,
}

impl KeyRule {
    fn allows_all(&self) -> bool {
        self.reads && self.writes && self.pattern == b"*"
    }
}

#[derive(Debug, Clone, Default)]
pub(super) struct Selector {
    starts_with_all: bool,
    /// The rules since the last `+@all` or `-@all`, for showing.
    command_rules: Vec<String>,
    allowed: BTreeSet<&'static str>,
    /// Commands allowed only with a certain first argument, as in `+select|0`.
    allowed_with: BTreeSet<(&'static str, String)>,
    keys: Vec<KeyRule>,
    channels: Vec<Vec<u8>>,
}

const SYNTAX: &str = "Syntax error";
const UNKNOWN: &str = "Unknown command or category name in ACL";
const AFTER_ALL_KEYS: &str = "Adding a pattern after the * pattern (or the 'allkeys' flag) is not \
    valid and does not have any effect. Try 'resetkeys' to start with an empty list of patterns";
const AFTER_ALL_CHANNELS: &str = "Adding a pattern after the * pattern (or the 'allchannels' flag) \
    is not valid and does not have any effect. Try 'resetchannels' to start with an empty list of \
    channels";

impl Selector {
    pub fn apply(&mut self, rule: &[u8]) -> Result<(), &'static str> {
        match &*rule.to_ascii_lowercase() {
            b"allkeys" | b"~*" => {
                self.keys = vec![KeyRule { pattern: b"*".into(), reads: true, writes: true }]
            }
            b"resetkeys" => self.keys.clear(),
            b"allchannels" | b"&*" => self.channels = vec![b"*".into()],
            b"resetchannels" => self.channels.clear(),
            b"allcommands" | b"+@all" => self.reset_commands(true),
            b"nocommands" | b"-@all" => self.reset_commands(false),
            _ if rule.iter().any(|byte| byte.is_ascii_whitespace() || *byte == 0) => {
                return Err(SYNTAX);
            }
            [b'~' | b'%', ..] => self.add_keys(rule)?,
            [b'&', ..] if self.has_all_channels() => return Err(AFTER_ALL_CHANNELS),
            [b'&', ..] if self.channels.iter().any(|known| *known == rule[1..]) => {}
            [b'&', ..] => self.channels.push(rule[1..].into()),
            lower @ [b'+' | b'-', ..] => {
                self.add_command_rule(str::from_utf8(lower).or(Err(UNKNOWN))?)?
            }
            _ => return Err(SYNTAX),
        }
        Ok(())
    }

    pub fn allows_everything(&self) -> bool {
        self.starts_with_all
            && self.command_rules.is_empty()
            && self.has_all_keys()
            && self.has_all_channels()
    }

    pub fn check<'a>(
        &self,
        command: &Command,
        args: Args<'a>,
        meter: &mut Meter,
    ) -> Result<(), Denial<'a>> {
        let is_first = |(name, first): &(&str, String)| {
            *name == command.name
                && args.get(1).is_some_and(|arg| arg.eq_ignore_ascii_case(first.as_bytes()))
        };
        if !self.allowed.contains(command.name) && !self.allowed_with.iter().any(is_first) {
            return Err(Denial::Command);
        }
        for (key, access) in command.keys_in(args) {
            if !self.allows_key(key, access.reads(), access.writes(), meter) {
                return Err(Denial::Key(key));
            }
        }
        let (channels, are_patterns) = match command.channels {
            Channels::None => return Ok(()),
            Channels::First => (&args[1..2], false),
            Channels::All => (&args[1..], false),
            Channels::Patterns => (&args[1..], true),
        };
        let denied = channels.iter().find(|name| !self.allows_channel(name, are_patterns, meter));
        denied.map_or(Ok(()), |name| Err(Denial::Channel(name)))
    }

    pub fn allows_key(&self, key: &[u8], reads: bool, writes: bool, meter: &mut Meter) -> bool {
        let strong_enough = |rule: &&KeyRule| (rule.reads || !reads) && (rule.writes || !writes);
        self.keys.iter().filter(strong_enough).any(|rule| matches(&rule.pattern, key, meter))
    }

    pub fn reads_all_keys(&self) -> bool {
        self.keys.iter().any(|rule| rule.reads && rule.pattern == b"*")
    }

    /// A pattern is allowed only by a rule that spells it exactly, since it could match anything.
    pub fn allows_channel(&self, name: &[u8], is_pattern: bool, meter: &mut Meter) -> bool {
        self.has_all_channels()
            || self
                .channels
                .iter()
                .any(|rule| if is_pattern { rule == name } else { matches(rule, name, meter) })
    }

    /// Its command, key and channel rules, as ACL GETUSER shows them.
    pub fn describe(&self) -> [Vec<u8>; 3] {
        let base = if self.starts_with_all { "+@all" } else { "-@all" };
        let commands: Vec<_> =
            [base].into_iter().chain(self.command_rules.iter().map(|rule| &**rule)).collect();
        let keys = self.keys.iter().map(|KeyRule { pattern, reads, writes }| {
            let prefix: &[u8] = if !writes {
                b"%R~"
            } else if !reads {
                b"%W~"
            } else {
                b"~"
            };
            [prefix, pattern].concat()
        });
        let channels = self.channels.iter().map(|pattern| [b"&", &pattern[..]].concat());
        [
            commands.join(" ").into(),
            keys.collect::<Vec<_>>().join(&b' '),
            channels.collect::<Vec<_>>().join(&b' '),
        ]
    }

    /// The rules that would make this selector.
    pub fn rules(&self) -> Vec<u8> {
        let [commands, keys, channels] = self.describe();
        let reset: &[u8] = if self.has_all_channels() { b"" } else { b"resetchannels" };
        let parts =
            [&keys, reset, &channels, &commands].into_iter().filter(|part| !part.is_empty());
        parts.collect::<Vec<_>>().join(&b' ')
    }

    fn has_all_keys(&self) -> bool {
        self.keys.first().is_some_and(KeyRule::allows_all)
    }

    fn has_all_channels(&self) -> bool {
        self.channels == [b"*"]
    }

    fn add_keys(&mut self, rule: &[u8]) -> Result<(), &'static str> {
        let (permissions, pattern) =
            rule.split_at(rule.iter().position(|byte| *byte == b'~').ok_or(SYNTAX)?);
        let (reads, writes) = match &*permissions.to_ascii_uppercase() {
            b"" | b"%RW" | b"%WR" => (true, true),
            b"%R" => (true, false),
            b"%W" => (false, true),
            _ => return Err(SYNTAX),
        };
        if self.has_all_keys() {
            return Err(AFTER_ALL_KEYS);
        }
        match self.keys.iter_mut().find(|known| known.pattern == pattern[1..]) {
            Some(known) => {
                (known.reads, known.writes) = (known.reads || reads, known.writes || writes)
            }
            None => self.keys.push(KeyRule { pattern: pattern[1..].into(), reads, writes }),
        }
        // A pattern that was listed after `~*` could not be read back.
        if let Some(all) = self.keys.iter().position(KeyRule::allows_all) {
            self.keys = vec![self.keys.swap_remove(all)];
        }
        Ok(())
    }

    fn reset_commands(&mut self, allow: bool) {
        self.starts_with_all = allow;
        (self.command_rules, self.allowed_with) = Default::default();
        self.allowed =
            commands::everything().filter(|_| allow).map(|(_, command)| command.name).collect();
    }

    fn add_command_rule(&mut self, rule: &str) -> Result<(), &'static str> {
        let (allow, name) = (rule.starts_with('+'), &rule[1..]);
        let is_within = |other: &str| other == name || other.split('|').next() == Some(name);
        let is_named = |listed: &commands::Listed| match name.strip_prefix('@') {
            Some(category) => commands::categories(*listed).contains(&category),
            None => is_within(listed.1.name),
        };
        let named: Vec<_> =
            commands::everything().filter(is_named).map(|(_, command)| command.name).collect();
        let with_argument = name
            .split_once('|')
            .filter(|(_, first)| allow && !first.is_empty())
            .and_then(|(parent, first)| {
                let is_parent = |listed: &commands::Listed| {
                    listed.1.name == parent && listed.1.subcommands.is_empty()
                };
                Some((commands::everything().find(is_parent)?.1.name, first.to_owned()))
            });
        let is_foreign = match name.strip_prefix('@') {
            Some(category) => foreign::lists(foreign::CATEGORIES, category),
            None => foreign::lists(foreign::COMMANDS, name),
        };
        if named.is_empty() && with_argument.is_none() && !is_foreign {
            return Err(UNKNOWN);
        }
        self.allowed_with.retain(|(command, _)| !named.contains(command));
        self.allowed_with.extend(with_argument);
        for command in named {
            _ = if allow { self.allowed.insert(command) } else { self.allowed.remove(command) };
        }
        self.command_rules.retain(|earlier| !is_within(&earlier[1..]));
        self.command_rules.push(rule.into());
        Ok(())
    }
}

/// A match that runs out of work allows nothing.
fn matches(pattern: &[u8], name: &[u8], meter: &mut Meter) -> bool {
    Glob::new(pattern, meter).matches(name, meter) == Ok(true)
}
