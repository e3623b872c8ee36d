use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::thread;

use crate::support::{BINARY, Client, Server, serve};

struct Side {
    server: Server,
    client: Client<TcpStream>,
}

impl Side {
    fn start(options: &str, commands: &[&str]) -> Self {
        let options = format!("--memory --port 0 {options}");
        let server = Server::start(&mut serve(Path::new("."), &options));
        let mut side = Self { client: server.connect(), server };
        for command in commands {
            assert!(!side.call(command).starts_with('-'), "{command}");
        }
        side
    }

    fn call(&mut self, line: &str) -> String {
        self.client.call(line)
    }

    fn number(&mut self, line: &str) -> i64 {
        self.call(line).parse().unwrap()
    }

    fn url(&self, rest: &str) -> String {
        format!("redis://{}{rest}", self.server.address)
    }
}

/// The exit status, and all that was printed.
fn import(source: &str, destination: &str, options: &[&str]) -> (i32, String) {
    let mut command = Command::new(BINARY);
    command.env_clear().args(["import", source, "--url", destination]).args(options);
    let output = command.output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code().unwrap(), text)
}

#[track_caller]
fn assert_said((status, text): (i32, String), expected_status: i32, parts: &[&str]) {
    assert!(
        status == expected_status && parts.iter().all(|it| text.contains(it)),
        "{status} {text}"
    );
}

/// A command that runs `call` for each `i` up to `count`.
fn repeat(count: usize, call: &str) -> String {
    format!("EVAL \"for i = 1, {count} do redis.call({call}) end\" 0")
}

/// Passes one connection on to `side`. `allow` hears how many bytes the client will have sent once
/// its latest are passed on, and sees those; the link is cut if it says no.
fn relay(
    side: &Side,
    mut allow: impl FnMut(usize, &[u8]) -> bool + Send + 'static,
) -> (String, thread::JoinHandle<()>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("redis://{}", listener.local_addr().unwrap());
    let mut server = TcpStream::connect(&side.server.address).unwrap();
    let relay = thread::spawn(move || {
        let mut client = listener.accept().unwrap().0;
        let (mut from, mut to) = (server.try_clone().unwrap(), client.try_clone().unwrap());
        let replies = thread::spawn(move || _ = std::io::copy(&mut from, &mut to));
        let (mut sent, mut buffer) = (0, [0; 1024]);
        while let Ok(len @ 1..) = client.read(&mut buffer) {
            sent += len;
            if !allow(sent, &buffer[..len]) {
                break;
            }
            server.write_all(&buffer[..len]).unwrap();
        }
        server.shutdown(Shutdown::Write).unwrap();
        replies.join().unwrap();
        _ = client.shutdown(Shutdown::Both);
    });
    (url, relay)
}

#[test]
fn every_type_arrives_with_a_lease_that_ends_no_earlier() {
    for (count, protocol) in
        [(3, ""), (2500, ""), (3, "?protocol=resp3"), (2500, "?protocol=resp3")]
    {
        let fill = [
            &repeat(count, "'HSET', 'hash', i, 'v' .. i"),
            &repeat(count, "'RPUSH', 'list', i % 7"),
            &repeat(count, "'SADD', 'set', i"),
            &repeat(count, "'ZADD', 'zset', i / 3, i"),
            &repeat(count, "'SET', 'key' .. i, i"),
            "ZADD zset -inf low 1e308 high 5e-324 tiny",
            "SET lock token PX 600000",
            "SET '' ''",
            "PEXPIRE hash 700000",
            "PEXPIRE list 9000000",
        ];
        let (mut source, mut destination) = (Side::start("", &fill), Side::start("", &[]));
        let copied = format!("Copied {} keys", count + 6);
        assert_said(import(&source.url(protocol), &destination.url(protocol), &[]), 0, &[&copied]);

        let sorted =
            |call| format!("EVAL \"local t = redis.call({call}) table.sort(t) return t\" 0");
        for read in [
            &sorted("'KEYS', '*'"),
            &sorted("'HGETALL', 'hash'"),
            &sorted("'SMEMBERS', 'set'"),
            "LRANGE list 0 -1",
            "ZRANGE zset 0 -1 WITHSCORES",
            "MGET lock '' key1 key3",
            "HGET hash 2",
            "PTTL set",
            "PTTL key1",
        ] {
            assert_eq!(destination.call(read), source.call(read), "{read}");
        }
        for key in ["lock", "hash", "list"] {
            // The destination is asked first, so that the time between cannot count against it.
            let copy = destination.number(&format!("PTTL {key}"));
            let original = source.number(&format!("PTTL {key}"));
            assert!((original..original + 60_000).contains(&copy), "{key}: {original}, {copy}");
        }
    }
}

