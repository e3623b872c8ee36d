//! `cjson`, `cmsgpack`, `struct` and `bit` undo what they do. `codecs.lua` has the checks.

use super::script::{eval, with_rig};
use super::{SEPARATOR, parts};

pub fn seeds() -> Vec<Vec<u8>> {
    let json = br#"{"a": [1, -2.5e300, null, true, 0x1f], "\u00e9\ud83d\ude00\n": {}}"#;
    let msgpack = b"\x82\xa1a\x93\x01\xcb\x3f\xf1\0\0\0\0\0\x01\xc0\xd1\xff\0\xca\x3f\xc0\0\0\xc3";
    let packed = [&b"0123456789abcdefghijklmnopqrstuvwxyz\0"[..], b">!4bHxi3I4<lfdc2"];
    vec![json.into(), msgpack.into(), packed.join(SEPARATOR)]
}

pub fn check(input: &[u8]) {
    with_rig(|rig| {
        let reply = eval(rig, "HELLO 2", include_bytes!("codecs.lua"), &parts(input));
        assert_eq!(reply.as_deref(), Some("1"));
    });
}
