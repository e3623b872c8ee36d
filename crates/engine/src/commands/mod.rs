//! The command table. Each family's file declares its commands beside their code.

mod acl;
mod algebra;
mod args;
mod backup;
mod client;
mod cluster;
mod config;
mod connection;
mod counter;
mod elements;
mod expiry;
mod hash;
mod info;
mod introspection;
mod keys;
mod lease;
mod list;
mod pubsub;
mod scripting;
mod server;
mod set;
mod set_options;
mod sorted;
mod spec;
mod string;
mod tracking;
pub(crate) mod transaction;

use std::sync::LazyLock;

use hashbrown::HashTable;

pub use self::introspection::reference_page;
pub(crate) use self::introspection::{Listed, categories, everything};
use self::spec::Family;
pub(crate) use self::spec::{Channels, Command, Flags};
use crate::Error;
use crate::call::Args;
use crate::limits::Pace;
use crate::script::Interpreter;

/// What every family's file needs.
mod prelude {
    pub(super) use super::args::*;
    pub(super) use super::spec::{
        Access, Command, Family, Flags, Span, Stores, command, container,
    };
    pub(super) use crate::call::{Args, Call, Origin};
    pub(super) use crate::collection::{Collection, Edit, End, Kind};
    pub(super) use crate::keyspace::{DbId, KeyEvent};
    pub(super) use crate::limits::work;
    pub(super) use crate::time::ServerTime;
    pub(super) use crate::{Error, Result};

    pub(super) const WRITE: Flags = Flags::WRITE;
    pub(super) const READ_ONLY: Flags = Flags::READ_ONLY;
    pub(super) const GROWS: Flags = Flags::GROWS;
    pub(super) const FAST: Flags = Flags::FAST;
    pub(super) const COSTLY: Flags = Flags::COSTLY;
    pub(super) const NO_SCRIPT: Flags = Flags::NO_SCRIPT;
    pub(super) const ADMIN: Flags = Flags::ADMIN;
}

static FAMILIES: [&Family; 20] = [
    &lease::lock::FAMILY,
    &lease::cache::FAMILY,
    &lease::once::FAMILY,
    &string::FAMILY,
    &counter::FAMILY,
    &expiry::FAMILY,
    &keys::FAMILY,
    &hash::FAMILY,
    &list::FAMILY,
    &set::FAMILY,
    &sorted::FAMILY,
    &pubsub::FAMILY,
    &transaction::FAMILY,
    &scripting::FAMILY,
    &connection::FAMILY,
    &client::FAMILY,
    &acl::FAMILY,
    &server::FAMILY,
    &cluster::FAMILY,
    &introspection::FAMILY,
];

static BY_NAME: LazyLock<HashTable<&Command>> = LazyLock::new(|| {
    let mut table = HashTable::new();
    let hash = |command: &&Command| name_hash(command.name.as_bytes());
    for (_, command) in all() {
        table.insert_unique(hash(&command), command, hash);
    }
    table
});

/// Every top-level command, with its family.
fn all() -> impl Iterator<Item = (&'static Family, &'static Command)> {
    FAMILIES.iter().flat_map(|family| family.commands.iter().map(move |command| (*family, command)))
}

/// Ignores case, and reads at most four bytes however long the name is. The table is fixed, so a
/// client can do no harm by choosing names that collide.
#[inline]
fn name_hash(name: &[u8]) -> u64 {
    let Some(last) = name.len().checked_sub(1) else { return 0 };
    let sample = [name[0], name[last.min(1)], name[last / 2], name[last]];
    let folded = u64::from(u32::from_le_bytes(sample) | 0x2020_2020) << 8 | (last as u64 & 0xff);
    let mixed = folded.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    mixed ^ (mixed >> 40)
}

#[inline]
fn lookup(name: &[u8]) -> Option<&'static Command> {
    let is_named = |command: &&Command| {
        let lower = command.name.as_bytes();
        lower.len() == name.len()
            && lower.iter().zip(name).all(|(a, b)| *a == b.to_ascii_lowercase())
    };
    BY_NAME.find(name_hash(name), is_named).copied()
}

fn subcommand(parent: &'static Command, name: &[u8]) -> Option<&'static Command> {
    parent.subcommands.iter().find(|child| child.own_name().as_bytes().eq_ignore_ascii_case(name))
}

/// How long a command is likely to run, apart from any that it has queued.
pub(crate) fn pace(scripts: &dyn Interpreter, command: &Command, args: Args<'_>) -> Pace {
    match command.flags {
        flags if flags.contains(Flags::SCRIPT) => scripting::script_pace(scripts, command, args),
        flags if flags.contains(Flags::COSTLY) && !flags.contains(Flags::FAST) => Pace::Unknown,
        _ => Pace::Quick,
    }
}

/// Why a request names nothing that can run.
#[derive(Clone, Copy)]
pub(crate) enum Unresolved {
    Command,
    Subcommand(&'static Command),
    Arity(&'static Command),
}

impl Unresolved {
    pub(crate) fn into_error(self, args: Args<'_>) -> Error {
        match self {
            Self::Command => Error::unknown_command(args),
            Self::Subcommand(parent) => {
                let advice = format!("'. Try {} HELP.", parent.name.to_ascii_uppercase());
                Error::quoting("ERR unknown subcommand '", args[1], &advice)
            }
            Self::Arity(command) => Error::wrong_arity(command.name),
        }
    }
}

#[inline]
pub(crate) fn resolve(args: Args<'_>) -> Result<&'static Command, Unresolved> {
    let mut command = lookup(args[0]).ok_or(Unresolved::Command)?;
    if !command.subcommands.is_empty() && args.len() > 1 {
        command = subcommand(command, args[1]).ok_or(Unresolved::Subcommand(command))?;
    }
    if command.accepts(args.len()) { Ok(command) } else { Err(Unresolved::Arity(command)) }
}
