//! Random writes that reach every kind of effect.

use fastrand::Rng;

/// A shell-quoted command on one of `keys` keys. Some fail, which is part of the test.
pub fn random_command(rng: &mut Rng, keys: u32) -> String {
    let [key, other] = [(); 2].map(|()| format!("k{}", rng.u32(..keys)));
    // Values of many sizes, so that entries move between size classes and in and out of boxes.
    let value = match rng.u8(..8) {
        0 => "v".repeat(rng.usize(200..600)),
        1..4 => "v".repeat(rng.usize(1..12)),
        _ => rng.u8(..4).to_string(),
    };
    let (millis, small, db) = (rng.u32(1..400), rng.u32(..300), rng.u8(..2));
    // Mostly a few elements, and now and then enough for a snapshot to take them in pieces.
    let count = if rng.u8(..6) == 0 { 200 } else { rng.usize(1..4) };
    let numbers: String = (0..2 * count).map(|_| format!(" {}", rng.u16(..400))).collect();
    // Collections keep to a few keys each, so that they live long enough to be edited.
    let [hash, list, set, sorted] =
        ["h", "l", "s", "z"].map(|kind| format!("{kind}{}", rng.u8(..2)));
    let any = [&hash, &list, &set, &sorted][rng.usize(..4)];
    match rng.u16(..800) {
        0 => "FLUSHDB".into(),
        choice => match choice % 45 {
            36 => format!("LOCK.ACQUIRE {key} t{db} {millis} LABEL {value}"),
            37 => format!("LOCK.ACQUIRE shared{db} t{} {millis} SHARED LABEL {value}", small % 8),
            38 => format!("LOCK.RELEASE shared{db} t{}", small % 8),
            39 => format!("LOCK.MACQUIRE 2 {key} {other} t{db} {millis}"),
            40 | 41 => format!("CACHE.GET k{db} t {millis}"),
            42 => format!("CACHE.FILL k{db} t {value} {millis} STALE {small}"),
            43 => format!("ONCE.BEGIN job{db} t {millis}"),
            44 => format!("ONCE.FINISH job{db} t {value} {millis}"),
            18 => format!("HSET {hash}{numbers}"),
            19 => format!("HDEL {hash}{numbers}"),
            20 => format!("LPUSH {list}{numbers}"),
            21 => format!("RPUSH {list} {value}{numbers}"),
            22 => format!("RPOP {list} {}", small % 40),
            23 => format!("LINSERT {list} BEFORE {small} {value}"),
            24 => format!("LREM {list} -2 {small}"),
            25 => format!("LSET {list} {} {value}", small % 9),
            26 => format!("LMOVE {list} l0 LEFT RIGHT"),
            27 => format!("SADD {set}{numbers}"),
            28 => format!("SPOP {set} {}", small % 40),
            29 => format!("SUNIONSTORE {key} {set} s0"),
            30 => format!("ZADD {sorted}{numbers}"),
            31 => format!("ZREMRANGEBYSCORE {sorted} {small} {}", small + 50),
            32 => format!("RENAME {any} {}{db}", &any[..1]),
            33 => format!("COPY {any} {key} REPLACE"),
            34 => format!("MOVE {any} {db}"),
            35 => format!("PEXPIRE {any} {millis}"),
            0..3 => format!("SET {key} {value} NX PX {millis}"),
            3 => format!("SET {key} {value}"),
            4 => format!("SET {key} {value} KEEPTTL"),
            5 => format!("DELEX {key} IFNE {value}"),
            6 => format!("PEXPIRE {key} {millis}"),
            7 => format!("PERSIST {key}"),
            8 => format!("APPEND {key} {value}"),
            9 => format!("SETRANGE {key} {small} {value}"),
            10 => format!("INCR {key}"),
            11 => format!("RENAME {key} {other}"),
            12 => format!("COPY {key} {other} DB {db} REPLACE"),
            13 => format!("MOVE {key} {db}"),
            14 => format!("MSETEX 2 {key} {value} {other} {value} PX {millis}"),
            15 => format!("SELECT {db}"),
            16 => format!("GET {key}"),
            _ => format!(
                "EVAL \"redis.call('del', KEYS[1]) return redis.call('incr', KEYS[2])\" 2 {key} {other}"
            ),
        },
    }
}
