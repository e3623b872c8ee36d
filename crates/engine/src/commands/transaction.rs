//! MULTI, EXEC and WATCH. A transaction runs at one instant and goes into one log record.

use super::prelude::*;
use crate::effect::{put_bytes, take_bytes};
use crate::keyspace::string_footprint;
use crate::limits::Pace;
use crate::script::Interpreter;

const CONTROL: &[Flags] = &[NO_SCRIPT, FAST, Flags::IMMEDIATE];

#[rustfmt::skip]
pub(super) static FAMILY: Family = Family { group: "transactions", category: Some("transaction"), title: "Transactions", commands: &[
    command("multi", 1, multi).flags(CONTROL)
        .summary("Starts queueing commands."),
    command("exec", 1, exec).flags(&[NO_SCRIPT, Flags::IMMEDIATE])
        .summary("Runs the queued commands, unless a watched key has changed."),
    command("discard", 1, discard).flags(CONTROL)
        .summary("Drops the queued commands."),
    command("watch", -2, watch).flags(CONTROL).all_keys(Access::PEEK)
        .summary("Makes the next EXEC depend on keys staying unchanged."),
    command("unwatch", 1, unwatch).flags(&[NO_SCRIPT, FAST])
        .summary("Forgets the watched keys."),
]};

#[derive(Default)]
pub(crate) struct Transaction {
    /// Each command with the number of its arguments.
    commands: Vec<(&'static Command, usize)>,
    /// The arguments of all of them, end to end.
    arguments: Vec<u8>,
    argument_count: usize,
    /// A command was refused, so EXEC will be too.
    doomed: bool,
}

impl std::fmt::Debug for Transaction {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_list().entries(self.commands.iter().map(|(queued, _)| queued.name)).finish()
    }
}

impl Transaction {
    pub(crate) fn len(&self) -> usize {
        self.commands.len()
    }

    pub(crate) fn footprint(&self) -> usize {
        self.arguments.len() + size_of_val(&*self.commands)
    }

    pub(crate) fn pace(&self, scripts: &dyn Interpreter) -> Pace {
        const WORTH_READING_BYTES: usize = 64 << 10;
        if self.arguments.len() > WORTH_READING_BYTES {
            return Pace::Unknown;
        }
        let mut pace = Pace::Quick;
        self.for_each(|command, args| pace = pace.max(super::pace(scripts, command, args)));
        pace
    }

    fn for_each(&self, mut visit: impl FnMut(&'static Command, Args<'_>)) {
        let (mut rest, mut args) = (&self.arguments[..], Vec::new());
        for &(command, count) in &self.commands {
            args.clear();
            args.extend((0..count).map(|_| take_bytes(&mut rest).expect("queued whole")));
            visit(command, &args);
        }
    }

    /// Refuses, before anything is written, a transaction whose new data will not fit. It counts
    /// only the growth that the arguments make plain, so that it never refuses a renewal.
    fn admit(&self, cx: &mut Call<'_>) -> Result {
        const MOST_OVERHEAD_PER_KEY: usize = 128;
        let at_most = self.arguments.len() + self.argument_count * MOST_OVERHEAD_PER_KEY;
        if cx.keys.memory.fits_under_cap(at_most) {
            return Ok(());
        }
        let (mut db, mut grown, mut freed, mut peak) = (cx.db, 0, 0, 0);
        self.for_each(|command, args| {
            if command.name == "select" {
                db = database(args[1]).unwrap_or(db);
            }
            for spec in command.key_specs() {
                for at in spec.positions(args).into_iter().flatten() {
                    let held = cx.keys.find(db, args[at]).footprint();
                    let needed = match command.stores {
                        Stores::Nothing => 0,
                        Stores::String(offset) => string_footprint(
                            args[at].len(),
                            args.get(at + offset).map_or(0, |it| it.len()),
                            b"",
                        ),
                        Stores::Rest => {
                            string_footprint(0, args[at..].iter().map(|arg| arg.len()).sum(), b"")
                        }
                    };
                    grown += needed.saturating_sub(held);
                    freed += if spec.access == Access::REMOVE { held } else { 0 };
                }
            }
            peak = grown.saturating_sub(freed).max(peak);
        });
        cx.keys.admit(peak).or_else(|error| if cx.keys.make_room() { Ok(()) } else { Err(error) })
    }
}

