//! The bridge to Luau's C API, and the only unsafe code in Leasehold.
//!
//! # Safety argument
//!
//! - A `Stack` exists only inside a protected call, so any API call may throw. Luau throws C++
//!   exceptions, which cross our `C-unwind` frames and run their destructors.
//! - Positions are positive. Luau reads one past the top as nil and grows the stack on a push.
//!   What it does not check, that a table is a table and that operands exist, is asserted here.
//! - Bytes borrowed from a Lua string borrow the `Stack`, and all that could unanchor the string
//!   needs `&mut Stack`. Luau never moves strings.
//! - `Shared` outlives the state and is only ever used through `&`, on one thread.
//! - The engine is lent to scripts for the length of `Stack::call`, and a native function takes it
//!   out of `Shared` while it runs, so there is one live `&mut` to it at a time.
//! - Only bytecode that was just compiled from text is loaded.

mod compile;
mod hooks;
mod stack;

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ptr::NonNull;
use std::rc::Rc;

use leasehold_engine::ScriptAccess;
use mlua_sys::{self as ffi, lua_State};

use self::hooks::{allocate, on_error, on_instruction, on_interrupt, run_job};
pub(crate) use self::stack::{At, Stack, Value};
use crate::budget::Budget;

/// Luau's own pages are no larger than this.
const LARGE_BLOCK: usize = 32 << 10;
/// How much garbage a script may leave behind before a full collection.
const GARBAGE_ALLOWANCE: usize = 4 << 20;

/// These two stay at the bottom of the main thread's stack.
const ERROR_HANDLER: c_int = 1;
const TRAMPOLINE: c_int = 2;

/// The error value is on top of the stack.
pub(crate) struct Raised;

/// A Rust function that scripts can call. It returns how many results it pushed.
pub(crate) type Native = fn(&mut Stack<'_>, Option<&mut ScriptAccess<'_>>) -> Result<u8, Raised>;

#[derive(Debug)]
pub(crate) enum Failure {
    Raised { message: Vec<u8>, line: i32 },
    OutOfMemory,
    OutOfWork,
}

/// A value that the collector must keep until `Vm::unpin`.
pub(crate) struct Pinned(c_int);

/// What Luau's callbacks need.
#[derive(Default)]
struct Shared {
    budget: Budget,
    heap: Cell<usize>,
    heap_limit: Cell<usize>,
    callbacks: Cell<Option<NonNull<ffi::lua_Callbacks>>>,
    engine: Cell<Option<NonNull<c_void>>>,
    job: Cell<Option<NonNull<c_void>>>,
    error_line: Cell<i32>,
    strings_pushed: Cell<u8>,
}

