//! The context in which a command runs.

use std::collections::{BTreeSet, VecDeque};

use leasehold_resp::Writer;

use crate::commands::{Command, Flags};
use crate::keyspace::{DbId, Keyspace};
use crate::limits::work;
use crate::script::Interpreter;
use crate::session::{Blocked, ClientKey, Session, Sessions};
use crate::time::ServerTime;
use crate::{Error, Event, Result, Settings};

pub(crate) type Args<'a> = &'a [&'a [u8]];

/// The engine's state apart from its keys and scripts.
#[derive(Debug)]
pub(crate) struct Host {
    pub settings: Settings,
    pub sessions: Sessions,
    pub events: VecDeque<Event>,
    pub timeouts: BTreeSet<(ServerTime, ClientKey)>,
    pub started_at: ServerTime,
    pub commands_run: u64,
    pub counters: crate::Counters,
    /// Where commands that a script calls write their replies. It is kept to save allocations.
    pub script_replies: Writer,
}

impl Host {
    /// Ends a client's wait, with `reply` or else the one for a timeout.
    pub(crate) fn unblock(&mut self, client: ClientKey, reply: Option<Vec<u8>>) -> bool {
        let Some(blocked) = self.sessions[client].blocked.take() else { return false };
        self.timeouts.remove(&(blocked.until, client));
        self.events.push_back(Event::Unblocked { client, reply: reply.unwrap_or(blocked.reply) });
        true
    }
}

/// What the connection does after a command.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    Continue,
    /// Run nothing more for this client until `Event::Unblocked`.
    Block,
    /// Close once the replies so far are sent.
    Close,
}

pub(crate) struct Call<'a> {
    pub keys: &'a mut Keyspace,
    pub host: &'a mut Host,
    /// `None` inside a script.
    pub scripts: Option<&'a mut (dyn Interpreter + 'static)>,
    pub out: &'a mut Writer,
    pub client: ClientKey,
    pub db: DbId,
    /// Inside a script or an EXEC, where nothing blocks.
    pub nested: bool,
    pub flow: Flow,
}

impl Call<'_> {
    #[inline]
    pub(crate) fn session(&mut self) -> &mut Session {
        &mut self.host.sessions[self.client]
    }

    /// Runs a command and leaves exactly one reply. An error takes back what it had written.
    #[inline]
    pub(crate) fn run(&mut self, command: &Command, args: Args<'_>) {
        let start = self.out.bytes().len();
        self.host.commands_run += 1;
        if let Err(error) = self.admit(command).and_then(|()| (command.run)(self, args)) {
            if !self.out.overflowed() {
                self.out.truncate(start);
            }
            self.out.error(error.text());
        }
        self.keys.meter.charge_bytes(self.out.bytes().len() - start);
    }

    #[inline]
    fn admit(&mut self, command: &Command) -> Result {
        if command.flags.contains(Flags::COSTLY) {
            self.keys.meter.check()?;
            self.keys.meter.charge(work::COSTLY_COMMAND);
        }
        // A script or an EXEC goes into one record, which is held in memory until it is written.
        if self.nested
            && command.flags.contains(Flags::WRITE)
            && self.keys.unlogged_bytes() > self.host.settings.max_record_bytes
        {
            return Err(Error::fixed(
                "OOM one script or transaction wrote more than fits in memory",
            ));
        }
        Ok(())
    }

    /// Holds the client until `until`, and then gives it what `reply` wrote.
    pub(crate) fn block(&mut self, until: ServerTime, reply: impl FnOnce(&mut Writer)) {
        if self.nested {
            return reply(self.out);
        }
        let mut later = Writer::default();
        later.protocol = self.out.protocol;
        reply(&mut later);
        self.session().blocked = Some(Blocked { until, reply: later.into_bytes() });
        self.host.timeouts.insert((until, self.client));
        self.flow = Flow::Block;
    }
}
