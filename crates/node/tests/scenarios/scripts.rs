//! Scripts cannot escape, hang the server or spoil it for the next script.

use leasehold_engine::Settings;
use leasehold_resp::encode_request;
use leasehold_testkit::{Rig, request, settings};

const STOPPED: &str = "-ERR stopped at the work limit";
const NO_MEMORY: &str = "-ERR script stopped at the memory limit";
const LONG_NUMERALS: &str = "local s, t = ('0'):rep(1e6) .. 10, {} for i = 1, 1e5 do t[i] = s end";

fn eval(rig: &mut Rig, script: &str) -> String {
    let client = rig.connect();
    rig.feed(client, &encode_request(&["EVAL", script, "0"]));
    rig.pass(10);
    let reply = rig.replies(client).concat();
    rig.node.handle_disconnect(client);
    reply
}

#[track_caller]
fn assert_stopped(scripts: &[&str], expected: &str) {
    let mut rig = Rig::default();
    for script in scripts {
        let reply = eval(&mut rig, script);
        assert!(reply.contains(expected), "{:.80} gave {reply:.200}", script);
        assert_eq!(
            eval(&mut rig, "return #string.rep('x', 1e7)"),
            "10000000",
            "after {script:.80}"
        );
    }
}

#[test]
fn endless_loops_are_stopped_however_they_catch_the_error() {
    assert_stopped(
        &[
            "while true do end",
            "while true do pcall(function() while true do end end) end",
            "local function spin() while true do xpcall(spin, spin) end end spin()",
            "while true do coroutine.resume(coroutine.create(function() while true do end end)) end",
            "while true do redis.pcall('incr', 'n') end",
            "while true do loadstring('return 1') end",
        ],
        STOPPED,
    );
}

#[test]
fn work_hidden_inside_one_step_is_stopped_too() {
    let straight_line = format!("local s, n = ('1'):rep(2e6) {}", "n = s + 0 ".repeat(90_000));
    assert_stopped(
        &[
            "return ('a'):rep(40):find(('a?'):rep(40) .. ('a'):rep(40) .. 'b')",
            "return ('a'):rep(1e7):find(('a'):rep(5e6) .. 'b', 1, true)",
            "local t = {} for i = 1, 1e6 do t[i] = i end while true do table.insert(t, 1, 0) table.remove(t) end",
            "local s, t = ('a'):rep(1e7), {} local u = {s .. 'a', s .. 'b'} for i = 1, 1e5 do t[i] = u[i % 2 + 1] end table.sort(t)",
            "local t = {} for i = 1, 60 do t = {t, t} end return t",
            &straight_line,
            &format!("{LONG_NUMERALS} return math.max(unpack(t))"),
            &format!("{LONG_NUMERALS} return math.min(unpack(t))"),
            &format!("{LONG_NUMERALS} return string.char(unpack(t))"),
            &format!("{LONG_NUMERALS} return ('%d'):rep(#t):format(unpack(t))"),
            &format!("{LONG_NUMERALS} return redis.call('exists', unpack(t))"),
            &format!(
                "{LONG_NUMERALS} local u = {{}} for i in ipairs(t) do u['x' .. i] = s end table.foreach(u, tonumber)"
            ),
        ],
        STOPPED,
    );
}

#[test]
fn memory_hungry_scripts_are_stopped() {
    assert_stopped(
        &[
            "local s = 'x' while true do s = s .. s end",
            "return string.rep('x', 1e9)",
            "for i = 1, 1e9 do KEYS[i] = i end",
            "local t = {} while true do t = {t, ('x'):rep(200) .. tostring(t)} end",
        ],
        NO_MEMORY,
    );
}

#[test]
fn serialising_shared_tables_ends_in_an_error() {
    let shared = "local t = {('x'):rep(1000)} for i = 1, 14 do t = {t, t, t, t} end";
    assert_stopped(
        &[
            &format!("{shared} return cjson.encode(t)"),
            &format!("{shared} return cmsgpack.pack(t)"),
        ],
        "not enough memory",
    );
    assert_stopped(
        &["return cjson.decode(('['):rep(1e6))", "local t = {} t.t = t return cjson.encode(t)"],
        "nesting",
    );
}

