//! How a command is declared. One declaration drives dispatch, COMMAND and the reference page.

use leasehold_resp::parse_integer;

use crate::Result;
use crate::call::{Args, Call};

pub(crate) type Handler = fn(&mut Call<'_>, Args<'_>) -> Result;

bitflags::bitflags! {
    #[derive(Debug, Clone, Copy, PartialEq, Eq)]
    pub(crate) struct Flags: u32 {
        const WRITE = 1;
        const READ_ONLY = 1 << 1;
        /// May need more memory.
        const GROWS = 1 << 2;
        const ADMIN = 1 << 3;
        const NO_SCRIPT = 1 << 4;
        const BLOCKING = 1 << 5;
        const FAST = 1 << 6;
        const NO_MULTI = 1 << 7;
        const DANGEROUS = 1 << 8;
        /// Runs at once inside MULTI instead of being queued.
        const IMMEDIATE = 1 << 9;
        /// May do far more work than its request and reply suggest, so it is refused once its
        /// script or transaction has reached the work limit.
        const COSTLY = 1 << 10;
        const NO_AUTH = 1 << 11;
        /// Runs a script, whose own commands are what listeners hear about.
        const SCRIPT = 1 << 13;
        const PUBSUB = 1 << 14;
        /// Allowed on a RESP2 connection that has subscriptions.
        const WHILE_SUBSCRIBED = 1 << 15;
    }
}

/// What a command does to a key, in the words of COMMAND's key specifications.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Access(pub &'static [&'static str]);

impl Access {
    pub const PEEK: Self = Self(&["RO"]);
    pub const READ: Self = Self(&["RO", "access"]);
    pub const UPDATE: Self = Self(&["RW", "update"]);
    pub const READ_UPDATE: Self = Self(&["RW", "access", "update"]);
    pub const INSERT: Self = Self(&["RW", "insert"]);
    pub const CREATE: Self = Self(&["OW", "insert"]);
    pub const OVERWRITE: Self = Self(&["OW", "update"]);
    pub const TAKE: Self = Self(&["RW", "access", "delete"]);
    pub const REMOVE: Self = Self(&["RM", "delete"]);
    pub const REMOVE_IF: Self = Self(&["RW", "delete"]);

    /// Whether it needs an ACL's read permission.
    pub fn reads(self) -> bool {
        self.0.contains(&"access")
    }

    pub fn writes(self) -> bool {
        self.0[0] != "RO"
    }
}

/// What a command's arguments show that it will store under each key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stores {
    Nothing,
    /// The argument this far after the key.
    String(usize),
    /// The arguments after the key, as elements.
    Rest,
}

/// Which arguments name channels, for ACLs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Channels {
    None,
    First,
    All,
    Patterns,
}

/// Which arguments, from `first` on, are keys.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Span {
    One,
    /// Every `step`th argument, up to the `last` counted from the end, where -1 is the final one.
    Rest {
        step: usize,
        last: isize,
    },
    /// The argument at `first` gives the number of keys, which follow `step` apart.
    Counted {
        step: usize,
    },
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct KeySpec {
    pub first: usize,
    pub span: Span,
    pub access: Access,
}

