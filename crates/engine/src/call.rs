//! The context in which a command runs, and what happens around every command.

use leasehold_resp::Writer;

use crate::acl::Denial;
use crate::collection::Kind;
use crate::commands::{Command, Flags};
use crate::host::{Blocked, Host, Retry, Wants};
use crate::keyspace::{Cause, DbId, KeyEvent, Keyspace, Mark, Via};
use crate::script::Interpreter;
use crate::session::{ClientKey, Session};
use crate::time::ServerTime;
use crate::{Error, Result};

pub(crate) type Args<'a> = &'a [&'a [u8]];

/// What the connection does after a command.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    Continue,
    /// Run nothing more for this client until `Event::Unblocked`.
    Block,
    /// Close once the replies so far are sent.
    Close,
    /// It has not run, and needs the leader.
    Relay,
}

/// Where a command came from. Only one straight from a client can block.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    Client,
    Transaction,
    Script,
    /// A blocked command whose key is ready.
    Retry,
}

pub(crate) struct Call<'a> {
    pub keys: &'a mut Keyspace,
    pub host: &'a mut Host,
    /// `None` inside a script.
    pub scripts: Option<&'a mut (dyn Interpreter + 'static)>,
    pub out: &'a mut Writer,
    pub client: ClientKey,
    pub db: DbId,
    pub origin: Origin,
    pub flow: Flow,
}

impl Call<'_> {
    #[inline]
    pub(crate) fn session(&mut self) -> &mut Session {
        &mut self.host.sessions[self.client]
    }

    /// Checks the client's permissions. The refusal does not repeat a key or a channel.
    #[inline]
    pub(crate) fn permit(&mut self, command: &Command, args: Args<'_>) -> Result {
        let user = &self.host.sessions[self.client].user;
        user.check(command, args, &mut self.keys.meter).map_err(|denial| {
            let code =
                if self.origin == Origin::Script { "ERR ACL failure in script:" } else { "NOPERM" };
            Error::new(match denial {
                Denial::Command => format!(
                    "{code} User {} has no permissions to run the '{}' command",
                    user.name, command.name
                ),
                Denial::Key(_) => format!("{code} No permissions to access a key"),
                Denial::Channel(_) => format!("{code} No permissions to access a channel"),
            })
        })
    }

    /// For a command that was permitted earlier, since the rules may have changed.
    pub(crate) fn run_if_permitted(&mut self, command: &Command, args: Args<'_>) {
        match self.permit(command, args) {
            Ok(()) => self.run(command, args),
            Err(error) => self.out.error(error.text()),
        }
    }

    /// Runs a command and leaves its reply. An error takes back what it had written.
    #[inline]
    pub(crate) fn run(&mut self, command: &Command, args: Args<'_>) {
        let (start, is_script) = (self.out.bytes().len(), command.flags.contains(Flags::SCRIPT));
        self.host.commands_run += 1;
        if command.flags.contains(Flags::WRITE) {
            self.keys.history.cause = self.cause(command);
        } else if command.flags.contains(Flags::NO_AUTH) {
            // These are the commands that log a client in or out.
            self.host.retire_author(self.client);
        }
        if is_script {
            // A monitor sees a script before the commands that it calls.
            self.feed_monitors(command, args);
        }
        while let Err(error) = self.admit(command).and_then(|()| (command.run)(self, args)) {
            if !self.out.overflowed() {
                self.out.truncate(start);
            }
            // A command that is refused for memory has changed nothing, so it can run again.
            if is_script || error != Error::OUT_OF_MEMORY || !self.keys.make_room() {
                self.out.error(error.text());
                break;
            }
        }
        self.keys.meter.charge_bytes(self.out.bytes().len() - start);
        if !is_script && (self.keys.notices.is_wanted() || !self.host.monitors.is_empty()) {
            self.tell_listeners(command, args);
        }
    }

    #[inline(always)]
    fn cause(&mut self, command: &Command) -> Cause {
        let (via, mark) = match self.origin {
            Origin::Client => (Via::Request, Mark::Plain),
            Origin::Script => (Via::Script, Mark::Scripted),
            Origin::Retry => (Via::Queue, Mark::Plain),
            Origin::Transaction if self.host.sessions[self.client].last_command == "exec" => {
                (Via::Transaction, Mark::Plain)
            }
            Origin::Transaction => (Via::Guard, Mark::Plain),
        };
        let author = self.host.author_of(self.client);
        Cause { command: command.name, author, via, mark, is_break: false }
    }

    #[inline]
    fn admit(&mut self, command: &Command) -> Result {
        if command.flags.contains(Flags::COSTLY) {
            self.keys.meter.check()?;
        }
        // A script or an EXEC goes into one record, which is held in memory until it is written.
        if self.origin != Origin::Client
            && command.flags.contains(Flags::WRITE)
            && self.keys.unlogged_bytes() > self.host.settings.max_record_bytes
        {
            return Err(Error::fixed(
                "OOM one script or transaction wrote more than fits in memory",
            ));
        }
        Ok(())
    }

    fn tell_listeners(&mut self, command: &Command, args: Args<'_>) {
        self.feed_monitors(command, args);
        let read = || command.keys_in(args).filter(|_| command.flags.contains(Flags::READ_ONLY));
        if self.keys.notices.classes.intersects(KeyEvent::MISS.0) {
            for (key, _) in read() {
                if self.keys.peek(self.db, key).is_none() {
                    self.keys.notices.event(self.db, key, KeyEvent::MISS);
                }
            }
        }
        // Changes come first, so that a lapse which this read caused does not use up the read.
        self.host.deliver_notices(self.keys);
        if self.session().tracking.as_ref().is_some_and(|tracking| tracking.remembers_reads()) {
            read().for_each(|(key, _)| self.host.remember_read(self.keys, self.client, key));
        }
    }

    /// Holds the client until `until`, and then gives it what `reply` wrote.
    pub(crate) fn block(
        &mut self,
        until: ServerTime,
        retry: Option<Retry>,
        reply: impl FnOnce(&mut Writer),
    ) {
        if self.origin != Origin::Client {
            return reply(self.out);
        }
        let mut later = Writer::new(self.out.protocol);
        reply(&mut later);
        let blocked = Blocked { until, reply: later.into_bytes(), is_silent: false, retry };
        self.host.begin_wait(self.keys, self.client, blocked);
        self.flow = Flow::Block;
    }

    /// Holds the client, and runs the command again when one of `args[keys]` may have what it `wants`.
    pub(crate) fn block_on_keys(
        &mut self,
        until: ServerTime,
        wants: Wants,
        args: Args<'_>,
        keys: std::ops::Range<usize>,
        refused: fn(&mut Writer),
    ) -> Result {
        if self.origin == Origin::Retry {
            // It keeps its place.
            let blocked = self.session().blocked.as_mut();
            blocked.and_then(|it| it.retry.as_mut()).expect("it is waiting").wants = wants;
            self.flow = Flow::Block;
            return Ok(());
        }
        let (ticket, since, db) = (self.host.commands_run, self.keys.now.server, self.db);
        let args = args.iter().map(|arg| Box::from(*arg)).collect();
        let retry = Retry { ticket, since, db, args, keys, wants };
        self.keys.admit(retry.capped_bytes())?;
        self.block(until, Some(retry), refused);
        Ok(())
    }

    pub(crate) fn block_for_element(
        &mut self,
        until: ServerTime,
        kind: Kind,
        args: Args<'_>,
        keys: std::ops::Range<usize>,
    ) -> Result {
        self.block_on_keys(until, Wants::Element(kind), args, keys, Writer::null_array)
    }
}
