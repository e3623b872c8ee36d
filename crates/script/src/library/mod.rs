//! The native half of what scripts can call. The Lua files here are the other half.

mod json;
mod msgpack;
pub(crate) mod tables;

use std::borrow::Cow;
use std::ffi::CStr;

use leasehold_engine::{Error, MAX_SCRIPT_BYTES, REDIS_VERSION, ScriptAccess, work};
use leasehold_resp::Protocol;
use smallvec::SmallVec;

use crate::convert::{push_reply, push_tagged, spell};
use crate::vm::{At, Native, Raised, Stack, Value, Vm};
use crate::{WORK_PER_SOURCE_BYTE, sha1_hex};

type Outcome = Result<u8, Raised>;
/// `None` while a script is being loaded.
type Engine<'a, 'b> = Option<&'a mut ScriptAccess<'b>>;

const NATIVES: [(&CStr, Native); 13] = [
    (c"call", call),
    (c"pcall", |stack, engine| call(stack, engine).or(Ok(1))),
    (c"acl_check_cmd", acl_check_cmd),
    (c"setresp", setresp),
    (c"sha1hex", sha1hex),
    (c"log", log),
    (c"loadstring", loadstring),
    (c"charge", charge),
    (c"json_encode", json::encode),
    (c"json_decode", json::decode),
    (c"msgpack_pack", msgpack::pack),
    (c"msgpack_unpack", msgpack::unpack),
    (c"missing_global", missing_global),
];

/// Turns a fresh state into the sandbox.
pub(crate) fn install(vm: &mut Vm) {
    let (installed, _) = vm.protect(work::BUDGET, 0, |stack| {
        for source in [&include_bytes!("codecs.lua")[..], include_bytes!("sandbox.lua")] {
            stack.load(c"=sandbox", source)?;
            let natives = stack.push_array(0);
            for (name, native) in NATIVES {
                stack.push_native(name, native);
                stack.set_field(natives, name);
            }
            stack.push(Value::Null);
            stack.set_field(natives, c"null");
            stack.push(Value::String(REDIS_VERSION.as_bytes()));
            stack.call(2, None);
        }
        stack.seal_globals();
        Ok(())
    });
    installed.expect("the sandbox's own script runs");
}

fn raise(stack: &mut Stack<'_>, error: &Error) -> Outcome {
    push_tagged(stack, c"err", Value::String(error.text()));
    Err(Raised)
}

/// Raises a plain message, as Lua's own libraries do.
fn fail(stack: &mut Stack<'_>, message: &str) -> Outcome {
    stack.push(Value::String(message.as_bytes()));
    Err(Raised)
}

fn running<'a, 'b>(engine: Engine<'a, 'b>) -> &'a mut ScriptAccess<'b> {
    engine.expect("only a running script calls the redis table")
}

/// Passes the function's arguments to `run` as a command.
#[inline]
fn with_command<T>(
    stack: &Stack<'_>,
    run: impl FnOnce(&[&[u8]]) -> Result<T, Error>,
) -> Result<T, Error> {
    const NONE: &str = "ERR Please specify at least one argument for this redis lib call";
    const WRONG_TYPE: &str = "ERR Lua redis lib command arguments must be strings or integers";
    let places = (1..=stack.top().0).map(At);
    let mut args = SmallVec::<&[u8], 8>::new();
    args.extend(places.clone().map_while(|at| stack.string(at)));
    match args.len() as u32 {
        all if all == stack.top().0 => {
            if all == 0 {
                Err(Error::fixed(NONE))
            } else {
                run(&args)
            }
        }
        _ => {
            let spelled = places.map(|at| match stack.value(at) {
                Value::String(bytes) => Ok(Cow::Borrowed(bytes)),
                Value::Number(number) => Ok(Cow::Owned(spell(number))),
                _ => Err(Error::fixed(WRONG_TYPE)),
            });
            let spelled = spelled.collect::<Result<SmallVec<_, 8>, _>>()?;
            run(&spelled.iter().map(|arg| &**arg).collect::<SmallVec<_, 8>>())
        }
    }
}

fn call(stack: &mut Stack<'_>, engine: Engine<'_, '_>) -> Outcome {
    let engine = running(engine);
    let protocol = *engine.protocol();
    match with_command(stack, |args| engine.call(args)) {
        Err(error) => raise(stack, &error),
        Ok(reply) => {
            push_reply(stack, &mut &*reply, protocol);
            if reply.starts_with(b"-") { Err(Raised) } else { Ok(1) }
        }
    }
}

fn acl_check_cmd(stack: &mut Stack<'_>, engine: Engine<'_, '_>) -> Outcome {
    match with_command(stack, |args| running(engine).may_call(args)) {
        Err(error) => raise(stack, &error),
        Ok(allowed) => {
            stack.push(Value::Boolean(allowed));
            Ok(1)
        }
    }
}

fn setresp(stack: &mut Stack<'_>, engine: Engine<'_, '_>) -> Outcome {
    let is_resp3 = stack.value(At(1)) == Value::Number(3.0);
    *running(engine).protocol() = if is_resp3 { Protocol::Resp3 } else { Protocol::Resp2 };
    Ok(0)
}

fn sha1hex(stack: &mut Stack<'_>, _: Engine<'_, '_>) -> Outcome {
    let digest = sha1_hex(stack.string(At(1)).unwrap_or_default());
    stack.push(Value::String(&digest));
    Ok(1)
}

/// Takes a level and a message. The message is cut short and escaped, so it stays one line of text.
fn log(stack: &mut Stack<'_>, _: Engine<'_, '_>) -> Outcome {
    const LONGEST: usize = 1024;
    const WORK_PER_LINE: u64 = 50_000;
    stack.charge(WORK_PER_LINE);
    let message = stack.string(At(2)).unwrap_or_default();
    let message = message[..message.len().min(LONGEST)].escape_ascii();
    match stack.value(At(1)) {
        Value::Number(3.0..) => tracing::warn!("script: {message}"),
        Value::Number(2.0..) => tracing::info!("script: {message}"),
        _ => tracing::debug!("script: {message}"),
    }
    Ok(0)
}

/// Returns a function, or a message in its place.
fn loadstring(stack: &mut Stack<'_>, _: Engine<'_, '_>) -> Outcome {
    match stack.string(At(1)).filter(|source| source.len() <= MAX_SCRIPT_BYTES).map(<[u8]>::to_vec)
    {
        Some(source) => {
            stack.charge(source.len() as u64 * WORK_PER_SOURCE_BYTE);
            _ = stack.load(c"=loadstring", &source);
        }
        None => stack.push(Value::String(b"the chunk is not a string, or is too long")),
    }
    Ok(1)
}

fn charge(stack: &mut Stack<'_>, _: Engine<'_, '_>) -> Outcome {
    if let Value::Number(work) = stack.value(At(1)) {
        stack.charge(work as u64);
    }
    Ok(0)
}

/// The `__index` of the globals. Luau also looks globals up at load time, and then must get nil.
fn missing_global(stack: &mut Stack<'_>, engine: Engine<'_, '_>) -> Outcome {
    if engine.is_none() {
        return Ok(0);
    }
    let (line, name) = (stack.script_line(), stack.string(At(2)).unwrap_or_default());
    let name = String::from_utf8_lossy(&name[..name.len().min(128)]);
    let text = format!(
        "user_script:{line}: Script attempted to access nonexistent global variable '{name}'"
    );
    fail(stack, &text)
}