/// Takes a command from a client that has sent MULTI.
pub(crate) fn offer(cx: &mut Call<'_>, command: &'static Command, args: Args<'_>) {
    if command.flags.contains(Flags::IMMEDIATE) {
        return cx.run(command, args);
    }
    if command.flags.contains(Flags::NO_MULTI) {
        return reject(cx, args, Error::fixed("ERR Command not allowed inside a transaction"));
    }
    if let Some(transaction) = cx.session().transaction.as_mut().filter(|open| !open.doomed) {
        transaction.commands.push((command, args.len()));
        transaction.argument_count += args.len();
        args.iter().for_each(|arg| put_bytes(&mut transaction.arguments, arg));
    }
    cx.out.status("QUEUED");
}

/// Refuses a request before it has run, which also dooms any open transaction.
#[cold]
pub(crate) fn reject(cx: &mut Call<'_>, args: Args<'_>, mut error: Error) {
    if args[0].eq_ignore_ascii_case(b"exec") {
        abandon(cx);
        error = aborted_by(&error);
    } else if let Some(transaction) = &mut cx.session().transaction {
        transaction.doomed = true;
    }
    cx.out.error(error.text());
}

fn aborted_by(cause: &Error) -> Error {
    let cause = cause.text().strip_prefix(b"ERR ").unwrap_or(cause.text());
    Error::new([b"EXECABORT Transaction discarded because of: ", cause].concat())
}

/// Drops any open transaction and all watches.
fn abandon(cx: &mut Call<'_>) {
    let session = &mut cx.host.sessions[cx.client];
    session.transaction = None;
    session.unwatch(cx.keys);
}

fn multi(cx: &mut Call<'_>, _: Args<'_>) -> Result {
    if cx.session().transaction.is_some() {
        return Err(Error::fixed("ERR MULTI calls can not be nested"));
    }
    cx.session().transaction = Some(Transaction::default());
    cx.out.ok();
    Ok(())
}

fn exec(cx: &mut Call<'_>, _: Args<'_>) -> Result {
    let session = &mut cx.host.sessions[cx.client];
    let transaction = session.transaction.take().ok_or(Error::fixed("ERR EXEC without MULTI"))?;
    cx.keys.memory.begin_compound();
    let watched_key_changed = session.unwatch(cx.keys);
    if transaction.doomed {
        return Err(Error::fixed("EXECABORT Transaction discarded because of previous errors."));
    }
    if watched_key_changed {
        cx.out.null_array();
        return Ok(());
    }
    transaction.admit(cx).map_err(|error| aborted_by(&error))?;

    cx.origin = Origin::Transaction;
    cx.out.array(transaction.len());
    transaction.for_each(|command, args| {
        let bytes: usize = args.iter().map(|arg| arg.len()).sum();
        cx.keys.meter.extend_budget(work::QUEUED_ALLOWANCE + bytes as u64);
        cx.keys.meter.charge(work::COMMAND);
        cx.run_if_permitted(command, args);
    });
    Ok(())
}

fn discard(cx: &mut Call<'_>, _: Args<'_>) -> Result {
    if cx.session().transaction.is_none() {
        return Err(Error::fixed("ERR DISCARD without MULTI"));
    }
    abandon(cx);
    cx.out.ok();
    Ok(())
}

fn watch(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let session = &mut cx.host.sessions[cx.client];
    if session.transaction.is_some() {
        return Err(Error::fixed("ERR WATCH inside MULTI is not allowed"));
    }
    Error::check_names(session.watched_keys() + args.len() - 1)?;
    cx.keys.meter.charge(args.len() as u64 * 4 * work::ELEMENT);
    args[1..].iter().for_each(|key| session.watch(cx.keys, cx.db, key));
    cx.out.ok();
    Ok(())
}

fn unwatch(cx: &mut Call<'_>, _: Args<'_>) -> Result {
    cx.host.sessions[cx.client].unwatch(cx.keys);
    cx.out.ok();
    Ok(())
}
