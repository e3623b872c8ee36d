//! Luau's value stack behind checks that make it safe to use. The parent module has the argument.

use std::ffi::{CStr, c_int, c_void};
use std::ptr::NonNull;

use leasehold_engine::ScriptAccess;
use mlua_sys::{self as ffi, lua_State};

use super::compile::compile;
use super::hooks::call_native;
use super::{Native, Pinned, Raised, Shared, Swapped};

/// A place on the stack, counted from one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct At(pub u32);

impl At {
    #[inline]
    fn index(self) -> c_int {
        assert!((1..=c_int::MAX as u32).contains(&self.0));
        self.0 as c_int
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Value<'a> {
    Nil,
    Boolean(bool),
    Number(f64),
    String(&'a [u8]),
    Table,
    /// `cjson.null`.
    Null,
    Other,
}

/// The stack of the running native function or job.
pub(crate) struct Stack<'a> {
    pub(super) state: *mut lua_State,
    pub(super) shared: &'a Shared,
}

impl Stack<'_> {
    /// The place of the top value, and so also the number of values.
    #[inline]
    pub fn top(&self) -> At {
        // SAFETY: the state is live.
        At(unsafe { ffi::lua_gettop(self.state) } as u32)
    }

    #[inline]
    pub fn pop(&mut self, count: u32) {
        let rest = self.top().0.checked_sub(count).expect("popping what was pushed");
        // SAFETY: the new top is within the frame.
        unsafe { ffi::lua_settop(self.state, rest as c_int) }
    }

