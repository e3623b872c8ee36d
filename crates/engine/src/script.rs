//! The seam between the engine and a script interpreter, which lives in a crate of its own.

use leasehold_resp::{Protocol, Writer};

use crate::call::{Call, Flow, Origin};
use crate::commands::{self, Channels, Flags, Unresolved};
use crate::host::Host;
use crate::keyspace::{DbId, Keyspace};
use crate::limits::{Meter, Pace, work};
use crate::session::ClientKey;
use crate::{Error, Result};

/// The SHA-1 of a script's text, in lower-case hex.
pub type ScriptId = [u8; 40];

/// Which scripts go first when the cache is full.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Retention {
    /// Sent with EVAL, so the client has the text at hand.
    Evaluated,
    /// Sent with SCRIPT LOAD.
    Loaded,
}

pub trait Interpreter {
    /// Compiles and caches a script.
    fn load(&mut self, source: &[u8], retention: Retention, meter: &mut Meter) -> Result<ScriptId>;

    fn id_of(&self, source: &[u8]) -> ScriptId;

    /// How a script's runs have gone. `None` if it is not in the cache.
    fn pace(&self, id: &ScriptId) -> Option<Pace>;

    /// Runs a script and writes its reply. `None` if it is not in the cache.
    fn run(&mut self, id: &ScriptId, run: Invocation<'_>) -> Option<Result>;

    fn flush(&mut self);

    /// How many scripts are cached, and how many bytes the interpreter holds.
    fn usage(&self) -> (usize, usize);
}

pub struct Invocation<'a> {
    pub keys: &'a [&'a [u8]],
    pub args: &'a [&'a [u8]],
    pub out: &'a mut Writer,
    pub engine: ScriptAccess<'a>,
}

/// What a running script may do to the engine.
pub struct ScriptAccess<'a> {
    pub(crate) keys: &'a mut Keyspace,
    pub(crate) host: &'a mut Host,
    pub(crate) replies: &'a mut Writer,
    pub(crate) client: ClientKey,
    pub(crate) db: DbId,
    pub(crate) read_only: bool,
}

impl ScriptAccess<'_> {
    /// Runs a command that has at least a name, and returns its encoded reply.
    #[inline]
    pub fn call(&mut self, args: &[&[u8]]) -> Result<&[u8]> {
        let copying: u64 = args.iter().map(|arg| work::KEY + arg.len() as u64).sum();
        self.keys.meter.charge(work::COMMAND + copying);
        self.keys.meter.check()?;
        let command = commands::resolve(args).map_err(|unresolved| match unresolved {
            Unresolved::Arity(_) => {
                Error::fixed("ERR Wrong number of args calling Redis command from script")
            }
            _ => Error::fixed("ERR Unknown Redis command called from script"),
        })?;
        if command.flags.contains(Flags::NO_SCRIPT) {
            return Err(Error::fixed("ERR This Redis command is not allowed from script"));
        }
        self.replies.truncate(0);
        let Self { keys, host, replies: out, client, db, .. } = self;
        let (client, flow) = (*client, Flow::Continue);
        let mut call =
            Call { keys, host, scripts: None, out, client, db: *db, origin: Origin::Script, flow };
        call.permit(command, args)?;
        let publishes =
            command.flags.contains(Flags::PUBSUB) && command.channels == Channels::First;
        if self.read_only && (publishes || command.flags.contains(Flags::WRITE)) {
            return Err(Error::fixed("ERR Write commands are not allowed from read-only scripts."));
        }
        call.run(command, args);
        *db = call.db;
        if self.replies.overflowed() {
            return Err(Error::fixed("ERR the reply is too large for a script's memory"));
        }
        Ok(self.replies.bytes())
    }

    /// Whether the client may run a command, for `redis.acl_check_cmd`.
    pub fn may_call(&mut self, args: &[&[u8]]) -> Result<bool> {
        match commands::resolve(args) {
            Ok(command) => Ok(self.host.sessions[self.client]
                .user
                .check(command, args, &mut self.keys.meter)
                .is_ok()),
            Err(Unresolved::Arity(_)) => {
                Err(Error::fixed("ERR Wrong number of args for redis.acl_check_cmd()"))
            }
            Err(_) => Err(Error::fixed("ERR Invalid command passed to redis.acl_check_cmd()")),
        }
    }

    /// Applies the flags of a script that starts with `#!lua`.
    pub fn declare(&mut self, no_writes: bool, allow_oom: bool) -> Result {
        if self.read_only && !no_writes {
            return Err(Error::fixed(
                "ERR Can not execute a script with write flag using *_ro command.",
            ));
        }
        self.read_only = no_writes;
        if allow_oom {
            self.keys.memory.open_reserve();
        }
        Ok(())
    }

    /// The protocol in which the script sees replies.
    pub fn protocol(&mut self) -> &mut Protocol {
        &mut self.replies.protocol
    }

    #[inline]
    pub fn meter(&mut self) -> &mut Meter {
        &mut self.keys.meter
    }
}
