//! Source to bytecode, with the compiler's shortcuts kept from reaching past the sandbox.

use std::ffi::CStr;

use mlua_sys as ffi;

use crate::dialect::Chunk;

/// The compiler assumes nothing about a global that is assigned, even in dead code. So:
///
/// - `KEYS` and `ARGV` are not looked into at load time, which could run a script's metamethod.
/// - `pcall` is always ours, and libraries that the sandbox took away are not called regardless.
///
/// Being code, this also keeps a script's first comment from setting compiler options.
const PREAMBLE: &[u8] =
    b"if false then KEYS, ARGV, pcall, typeof, rawlen, bit32, buffer, vector = nil end ";

/// Functions that the sandbox took out of its libraries, and that the compiler would call directly.
const REMOVED: [&CStr; 10] = [
    c"math.clamp",
    c"math.isfinite",
    c"math.isinf",
    c"math.isnan",
    c"math.lerp",
    c"math.round",
    c"math.sign",
    c"table.clear",
    c"table.create",
    c"table.unpack",
];

/// The optimiser may make a 4 kB constant of each `..`, outside every limit on memory.
const MAX_FOLDED_JOINS: usize = 256;

/// A compile error is encoded in the bytecode.
pub(super) fn compile(chunk: &Chunk) -> Vec<u8> {
    let mut removed = [std::ptr::null(); REMOVED.len() + 1];
    removed[..REMOVED.len()].copy_from_slice(&REMOVED.map(CStr::as_ptr));
    let mut options = ffi::lua_CompileOptions::default();
    options.optimizationLevel = (chunk.joins <= MAX_FOLDED_JOINS).into();
    options.disabledBuiltins = removed.as_ptr();
    // SAFETY: the list ends in null, and it and its strings outlive the call.
    unsafe { ffi::luau_compile(&[PREAMBLE, &chunk.source].concat(), options) }
}