impl KeySpec {
    /// The positions of the keys, or `None` if the request's own count of them is wrong.
    pub(crate) fn positions(&self, args: Args<'_>) -> Option<impl Iterator<Item = usize> + use<>> {
        let (range, step) = match self.span {
            Span::One => (self.first..self.first + 1, 1),
            Span::Rest { step, last } => {
                (self.first..args.len().checked_add_signed(last + 1)?, step)
            }
            Span::Counted { step } => {
                let count = usize::try_from(parse_integer(args.get(self.first)?)?).ok()?;
                let start = self.first + 1;
                (start..count.checked_mul(step)?.checked_add(start)?, step)
            }
        };
        (range.end <= args.len()).then(|| range.step_by(step))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Command {
    /// In lower case. A subcommand's is `parent|child`.
    pub name: &'static str,
    /// The number of arguments with the name, or its negative for "at least".
    pub arity: i32,
    pub flags: Flags,
    pub key_specs: [Option<KeySpec>; 2],
    /// Replaces the access of its keys, where that depends on the options.
    access_for: Option<fn(Args<'_>) -> Access>,
    pub channels: Channels,
    pub stores: Stores,
    /// The first argument that may be a password.
    secret_from: usize,
    pub summary: &'static str,
    pub subcommands: &'static [Command],
    pub run: Handler,
}

pub(crate) const fn command(name: &'static str, arity: i32, run: Handler) -> Command {
    let flags = Flags::empty();
    Command {
        name,
        arity,
        flags,
        key_specs: [None; 2],
        access_for: None,
        channels: Channels::None,
        stores: Stores::Nothing,
        secret_from: usize::MAX,
        summary: "",
        subcommands: &[],
        run,
    }
}

/// A command that exists only to hold subcommands.
pub(crate) const fn container(name: &'static str, subcommands: &'static [Command]) -> Command {
    command(name, -2, |_, _| unreachable!("resolved to a subcommand")).with(subcommands)
}

impl Command {
    pub(crate) const fn flags(mut self, flags: &[Flags]) -> Self {
        let mut at = 0;
        while at < flags.len() {
            self.flags = self.flags.union(flags[at]);
            at += 1;
        }
        self
    }

    pub(crate) const fn keys(mut self, first: usize, span: Span, access: Access) -> Self {
        let free = if self.key_specs[0].is_none() { 0 } else { 1 };
        self.key_specs[free] = Some(KeySpec { first, span, access });
        self
    }

    /// The first argument is a key. A second use makes the second argument one too.
    pub(crate) const fn key(self, access: Access) -> Self {
        self.keys(if self.key_specs[0].is_none() { 1 } else { 2 }, Span::One, access)
    }

    /// Every argument is a key.
    pub(crate) const fn all_keys(self, access: Access) -> Self {
        self.keys(1, Span::Rest { step: 1, last: -1 }, access)
    }

    pub(crate) const fn access_for(mut self, access_for: fn(Args<'_>) -> Access) -> Self {
        self.access_for = Some(access_for);
        self
    }

    pub(crate) const fn channels(mut self, channels: Channels) -> Self {
        self.channels = channels;
        self
    }

    pub(crate) const fn stores(mut self, stores: Stores) -> Self {
        self.stores = stores;
        self
    }

    pub(crate) const fn secret_from(mut self, first: usize) -> Self {
        self.secret_from = first;
        self
    }

    pub(crate) const fn with(mut self, subcommands: &'static [Command]) -> Self {
        self.subcommands = subcommands;
        self
    }

    pub(crate) const fn summary(mut self, summary: &'static str) -> Self {
        self.summary = summary;
        self
    }

    pub(crate) fn key_specs(&self) -> impl Iterator<Item = &KeySpec> {
        self.key_specs.iter().flatten()
    }

    /// The keys in a request, as far as they can be told.
    pub(crate) fn keys_in<'a>(&self, args: Args<'a>) -> impl Iterator<Item = (&'a [u8], Access)> {
        self.key_specs().flat_map(move |spec| {
            let access = self.access_for.map_or(spec.access, |access_for| access_for(args));
            spec.positions(args).into_iter().flatten().map(move |at| (args[at], access))
        })
    }

    /// The arguments as MONITOR and SLOWLOG may show them.
    pub(crate) fn redacted<'a>(&self, args: Args<'a>) -> impl ExactSizeIterator<Item = &'a [u8]> {
        args.iter()
            .enumerate()
            .map(|(at, arg)| if at < self.secret_from { *arg } else { b"(redacted)" })
    }

    #[inline]
    pub(crate) fn accepts(&self, arguments: usize) -> bool {
        let stated = self.arity.unsigned_abs() as usize;
        if self.arity < 0 { arguments >= stated } else { arguments == stated }
    }

    /// The name without its parent's.
    pub(crate) fn own_name(&self) -> &'static str {
        self.name.rsplit('|').next().unwrap_or(self.name)
    }
}

/// The commands of one file.
pub(crate) struct Family {
    /// Redis's name for the group, as COMMAND DOCS gives it.
    pub group: &'static str,
    /// The ACL category that all its commands share.
    pub category: Option<&'static str>,
    pub title: &'static str,
    pub commands: &'static [Command],
}