#[test]
fn recursion_ends_in_an_error() {
    assert_stopped(
        &[
            "local function f() return 1 + f() end return f()",
            "local function f() return ('a'):gsub('a', f) end return f()",
            "local function f() return coroutine.wrap(f)() end return f()",
            "local t = {} t[1] = t return t",
        ],
        "stack",
    );
}

#[test]
fn an_honest_long_script_finishes() {
    let script = "for i = 1, 1e5 do redis.call('incr', 'n') end for i = 1, 3e6 do end return redis.call('get', 'n')";
    assert_eq!(eval(&mut Rig::default(), script), "\"100000\"");
}

#[test]
fn writes_before_a_stop_stay_and_are_logged() {
    let mut rig = Rig::default();
    assert!(eval(&mut rig, "redis.call('set', 'a', 1) while true do end").starts_with(STOPPED));
    rig.restart(|_| ());
    rig.expect("GET a => \"1\"");
}

#[test]
fn plain_commands_are_answered_between_any_two_endless_scripts() {
    let mut rig = Rig::default();
    let clients = [(); 4].map(|()| rig.connect());
    for client in &clients[..3] {
        rig.feed(*client, &request("EVAL \"redis.call('incr', 'runs') while true do end\" 0"));
    }
    rig.feed(clients[3], &request("GET runs"));
    rig.turn();
    assert_eq!(rig.replies(clients[3]), ["\"1\""]);
}

#[test]
fn a_renewal_waits_for_one_endless_script_however_many_are_sent() {
    let mut rig = Rig::default();
    let (holder, runaways) = (rig.connect(), [(); 12].map(|()| rig.connect()));
    for runaway in runaways {
        rig.feed(runaway, &request("EVAL \"redis.call('incr', 'runs') while true do end\" 0"));
    }
    rig.feed(holder, &request("EVAL \"return redis.call('get', 'runs')\" 0"));
    let replies = std::iter::repeat_with(|| {
        rig.turn();
        rig.replies(holder)
    });
    assert_eq!(replies.flatten().next().unwrap(), "\"1\"");
}

#[test]
fn the_compiler_cannot_be_made_to_expand_a_short_script() {
    let mut rig = Rig::default();
    let interpolated =
        "return loadstring('local a=\"'..('x'):rep(5e5)..'\" return `'..('{a}'):rep(2000)..'`')";
    assert_eq!(eval(&mut rig, interpolated), "nil");
    let doubled = format!("local a = 'x' {} return a", "local a = a .. a ".repeat(40));
    assert!(eval(&mut rig, &doubled).starts_with(NO_MEMORY));
}

#[test]
fn a_script_cannot_choose_how_it_is_compiled() {
    // Each of these would be folded into 4 kB of its own, which is more than scripts may hold.
    let joins: String = (0..40_000).map(|n| format!("b = a .. '{n}' ")).collect();
    let body = format!("local a, b = '{}', '' {joins} return #b", "x".repeat(4000));
    let mut rig = Rig::default();
    for start in ["", "--!optimize 2\n", "--!native\n"] {
        assert_eq!(eval(&mut rig, &format!("{start}{body}")), "4005", "{start}");
    }
    assert!(eval(&mut rig, "@native function f() end").contains("unexpected symbol near '@'"));
}

#[test]
fn the_compiler_takes_no_shortcut_past_the_sandbox() {
    let mut rig = Rig::default();
    let at_load_time = "setmetatable(KEYS, {__index = function() return redis.call('incr', 'n') end}) \
                        return {loadstring('return KEYS.x')(), redis.call('incr', 'n')}";
    assert_eq!(eval(&mut rig, at_load_time), "[1, 2]");
    let in_coroutine = "return coroutine.wrap(function() \
                        return type(select(2, pcall(redis.call, 'nope'))) end)()";
    assert_eq!(eval(&mut rig, in_coroutine), "\"string\"");
    for call in "math.round(1) math.sign(1) math.clamp(1,1,1) math.lerp(1,1,1) math.isnan(1) \
                 math.isinf(1) math.isfinite(1) table.unpack({}) table.create(1) table.clear({}) \
                 bit32.band(1,1) vector.create(1,1,1) typeof(1) rawlen({})"
        .split_whitespace()
    {
        assert!(eval(&mut rig, &format!("return {{{call}}}")).starts_with("-ERR"), "{call}");
    }
}

