//! Lua scripts, run by Luau in a sandbox.
//!
//! A script sees Lua 5.1's safe libraries and the `redis` table, all frozen, so nothing carries
//! over from one run to the next. It is stopped when it runs out of work budget or memory.

mod budget;
mod cache;
mod convert;
mod dialect;
mod library;
#[allow(unsafe_code)]
mod vm;

use leasehold_engine::{
    Error, Interpreter, Invocation, MAX_SCRIPT_BYTES, Meter, Pace, Result, Retention, ScriptId,
    work,
};
use sha1::{Digest, Sha1};

use crate::cache::{Cache, Script};
use crate::vm::{Failure, Pinned, Value, Vm};

/// What compiling a byte of source costs.
const WORK_PER_SOURCE_BYTE: u64 = 100;

pub struct Sandbox {
    vm: Vm,
    cache: Cache,
    /// The KEYS and ARGV tables, refilled for each run to save making new ones.
    inputs: Option<[Pinned; 2]>,
}

const INPUT_NAMES: [&std::ffi::CStr; 2] = [c"KEYS", c"ARGV"];

impl Sandbox {
    /// A sandbox whose scripts, cached and running, may hold `memory` bytes between them.
    pub fn new(memory: usize) -> Self {
        let mut vm = Vm::new(memory);
        library::install(&mut vm);
        Self { vm, cache: Cache::new(memory / 4), inputs: None }
    }

    fn compile(&mut self, source: &[u8], retention: Retention) -> Result<Script> {
        let (shebang, source) = dialect::split_shebang(source)?;
        let compiled = self.vm.protect(work::BUDGET, source.len(), |stack| {
            let size = stack.load(c"@user_script", source)?;
            Ok((stack.pin(), size))
        });
        self.tidy(&compiled.0, false);
        let (function, size) = compiled.0.map_err(|failure| match failure {
            Failure::Raised { message, .. } => {
                let cause = message.strip_prefix(b"ERR ").unwrap_or(&message);
                Error::new([b"ERR Error compiling script (new function): ", cause].concat())
            }
            Failure::OutOfMemory | Failure::OutOfWork => OUT_OF_MEMORY,
        })?;
        Ok(Script::new(function, source.len(), size, retention, shebang))
    }

    fn drop_inputs(&mut self) {
        if let Some(tables) = self.inputs.take() {
            self.vm.unpin(tables);
            self.vm.housekeep(|stack| {
                for name in INPUT_NAMES {
                    stack.push(Value::Nil);
                    stack.set_global(name);
                }
            });
        }
    }

    /// Frees what a job left behind. One that did much may have grown KEYS or ARGV.
    #[inline]
    fn tidy<T>(&mut self, outcome: &std::result::Result<T, Failure>, did_much: bool) {
        let must_collect =
            matches!(outcome, Err(Failure::OutOfMemory)) || self.vm.wants_collection();
        if must_collect || did_much || self.vm.saw_large_block() {
            self.drop_inputs();
        }
        if must_collect {
            self.vm.collect();
        }
    }
}

const OUT_OF_MEMORY: Error = Error::fixed("ERR script stopped at the memory limit for scripts");

impl Interpreter for Sandbox {
    fn load(&mut self, source: &[u8], retention: Retention, meter: &mut Meter) -> Result<ScriptId> {
        if source.len() > MAX_SCRIPT_BYTES {
            return Err(Error::new(format!(
                "ERR a script cannot be over {MAX_SCRIPT_BYTES} bytes"
            )));
        }
        let id = sha1_hex(source);
        if let Some(script) = self.cache.get(&id) {
            script.retention = script.retention.max(retention);
            return Ok(id);
        }
        meter.check()?;
        meter.charge(work::SETUP + source.len() as u64 * WORK_PER_SOURCE_BYTE);
        let script = self.compile(source, retention)?;
        self.vm.unpin(self.cache.insert(id, script));
        Ok(id)
    }

    fn id_of(&self, source: &[u8]) -> ScriptId {
        sha1_hex(&source[..source.len().min(MAX_SCRIPT_BYTES + 1)])
    }

    fn pace(&self, id: &ScriptId) -> Option<Pace> {
        self.cache.pace(id)
    }

    fn run(&mut self, id: &ScriptId, run: Invocation<'_>) -> Option<Result> {
        const FEW_INPUTS: usize = 32;
        const LITTLE_WORK: u64 = 10_000;
        let script = self.cache.get(id)?;
        let [keys_table, args_table] = self.inputs.get_or_insert_with(|| {
            self.vm.housekeep(|stack| {
                INPUT_NAMES.map(|name| {
                    stack.push(Value::Table);
                    let table = stack.pin();
                    stack.set_global(name);
                    table
                })
            })
        });
        let Invocation { keys, args, out, mut engine } = run;
        if let Some(Err(error)) =
            script.shebang.map(|it| engine.declare(it.no_writes, it.allow_oom))
        {
            return Some(Err(error));
        }
        let spent_before = engine.meter().spent();
        let (outcome, spent) = self.vm.protect(engine.meter().left(), script.source_len, |stack| {
            stack.refill(keys_table, keys);
            stack.refill(args_table, args);
            stack.push_pinned(&script.function);
            stack.call(0, Some(&mut engine));
            Ok(convert::write_reply(stack, *engine.protocol(), out))
        });
        // Filling the heap takes time that no step counts.
        engine.meter().charge(if matches!(outcome, Err(Failure::OutOfMemory)) {
            spent.max(work::LONG)
        } else {
            spent
        });
        script.pace = if engine.meter().spent() - spent_before < work::LONG {
            Pace::Quick
        } else {
            Pace::Slow
        };
        self.tidy(&outcome, spent > LITTLE_WORK || keys.len() + args.len() > FEW_INPUTS);
        Some(outcome.unwrap_or_else(|failure| {
            Err(match failure {
                Failure::OutOfMemory => OUT_OF_MEMORY,
                Failure::OutOfWork => Error::TOO_MUCH_WORK,
                Failure::Raised { message, line } => {
                    let place = format!(", on @user_script:{line}.");
                    Error::new([&message, &b" script: "[..], id, place.as_bytes()].concat())
                }
            })
        }))
    }

    fn flush(&mut self) {
        self.vm.unpin(self.cache.clear());
    }

    fn usage(&self) -> (usize, usize) {
        (self.cache.len(), self.vm.heap_bytes())
    }
}

fn sha1_hex(bytes: &[u8]) -> ScriptId {
    let digest = Sha1::digest(bytes);
    let nibble =
        |at: usize| if at.is_multiple_of(2) { digest[at / 2] >> 4 } else { digest[at / 2] & 15 };
    std::array::from_fn(|at| b"0123456789abcdef"[usize::from(nibble(at))])
}
