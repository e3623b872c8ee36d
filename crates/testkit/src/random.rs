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
    match rng.u16(..400) {
        0 => "FLUSHDB".into(),
        choice => match choice % 18 {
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