#[test]
fn an_error_at_any_depth_is_not_blamed_on_memory() {
    let mut rig = Rig::default();
    for depth in 190..205 {
        let script = format!(
            "local t = {{}} return setmetatable(t, {{__index = function(_, k) \
             return k == 0 and error('mine') or t[k - 1] end}})[{depth}]"
        );
        let reply = eval(&mut rig, &script);
        assert!(reply.contains("mine") || reply.contains("stack overflow"), "{depth}: {reply}");
    }
}

#[test]
fn arguments_whose_hashes_collide_are_stopped_at_the_work_limit() {
    // The second block of each undoes what the first did to the state of Luau's hash.
    let colliding = (0..100_000u32).map(|n| {
        let a = (n ^ 44).wrapping_sub(44u32.rotate_right(14));
        let b = a.wrapping_sub(a.rotate_right(11));
        let hash = (44 ^ b).wrapping_sub(b.rotate_right(25));
        let words = [n, 0, 0, a.wrapping_neg(), b.wrapping_neg(), hash.wrapping_neg()];
        words.into_iter().flat_map(u32::to_le_bytes).chain([b'z'; 20]).collect()
    });
    let command: Vec<Vec<u8>> =
        ["EVAL", "return #ARGV", "0"].map(Vec::from).into_iter().chain(colliding).collect();
    let mut rig = Rig::default();
    let client = rig.connect();
    rig.feed(client, &encode_request(&command));
    rig.pass(10);
    assert!(rig.replies(client).concat().starts_with(STOPPED));
}

#[test]
fn a_shebang_declares_flags() {
    let mut rig = Rig::new(Settings { max_memory: 1 << 20, ..settings() });
    rig.call("EVAL \"for i = 1, 1e5 do redis.call('set', 'filler' .. i, 1) end\" 0");
    let write = "return redis.call('set', 'newcomer', 1)";
    for (first_line, expected) in [
        ("#!lua flags=no-writes,allow-stale", "-ERR Write commands are not allowed"),
        ("#!lua flags=bogus", "-ERR Unexpected flag in script shebang: bogus"),
        ("#!python", "-ERR Unexpected engine"),
        ("#!lua", "-OOM"),
        ("#!lua flags=allow-oom\r", "OK"),
    ] {
        let reply = eval(&mut rig, &format!("{first_line}\n{write}"));
        assert!(reply.starts_with(expected), "{first_line}: {reply}");
    }
}

#[test]
fn the_sandbox_has_no_way_out_and_nothing_in_it_can_be_changed() {
    let mut rig = Rig::default();
    for name in
        ["io", "debug", "require", "dofile", "getfenv", "setfenv", "newproxy", "print", "buffer"]
    {
        assert!(eval(&mut rig, &format!("return {name}")).contains("nonexistent global"), "{name}");
    }
    for script in [
        "x = 1",
        "rawset(_G, 'x', 1)",
        "setmetatable(_G, nil)",
        "getmetatable(_G).__index = nil",
        "getmetatable('').__index = nil",
        "string.rep = nil",
        "cjson.encode = nil",
        "rawset(server, 'call', 1)",
        "KEYS = {}",
    ] {
        assert!(eval(&mut rig, script).contains("readonly table"), "{script}");
    }
    assert_eq!(eval(&mut rig, "return {type(os.exit), type(string.dump)}"), "[\"nil\", \"nil\"]");
    assert_eq!(eval(&mut rig, r"return type((loadstring('\6\3\0\0')))"), "\"nil\"");
}

#[test]
fn a_flood_of_scripts_stays_bounded_and_spares_the_loaded_ones() {
    let mut rig = Rig::new(Settings { max_script_memory: 8 << 20, ..settings() });
    let sha = rig.call("SCRIPT LOAD 'return 7'");
    for n in 0..20_000 {
        assert_eq!(rig.call(&format!("EVAL 'return {n} + 100' 0")), (n + 100).to_string());
    }
    assert!(rig.info("number_of_cached_scripts") < 4_000);
    rig.expect(&format!("EVALSHA {sha} 0 => 7"));
    assert!(eval(&mut rig, &" ".repeat(2 << 20)).contains("cannot be over"));
}
