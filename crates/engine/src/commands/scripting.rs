//! EVAL and its relatives. The interpreter itself is behind `Interpreter`.

use leasehold_resp::{Protocol, Writer};

use super::introspection::help;
use super::keys::is_flush_mode;
use super::prelude::*;
use crate::limits::Pace;
use crate::script::{Interpreter, Invocation, Retention, ScriptAccess, ScriptId};

const RUNS: &[Flags] = &[NO_SCRIPT, Flags::SCRIPT];
const KEYS: Span = Span::Counted { step: 1 };

#[rustfmt::skip]
pub(super) static FAMILY: Family = Family { group: "scripting", category: Some("scripting"), title: "Scripts", commands: &[
    command("eval", -3, |cx, args| eval(cx, args, false)).flags(RUNS).keys(2, KEYS, Access::READ_UPDATE)
        .summary("Runs a Lua script."),
    command("evalsha", -3, |cx, args| evalsha(cx, args, false)).flags(RUNS).keys(2, KEYS, Access::READ_UPDATE)
        .summary("Runs a cached script by its SHA-1."),
    command("eval_ro", -3, |cx, args| eval(cx, args, true)).flags(RUNS).flags(&[READ_ONLY]).keys(2, KEYS, Access::READ)
        .summary("Runs a Lua script that may not write."),
    command("evalsha_ro", -3, |cx, args| evalsha(cx, args, true)).flags(RUNS).flags(&[READ_ONLY]).keys(2, KEYS, Access::READ)
        .summary("Runs a cached script that may not write."),
    container("script", &[
        command("script|load", 3, load).flags(&[NO_SCRIPT])
            .summary("Caches a script and returns its SHA-1."),
        command("script|exists", -3, exists).flags(&[NO_SCRIPT])
            .summary("Tells which scripts are cached."),
        command("script|flush", -2, flush).flags(&[NO_SCRIPT, COSTLY])
            .summary("Empties the script cache."),
        command("script|kill", 2, |_, _| Err(NOT_BUSY)).flags(&[NO_SCRIPT])
            .summary("Answers NOTBUSY: a runaway script is stopped without being asked."),
        command("script|help", 2, help).flags(&[COSTLY])
            .summary("Lists the subcommands."),
    ]).summary("Manages the script cache."),
]};

const NO_SUCH_SCRIPT: Error = Error::fixed("NOSCRIPT No matching script. Please use EVAL.");
const NOT_BUSY: Error = Error::fixed("NOTBUSY No scripts in execution right now.");

fn interpreter<'a>(
    scripts: &'a mut Option<&mut (dyn Interpreter + 'static)>,
) -> &'a mut dyn Interpreter {
    scripts.as_deref_mut().expect("scripts cannot call the script commands")
}

#[inline]
fn script_id(arg: &[u8]) -> Option<ScriptId> {
    let mut id = ScriptId::try_from(arg).ok()?;
    id.make_ascii_lowercase();
    Some(id)
}

/// Splits `numkeys key... arg...` into the keys and the arguments.
#[inline]
fn inputs(args: Args<'_>) -> Result<(Args<'_>, Args<'_>)> {
    let count = usize::try_from(integer(args[2])?);
    let count = count.map_err(|_| Error::fixed("ERR Number of keys can't be negative"))?;
    args[3..].split_at_checked(count).ok_or(Error::TOO_MANY_KEYS)
}

/// What is known of the script that a request would run.
pub(crate) fn script_pace(scripts: &dyn Interpreter, command: &Command, args: Args<'_>) -> Pace {
    let id = if command.name.starts_with("evalsha") {
        script_id(args[1])
    } else {
        Some(scripts.id_of(args[1]))
    };
    id.and_then(|id| scripts.pace(&id)).unwrap_or(Pace::Unknown)
}

fn eval(cx: &mut Call<'_>, args: Args<'_>, read_only: bool) -> Result {
    let inputs = inputs(args)?;
    let id =
        interpreter(&mut cx.scripts).load(args[1], Retention::Evaluated, &mut cx.keys.meter)?;
    run(cx, &id, inputs, read_only)
}

fn evalsha(cx: &mut Call<'_>, args: Args<'_>, read_only: bool) -> Result {
    let id = script_id(args[1]).ok_or(NO_SUCH_SCRIPT)?;
    run(cx, &id, inputs(args)?, read_only)
}

#[inline]
fn run(
    cx: &mut Call<'_>,
    id: &ScriptId,
    (keys, args): (Args<'_>, Args<'_>),
    read_only: bool,
) -> Result {
    const NEAR_THE_CAP: usize = 1 << 20;
    const KEPT_REPLY_BYTES: usize = 64 << 10;
    cx.keys.meter.check()?;
    cx.keys.memory.begin_compound();
    if !cx.keys.memory.fits_under_cap(NEAR_THE_CAP) {
        // A release may create a key before it reads the lock. Seeing the lock opens the reserve.
        keys.iter().for_each(|key| _ = cx.keys.find(cx.db, key));
    }

    let mut replies = std::mem::replace(&mut cx.host.script_replies, Writer::with_limit(0));
    replies.protocol = Protocol::Resp2;
    let (client, db) = (cx.client, cx.db);
    let engine =
        ScriptAccess { keys: cx.keys, host: cx.host, replies: &mut replies, client, db, read_only };
    let ran = interpreter(&mut cx.scripts).run(id, Invocation { keys, args, out: cx.out, engine });
    replies.truncate(0);
    replies.bytes_mut().shrink_to(KEPT_REPLY_BYTES);
    cx.host.script_replies = replies;
    ran.unwrap_or(Err(NO_SUCH_SCRIPT))
}

fn load(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    cx.out.bulk(interpreter(&mut cx.scripts).load(
        args[2],
        Retention::Loaded,
        &mut cx.keys.meter,
    )?);
    Ok(())
}

fn exists(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let scripts = interpreter(&mut cx.scripts);
    cx.out.array(args.len() - 2);
    for arg in &args[2..] {
        cx.out.integer(script_id(arg).is_some_and(|id| scripts.pace(&id).is_some()));
    }
    Ok(())
}

fn flush(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    if !is_flush_mode(&args[2..]) {
        return Err(Error::fixed("ERR SCRIPT FLUSH only support SYNC|ASYNC option"));
    }
    interpreter(&mut cx.scripts).flush();
    cx.out.ok();
    Ok(())
}
