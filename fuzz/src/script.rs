//! A script gives one well-formed reply, and leaves nothing behind for the next.
//!
//! Random text seldom compiles, so most inputs choose among the expressions in `script.txt`.

use std::cell::RefCell;

use leasehold_resp::encode_request;
use leasehold_testkit::Rig;

use super::{lines, node};

/// One a line. Each `$` takes another expression, and `@` a string from the input.
const EXPRESSIONS: &str = include_str!("script.txt");
const WITNESS: &str = "EVAL \"return {#KEYS, ARGV[1], KEYS.x or 0, type(getmetatable(ARGV)), redis.call('get', 'k')}\" 0 a";

pub fn seeds() -> Vec<Vec<u8>> {
    let generated = (0..EXPRESSIONS.lines().count() as u8).map(|nth| vec![0, nth, 1, 2, b'a', 3]);
    let written = lines(
        "#!lua flags=no-writes,allow-oom
         return '\\x41\\z' .. [==[ `a` ]==] --[[ it's ]] .. \"\\\"\" -- `",
    );
    generated.chain(written).collect()
}

pub fn check(input: &[u8]) {
    let source = match input {
        [0..32, choices @ ..] => format!("return {}", expression(&mut &*choices, 0)).into_bytes(),
        source => source.to_vec(),
    };
    with_rig(|rig| {
        let hello = if input.len().is_multiple_of(2) { "HELLO 2" } else { "HELLO 3" };
        eval(rig, hello, &source, &[b"a", b"1"]);
        rig.expect(&format!(
            "FLUSHALL => OK
             SCRIPT FLUSH => OK
             {WITNESS} => [0, \"a\", 0, \"nil\", nil]"
        ));
    });
}

fn expression(choices: &mut &[u8], depth: usize) -> String {
    let Some(choice) = choices.split_off_first().filter(|_| depth < 12) else { return "1".into() };
    let form = EXPRESSIONS.lines().cycle().nth(usize::from(*choice)).unwrap();
    let expand = |letter| match letter {
        '$' => format!("({})", expression(choices, depth + 1)),
        '@' => {
            let len = choices.split_off_first().map_or(0, |len| usize::from(len % 24));
            let bytes = choices.split_off(..len.min(choices.len())).unwrap();
            format!("'{}'", bytes.iter().map(|byte| format!("\\{byte:03}")).collect::<String>())
        }
        other => other.into(),
    };
    form.chars().map(expand).collect()
}

/// One sandbox serves every input, as it serves every client.
pub(super) fn with_rig(work: impl FnOnce(&mut Rig)) {
    thread_local!(static RIG: RefCell<Rig> = Rig::new(node::settings()).into());
    RIG.with_borrow_mut(|rig| {
        work(rig);
        rig.log.clear();
    });
}

pub(super) fn eval(
    rig: &mut Rig,
    hello: &str,
    source: &[u8],
    arguments: &[&[u8]],
) -> Option<String> {
    let client = rig.connect();
    rig.ask(client, hello);
    rig.feed(client, &encode_request(&[&[b"EVAL", source, b"0"], arguments].concat()));
    rig.settle();
    // A reply that is too large closes its connection.
    let mut replies = rig.replies(client);
    if !rig.is_closed(client) {
        assert_eq!(replies.len(), 1);
        assert_eq!(rig.ask(client, "ECHO next"), "\"next\"");
        rig.node.handle_disconnect(client);
    }
    replies.pop()
}