#[test]
fn keys_on_the_destination_are_replaced_only_on_request() {
    let large = repeat(1500, "'RPUSH', 'large', i");
    let source = Side::start("", &["SET lock theirs", "SADD small a", &large]);
    let held = ["SET lock mine EX 600", "SET small mine", "RPUSH large mine"];
    let mut destination = Side::start("", &held);
    let (from, to) = (source.url(""), destination.url(""));
    let kept = ["Copied 0 keys", "Skipped 3 keys: already on the destination", "db0 \"lock\""];
    assert_said(import(&from, &to, &[]), 0, &kept);
    assert_eq!(destination.call("MGET lock small"), r#"["mine", "mine"]"#);
    assert_eq!((destination.number("LLEN large"), destination.number("DBSIZE")), (1, 3));

    assert_said(import(&from, &to, &["--replace"]), 0, &["Copied 3 keys"]);
    assert_eq!(destination.call("SMEMBERS small"), r#"["a"]"#);
    assert_eq!((destination.number("LLEN large"), destination.number("PTTL lock")), (1500, -1));
}

#[test]
fn what_stays_behind_is_named_with_its_reason() {
    let fill = [
        "SET fine 1",
        "SETRANGE \"large\x1b[2J\" 2000 x",
        &repeat(1, "'HSET', 'wide', 'field', string.rep('x', 2000)"),
        &repeat(4000, "'RPUSH', 'heavy', string.rep('x', 1000)"),
        "LOCK.ACQUIRE shared token 600000 SHARED",
    ];
    let (source, mut destination) = (Side::start("", &fill), Side::start("--max-memory 1mb", &[]));
    let said = [
        "Copied 1 key",
        "Skipped 2 keys: a value larger than --max-value",
        r#"db0 "large\x1b[2J""#,
        "Skipped 1 key: unsupported type lock\n  db0 \"shared\"",
        "Skipped 1 key: no room in the destination's max-memory\n  db0 \"heavy\"",
    ];
    assert_said(import(&source.url(""), &destination.url(""), &["--max-value=1kb"]), 3, &said);
    assert_eq!(destination.call("KEYS *"), r#"["fine"]"#);
}

#[test]
fn a_url_chooses_the_database() {
    let source = Side::start("", &["SET zero 0", "SELECT 3", "SET three 3"]);
    for (from, to, expected) in [
        ("", "", &[(0, "zero"), (3, "three")][..]),
        ("/0", "", &[(0, "zero")]),
        ("/3", "/", &[(3, "three")]),
        ("/3", "/5", &[(5, "three")]),
    ] {
        let mut destination = Side::start("", &[]);
        let copied = format!("Copied {} key", expected.len());
        assert_said(import(&source.url(from), &destination.url(to), &[]), 0, &[&copied]);
        for (database, key) in expected {
            destination.call(&format!("SELECT {database}"));
            assert_eq!(destination.call("KEYS *"), format!("[\"{key}\"]"));
        }
    }
    let destination = Side::start("", &[]);
    assert_said(import(&source.url(""), &destination.url("/1"), &[]), 1, &["keys in several"]);
}

#[test]
fn a_server_is_not_imported_into_itself_by_another_address() {
    let mut side = Side::start("", &["SET lock token"]);
    let (alias, relay) = relay(&side, |_, _| true);
    assert_said(import(&alias, &side.url("/2"), &["--replace"]), 1, &["the same server"]);
    relay.join().unwrap();
    assert!(!side.call("INFO keyspace").contains("db2"));
}

#[test]
fn a_wrong_password_is_not_repeated() {
    let (source, destination) = (Side::start("--password right", &[]), Side::start("", &[]));
    let url = |password| format!("redis://:{password}@{}", source.server.address);
    let (status, text) = import(&url("hunter2"), &destination.url(""), &[]);
    assert!(status == 1 && text.contains("the source") && !text.contains("hunter2"), "{text}");
    assert_said(import(&url("right"), &destination.url(""), &[]), 0, &["Copied 0 keys"]);
}

#[test]
fn an_import_cut_at_any_point_leaves_only_whole_keys_that_expire() {
    let fill = [
        &repeat(2500, "'RPUSH', 'large', i"),
        &repeat(300, "'RPUSH', 'small', i"),
        "SET lock token EX 600",
        "EXPIRE large 600",
        "EXPIRE small 600",
    ];
    let (source, mut destination) = (Side::start("", &fill), Side::start("", &[]));
    let mut drafts_seen = 0;
    for limit in (0..).step_by(1500) {
        destination.call("FLUSHALL");
        let (url, relay) = relay(&destination, move |sent, _| sent <= limit);
        let (status, text) = import(&source.url(""), &url, &[]);
        relay.join().unwrap();

        let keys = destination.number("DBSIZE");
        let expiring = format!("keys={keys},expires={keys},");
        assert!(keys == 0 || destination.call("INFO keyspace").contains(&expiring));
        assert!([0, 2500].contains(&destination.number("LLEN large")));
        assert!([0, 300].contains(&destination.number("LLEN small")));
        drafts_seen += keys - destination.number("EXISTS large small lock");
        if status == 0 {
            assert!(keys == 3 && drafts_seen > 0);
            break;
        }
        assert_said((status, text), 1, &["the destination"]);
    }
}

#[test]
fn a_collection_that_changes_between_pieces_is_read_again() {
    for (changes, status, said) in [(2, 0, "Copied 1 key"), (usize::MAX, 3, "kept changing")] {
        let mut source = Side::start("", &[&repeat(2500, "'RPUSH', 'queue', i")]);
        let mut destination = Side::start("", &[]);
        let (mut writer, mut left) = (source.server.connect(), changes);
        let (url, relay) = relay(&source, move |_, request| {
            if left > 0 && String::from_utf8_lossy(request).contains("LRANGE") {
                writer.call("LMOVE queue queue LEFT RIGHT");
                left -= 1;
            }
            true
        });
        assert_said(import(&url, &destination.url(""), &[]), status, &[said]);
        relay.join().unwrap();
        if status == 0 {
            assert_eq!(destination.call("LRANGE queue 0 -1"), source.call("LRANGE queue 0 -1"));
        }
        assert_eq!(destination.number("DBSIZE"), i64::from(status == 0));
    }
}

#[test]
fn a_draft_that_lost_its_first_pieces_is_not_published() {
    let source = Side::start("", &[&repeat(2500, "'RPUSH', 'queue', i")]);
    let mut destination = Side::start("", &[]);
    let mut operator = destination.server.connect();
    let (url, relay) = relay(&source, move |_, request| {
        if String::from_utf8_lossy(request).contains("\r\n2000\r\n") {
            operator.call("FLUSHALL");
        }
        true
    });
    assert_said(import(&url, &destination.url(""), &[]), 3, &["the copy was incomplete"]);
    relay.join().unwrap();
    assert_eq!(destination.number("DBSIZE"), 0);
}