type Job<'a> = &'a mut dyn FnMut(&mut Stack<'_>) -> Result<(), Raised>;

pub(crate) struct Vm {
    state: *mut lua_State,
    shared: Rc<Shared>,
    heap_after_collection: usize,
}

impl Vm {
    /// A state with Luau's standard libraries, not yet sandboxed.
    pub fn new(heap_limit: usize) -> Self {
        assert!(heap_limit >= 1 << 20, "the libraries alone need most of a megabyte");
        let shared = Rc::new(Shared { heap_limit: heap_limit.into(), ..Shared::default() });
        let data = Rc::as_ptr(&shared).cast_mut().cast();
        // SAFETY: `data` outlives the state. Nothing here throws, given the room asserted above.
        let state = unsafe {
            let state = ffi::lua_newstate(allocate, data);
            assert!(!state.is_null(), "no memory for Lua");
            let callbacks = ffi::lua_callbacks(state);
            (*callbacks).userdata = data;
            (*callbacks).interrupt = Some(on_interrupt);
            shared.callbacks.set(NonNull::new(callbacks));
            // This costs one test per instruction until a `debugstep` callback is set.
            ffi::lua_singlestep(state, 1);
            ffi::luaL_openlibs(state);
            ffi::lua_settop(state, 0);
            ffi::lua_pushcfunction(state, on_error);
            ffi::lua_pushcfunction(state, run_job);
            state
        };
        Self { state, shared, heap_after_collection: 0 }
    }

    pub fn heap_bytes(&self) -> usize {
        self.shared.heap.get()
    }

    /// Lifts the memory limit for a little work of our own, which must not fail.
    pub fn housekeep<T>(&mut self, mut job: impl FnMut(&mut Stack<'_>) -> T) -> T {
        let shared = Rc::clone(&self.shared);
        let _unlimited = Swapped::new(&shared.heap_limit, isize::MAX as usize / 2);
        self.protect(u64::MAX, 0, |stack| Ok(job(stack))).0.expect("the system is out of memory")
    }

    /// Runs `job` with errors caught and `work` to spend, and returns what it spent too.
    #[inline]
    pub fn protect<T>(
        &mut self,
        work: u64,
        source_len: usize,
        mut job: impl FnMut(&mut Stack<'_>) -> Result<T, Raised>,
    ) -> (Result<T, Failure>, u64) {
        let mut result = None;
        let mut job: Job<'_> = &mut |stack| job(stack).map(|value| result = Some(value));
        self.shared.job.set(Some(NonNull::from(&mut job).cast()));
        self.shared.budget.restart(work, source_len);
        self.shared.choose_stepping();
        // SAFETY: the two functions are where `new` left them, and pushing into the room that
        // every stack starts with does not throw.
        let status = unsafe {
            ffi::lua_pushvalue(self.state, TRAMPOLINE);
            ffi::lua_pcall(self.state, 0, 0, ERROR_HANDLER)
        };
        let result = result.ok_or_else(|| self.take_failure(status));
        (result, self.shared.budget.spent())
    }

    /// Whether the latest job made or was given anything large.
    #[inline]
    pub fn saw_large_block(&self) -> bool {
        self.shared.budget.saw_large_block()
    }

    /// Whether there may be enough garbage to call `collect`. Luau does not collect when it meets
    /// its limit, so one script's garbage would otherwise fail the next.
    #[inline]
    pub fn wants_collection(&self) -> bool {
        let room = self.shared.heap_limit.get().saturating_sub(self.heap_after_collection);
        let allowance = (self.heap_after_collection + GARBAGE_ALLOWANCE).min(room / 4);
        self.heap_bytes() > self.heap_after_collection + allowance
    }

    pub fn unpin(&mut self, values: impl IntoIterator<Item = Pinned>) {
        for Pinned(reference) in values {
            // SAFETY: the reference came from `lua_ref` and is given up once. This does not throw.
            unsafe { ffi::lua_unref(self.state, reference) };
        }
    }

    #[cold]
    fn take_failure(&mut self, status: c_int) -> Failure {
        // Neither reading a string nor popping throws.
        let mut stack = Stack { state: self.state, shared: &self.shared };
        let message = stack.string(stack.top()).unwrap_or_default().to_vec();
        stack.pop(1);
        match status {
            _ if self.shared.budget.is_exhausted() => Failure::OutOfWork,
            ffi::LUA_ERRMEM => Failure::OutOfMemory,
            // Our handler failed in turn, as it does when there is no stack left to call it.
            ffi::LUA_ERRERR => Failure::Raised { message: b"ERR stack overflow".into(), line: 0 },
            _ => Failure::Raised { message, line: self.shared.error_line.get() },
        }
    }

    #[cold]
    pub fn collect(&mut self) {
        // SAFETY: a job is in protected mode.
        self.housekeep(|stack| unsafe { ffi::lua_gc(stack.state, ffi::LUA_GCCOLLECT, 0) });
        self.heap_after_collection = self.heap_bytes();
    }
}

impl Drop for Vm {
    fn drop(&mut self) {
        self.shared.callbacks.take();
        // SAFETY: the state is ours, and `shared` is dropped after it.
        unsafe { ffi::lua_close(self.state) }
    }
}

impl Shared {
    /// # Safety
    /// `state` belongs to a `Vm` that outlives `'a`.
    #[inline]
    unsafe fn of<'a>(state: *mut lua_State) -> &'a Self {
        // SAFETY: `Vm::new` stored this pointer.
        unsafe { &*(*ffi::lua_callbacks(state)).userdata.cast() }
    }

    #[inline]
    fn choose_stepping(&self) {
        if let Some(callbacks) = self.callbacks.get() {
            let hook = self.budget.needs_every_instruction().then_some(on_instruction as _);
            // SAFETY: the callbacks live as long as the state, and Luau allows setting them at will.
            unsafe { (*callbacks.as_ptr()).debugstep = hook };
        }
    }

    #[inline]
    fn note_block(&self, len: usize) {
        if len > LARGE_BLOCK {
            self.budget.note_block(len);
            self.choose_stepping();
        }
    }
}

/// Puts a cell's old value back when dropped, even by an exception.
struct Swapped<'a, T: Copy>(&'a Cell<T>, T);

impl<'a, T: Copy> Swapped<'a, T> {
    #[inline]
    fn new(cell: &'a Cell<T>, value: T) -> Self {
        Self(cell, cell.replace(value))
    }
}

impl<T: Copy> Drop for Swapped<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.0.set(self.1);
    }
}