    #[inline]
    pub fn value(&self, at: At) -> Value<'_> {
        let (state, index) = (self.state, at.index());
        // SAFETY: each value is read as its own type, so none is converted in place.
        unsafe {
            match ffi::lua_type(state, index) {
                ffi::LUA_TNIL | ffi::LUA_TNONE => Value::Nil,
                ffi::LUA_TBOOLEAN => Value::Boolean(ffi::lua_toboolean(state, index) != 0),
                ffi::LUA_TNUMBER => Value::Number(ffi::lua_tonumber(state, index)),
                ffi::LUA_TTABLE => Value::Table,
                ffi::LUA_TLIGHTUSERDATA => Value::Null,
                ffi::LUA_TSTRING => {
                    let mut len = 0;
                    let bytes = ffi::lua_tolstring(state, index, &mut len);
                    Value::String(std::slice::from_raw_parts(bytes.cast(), len))
                }
                _ => Value::Other,
            }
        }
    }

    #[inline]
    pub fn string(&self, at: At) -> Option<&[u8]> {
        if let Value::String(bytes) = self.value(at) { Some(bytes) } else { None }
    }

    /// Pushes a value. `Table` is a new, empty one.
    #[inline]
    pub fn push(&mut self, value: Value<'_>) {
        let state = self.state;
        // SAFETY: pushes grow the stack, and a slice's pointer is never null.
        unsafe {
            match value {
                Value::Nil | Value::Other => ffi::lua_pushnil(state),
                Value::Boolean(value) => ffi::lua_pushboolean(state, value.into()),
                Value::Number(value) => ffi::lua_pushnumber(state, value),
                Value::Null => ffi::lua_pushlightuserdata(state, std::ptr::null_mut()),
                Value::Table => ffi::lua_createtable(state, 0, 0),
                Value::String(bytes) => {
                    self.note_string(bytes.len());
                    ffi::lua_pushlstring_(state, bytes.as_ptr().cast(), bytes.len());
                }
            }
        }
    }

    /// Pushes a table with room for `len` elements, and returns its place.
    #[inline]
    pub fn push_array(&mut self, len: usize) -> At {
        // SAFETY: the size is not negative.
        unsafe { ffi::lua_createtable(self.state, len.try_into().unwrap_or(c_int::MAX), 0) };
        self.top()
    }

    pub fn push_native(&mut self, name: &'static CStr, native: Native) {
        // SAFETY: `call_native` reads its one upvalue back as the same type. The name is static.
        unsafe {
            ffi::lua_pushlightuserdata(self.state, native as *mut c_void);
            ffi::lua_pushcclosurek(self.state, call_native, name.as_ptr(), 1, None);
        }
    }

    /// Pushes `table[name]`, ignoring metatables, and returns its place.
    pub fn push_field(&mut self, table: At, name: &CStr) -> At {
        // SAFETY: `table` checks the type.
        unsafe { ffi::lua_rawgetfield(self.state, self.table(table), name.as_ptr()) };
        self.top()
    }

    /// Pushes `table[n]`, ignoring metatables, and returns its place.
    pub fn push_element(&mut self, table: At, n: usize) -> At {
        let n = n.try_into().unwrap_or(c_int::MAX);
        // SAFETY: `table` checks the type.
        unsafe { ffi::lua_rawgeti_(self.state, self.table(table), n) };
        self.top()
    }

    /// Pushes the key and the value after `cursor`, which starts at zero, and returns the next.
    pub fn push_next(&mut self, table: At, cursor: u32) -> Option<u32> {
        let cursor = cursor.try_into().ok()?;
        // SAFETY: `table` checks the type, and any cursor that is not negative is allowed.
        unsafe { ffi::lua_rawiter(self.state, self.table(table), cursor) }.try_into().ok()
    }

    /// Pops a value into `table[name]`.
    pub fn set_field(&mut self, table: At, name: &CStr) {
        // SAFETY: `table` checks the type, so the stack is not empty.
        unsafe { ffi::lua_rawsetfield(self.state, self.table(table), name.as_ptr()) }
    }

    /// Pops a value into `table[n]`.
    #[inline]
    pub fn set_element(&mut self, table: At, n: usize) {
        let n = n.try_into().unwrap_or(c_int::MAX);
        // SAFETY: `table` checks the type, so the stack is not empty.
        unsafe { ffi::lua_rawseti_(self.state, self.table(table), n) }
    }

    /// Pops a value and then a key into `table`.
    pub fn set_pair(&mut self, table: At) {
        assert!(self.top().0 >= 2);
        // SAFETY: `table` checks the type, and both operands exist.
        unsafe { ffi::lua_rawset(self.state, self.table(table)) }
    }

    /// Sets a global, which scripts themselves cannot do, to the top value, and pops it.
    pub fn set_global(&mut self, name: &CStr) {
        /// Freezes the globals again, even if the assignment throws.
        struct Thawed(*mut lua_State);
        impl Drop for Thawed {
            fn drop(&mut self) {
                // SAFETY: the globals are a table.
                unsafe { ffi::lua_setreadonly(self.0, ffi::LUA_GLOBALSINDEX, 1) }
            }
        }
        assert!(self.top().0 >= 1);
        let _thawed = Thawed(self.state);
        // SAFETY: the globals are a table, and the value exists.
        unsafe {
            ffi::lua_setreadonly(self.state, ffi::LUA_GLOBALSINDEX, 0);
            ffi::lua_rawsetfield(self.state, ffi::LUA_GLOBALSINDEX, name.as_ptr());
        }
    }

    /// Makes a pinned table hold `strings` and nothing else, whatever a script did to it.
    #[inline]
    pub fn refill(&mut self, table: &Pinned, strings: &[&[u8]]) {
        let state = self.state;
        // SAFETY: the type is checked, and each value is pushed just before it is consumed.
        unsafe {
            assert_eq!(ffi::lua_rawgeti_(state, ffi::LUA_REGISTRYINDEX, table.0), ffi::LUA_TTABLE);
            ffi::lua_cleartable(state, -1);
            ffi::lua_pushnil(state);
            ffi::lua_setmetatable(state, -2);
            for (string, n) in strings.iter().zip(1..) {
                self.push(Value::String(string));
                ffi::lua_rawseti_(state, -2, n);
            }
            ffi::lua_settop(state, -2);
        }
    }

    /// Tells Luau that the globals are final, so that it may resolve them when a script loads.
    pub fn seal_globals(&mut self) {
        // SAFETY: the globals are a table.
        unsafe { ffi::lua_setsafeenv(self.state, ffi::LUA_GLOBALSINDEX, 1) }
    }

    /// Compiles `source`, pushes it as a function, and returns the size of its bytecode.
    pub fn load(&mut self, name: &CStr, source: &[u8]) -> Result<usize, Raised> {
        let chunk = crate::dialect::to_luau(source).map_err(|complaint| {
            self.push(Value::String(format!("user_script: {complaint}").as_bytes()));
            Raised
        })?;
        self.shared.budget.note_source(chunk.source.len());
        self.shared.choose_stepping();
        let code = compile(&chunk);
        // SAFETY: the bytecode is the compiler's. After an error, that is pushed in its place.
        unsafe {
            match ffi::luau_load(self.state, name.as_ptr(), code.as_ptr().cast(), code.len(), 0) {
                0 => Ok(code.len()),
                _ => Err(Raised),
            }
        }
    }

    /// Calls the function below the top `arguments` values, and leaves its first result.
    #[inline]
    pub fn call(&mut self, arguments: u8, engine: Option<&mut ScriptAccess<'_>>) {
        assert!(self.top().0 > arguments.into());
        let _lent = Swapped::new(&self.shared.engine, engine.map(|it| NonNull::from(it).cast()));
        // SAFETY: the function and its arguments exist.
        unsafe { ffi::lua_call(self.state, arguments.into(), 1) }
    }

    /// Pins the top value.
    pub fn pin(&mut self) -> Pinned {
        // SAFETY: the place is positive.
        Pinned(unsafe { ffi::lua_ref(self.state, self.top().index()) })
    }

    #[inline]
    pub fn push_pinned(&mut self, value: &Pinned) {
        // SAFETY: the registry is a table.
        unsafe { ffi::lua_rawgeti_(self.state, ffi::LUA_REGISTRYINDEX, value.0) };
    }

    /// Charges work that a native function does, and throws if the budget is spent.
    #[inline]
    pub fn charge(&mut self, work: u64) {
        if !self.shared.budget.charge(work) {
            // SAFETY: a `Stack` is in protected mode.
            unsafe { ffi::luaL_error(self.state, c"stopped at the work limit".as_ptr()) }
        }
    }

    /// How much more Lua may allocate.
    pub fn spare_heap(&self) -> usize {
        self.shared.heap_limit.get().saturating_sub(self.shared.heap.get())
    }

    /// The line that the script is on, or zero if none is running.
    pub fn script_line(&self) -> i32 {
        // SAFETY: `lua_Debug` is plain data, and `source` is set when `lua_getinfo` succeeds.
        unsafe {
            let mut frame: ffi::lua_Debug = std::mem::zeroed();
            for level in 0..16 {
                if ffi::lua_getinfo(self.state, level, c"sl".as_ptr(), &mut frame) != 0
                    && CStr::from_ptr(frame.source) == c"@user_script"
                {
                    return frame.currentline;
                }
            }
        }
        0
    }

    #[inline]
    fn note_string(&mut self, len: usize) {
        // A string that is already interned does not pass through the allocator.
        self.shared.note_block(len);
        // Luau's hash has no key, so interning can be made slow. Now and then, look at the time.
        self.shared.strings_pushed.update(|count| count.wrapping_add(1));
        if self.shared.strings_pushed.get() == 0 {
            self.charge(0);
        }
    }

    #[inline]
    fn table(&self, at: At) -> c_int {
        // SAFETY: the place is positive.
        assert_eq!(unsafe { ffi::lua_type(self.state, at.index()) }, ffi::LUA_TTABLE);
        at.index()
    }
}
