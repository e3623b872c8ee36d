//! The functions that Luau calls back. The parent module has the safety argument.

use std::alloc::{self, Layout};
use std::ffi::{c_int, c_void};
use std::ptr;

use mlua_sys::{self as ffi, lua_State};

use super::{At, Job, Native, Raised, Shared, Stack, Swapped, Value};
use crate::budget::STEP;

pub(super) unsafe extern "C-unwind" fn run_job(state: *mut lua_State) -> c_int {
    // SAFETY: only `protect` can reach this function, and its job is alive until it returns.
    unsafe {
        let shared = Shared::of(state);
        let job = shared.job.take().expect("a job was set").cast::<Job<'_>>().as_mut();
        job(&mut Stack { state, shared }).map_or_else(|Raised| ffi::lua_error(state), |()| 0)
    }
}

pub(super) unsafe extern "C-unwind" fn call_native(state: *mut lua_State) -> c_int {
    // SAFETY: `push_native` stored the upvalue, which scripts cannot reach. The engine pointer is
    // set only while `Stack::call` holds the borrow that it came from.
    unsafe {
        let native = ffi::lua_tolightuserdata(state, ffi::lua_upvalueindex(1));
        let native = std::mem::transmute::<*mut c_void, Native>(native);
        let mut stack = Stack { state, shared: Shared::of(state) };
        let taken = Swapped::new(&stack.shared.engine, None);
        let outcome = native(&mut stack, taken.1.map(|engine| engine.cast().as_mut()));
        assert!(stack.top().0 >= outcome.as_ref().map_or(1, |&results| results.into()));
        outcome.map_or_else(|Raised| ffi::lua_error(state), c_int::from)
    }
}

/// Turns an uncaught error into the text of a reply, while its place can still be seen.
pub(super) unsafe extern "C-unwind" fn on_error(state: *mut lua_State) -> c_int {
    // SAFETY: Luau calls this in protected mode, with the error value as its argument.
    let mut stack = Stack { state, shared: unsafe { Shared::of(state) } };
    stack.shared.error_line.set(stack.script_line());
    let message = crate::convert::error_text(&mut stack, At(1));
    stack.push(Value::String(&message));
    1
}

/// Luau calls this at each loop, call and return, and as a pattern backtracks.
pub(super) unsafe extern "C-unwind" fn on_interrupt(state: *mut lua_State, collector_phase: c_int) {
    // Throwing is allowed anywhere but inside the collector. A script that catches the error
    // meets it again at its next step.
    if collector_phase < 0 {
        // SAFETY: Lua code is running, so there is a protected call above.
        Stack { state, shared: unsafe { Shared::of(state) } }.charge(STEP);
    }
}

pub(super) unsafe extern "C-unwind" fn on_instruction(
    state: *mut lua_State,
    _: *mut ffi::lua_Debug,
) {
    // SAFETY: as for an interrupt.
    unsafe { on_interrupt(state, -1) }
}

pub(super) unsafe extern "C" fn allocate(
    data: *mut c_void,
    block: *mut c_void,
    old_size: usize,
    new_size: usize,
) -> *mut c_void {
    // SAFETY: `data` is the `Shared` given to `lua_newstate`.
    let shared = unsafe { &*data.cast::<Shared>() };
    let heap = (shared.heap.get() - old_size).saturating_add(new_size);
    if new_size > old_size && heap > shared.heap_limit.get() {
        return ptr::null_mut();
    }
    shared.note_block(new_size);
    let layout = |size| Layout::from_size_align(size, 16).expect("the size is under the limit");
    // SAFETY: Luau passes a block with the size it was given, and a size of zero only with null.
    let moved = unsafe {
        match (old_size, new_size) {
            (0, 0) => ptr::null_mut(),
            (0, _) => alloc::alloc(layout(new_size)),
            (_, 0) => {
                alloc::dealloc(block.cast(), layout(old_size));
                ptr::null_mut()
            }
            _ => alloc::realloc(block.cast(), layout(old_size), new_size),
        }
    };
    if new_size == 0 || !moved.is_null() {
        shared.heap.set(heap);
    }
    moved.cast()
}
