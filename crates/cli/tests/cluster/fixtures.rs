//! What each earlier version stored opens whole. docs/storage.md says how to add a fixture.

use std::fs::{self, File};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;

use leasehold_server::backup::BackupWriter;
use leasehold_testkit::{eventually, wait_until};

use crate::site::Site;
use crate::support::{self, BINARY, Server, serve, stdout};

type Client = support::Client<TcpStream>;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");
/// Each key is there three times: all in the snapshot, edited after it, and all in the log.
const PREFIXES: [&str; 3] = ["snapshot:", "both:", "log:"];
/// The TTL that `@clock` was given. What is left of it shows how much time the server has counted.
const CLOCK_MILLIS: i64 = 3_000_000_000_000;

fn versions() -> Vec<PathBuf> {
    let versions: Vec<_> = fs::read_dir(FIXTURES).unwrap().map(|it| it.unwrap().path()).collect();
    assert!(!versions.is_empty());
    versions
}

fn script(fixture: &Path, name: &str, prefix: &str) -> String {
    fs::read_to_string(fixture.join(name)).unwrap().replace('@', prefix)
}

fn run_in(dir: &Path, command: &mut Command) {
    stdout(&command.current_dir(dir).output().unwrap());
}

fn unpack(archive: &Path, into: &Path) {
    run_in(into, Command::new("tar").arg("--no-same-owner").arg("-xzf").arg(archive));
}

/// Time stands still in a transaction, so replies can be compared to the millisecond.
fn transact<'a>(client: &mut Client, commands: impl IntoIterator<Item = &'a str>) -> String {
    client.call("MULTI");
    commands.into_iter().for_each(|it| assert_eq!(client.call(it), "QUEUED", "{it}"));
    client.call("EXEC")
}

/// Works out each `{name+number}` in a reply.
fn fill_in(reply: &str, fence: i64, age: i64) -> String {
    let fill = |piece: &str| {
        let Some((sum, rest)) = piece.split_once('}') else { return piece.to_owned() };
        let (name, number) = sum.split_once('+').unwrap();
        let base = match name {
            "fence" => fence,
            "age" => age,
            "left" => -age,
            _ => panic!("{name} is unknown"),
        };
        format!("{}{rest}", base + number.parse::<i64>().unwrap())
    };
    reply.split('{').map(fill).collect()
}

fn check_contents(fixture: &Path, mut client: Client) {
    let number = |reply: String| reply.trim_matches('"').parse::<i64>().unwrap();
    client.call("SET new token");
    let next_fence = number(client.call("LOCK.FENCE new token"));
    for prefix in PREFIXES {
        let fence = number(client.call(&format!("GET {prefix}fence")));
        let last_fence = number(client.call(&format!("LOCK.FENCE {prefix}counter 42")));
        assert!(fence < last_fence && last_fence < next_fence);
        for line in script(fixture, "contents.txt", prefix).lines() {
            let (command, expected) = line.rsplit_once(" => ").unwrap();
            let replies = transact(&mut client, [&format!("PTTL {prefix}clock"), command]);
            let (left, reply) = replies[1..replies.len() - 1].split_once(", ").unwrap();
            // How much downtime counts depends on this machine's clocks.
            let age = CLOCK_MILLIS - number(left.into());
            assert!((0..CLOCK_MILLIS / 2).contains(&age), "{age} ms have passed");
            assert_eq!(reply, fill_in(expected, fence, age), "{command} in {}", fixture.display());
        }
    }
}

#[test]
fn a_standalone_directory_opens_whole() {
    for fixture in versions() {
        let dir = tempfile::tempdir().unwrap();
        unpack(&fixture.join("standalone.tar.gz"), dir.path());
        let server = Server::start(&mut serve(dir.path(), "--port 0 --dir 1"));
        check_contents(&fixture, server.connect());
    }
}

#[test]
fn a_clusters_directories_open_whole_on_other_ports() {
    for fixture in versions() {
        let mut site = Site::new(3);
        unpack(&fixture.join("cluster.tar.gz"), site.path());
        check_contents(&fixture, form(&mut site));
    }
}

#[test]
fn a_backup_restores_whole() {
    for fixture in versions() {
        let dir = tempfile::tempdir().unwrap();
        unpack(&fixture.join("backup.tar.gz"), dir.path());
        run_in(dir.path(), Command::new(BINARY).env_clear().args(["restore", "backup"]));
        let server = Server::start(&mut serve(dir.path(), "--port 0"));
        check_contents(&fixture, server.connect());
    }
}

fn form(site: &mut Site) -> Client {
    let leader = site.form();
    eventually("the leader served", || {
        let mut client = site.connect(leader);
        (client.try_call("EXISTS nothing")? == "0").then_some(client)
    })
}

/// Writes every key, with `snapshot` called halfway.
fn fill(fixture: &Path, mut client: Client, snapshot: impl FnOnce(&mut Client)) {
    let run = |client: &mut Client, steps: [(&str, &str); 3]| {
        for (name, prefix) in steps {
            let replies = transact(client, script(fixture, name, prefix).lines());
            assert!(!replies.contains(", -"), "{replies}");
            wait_until("a key lapsed", || client.call(&format!("GET {prefix}brief")) == "nil");
        }
    };
    let ([early, both, late], created, edited) = (PREFIXES, "created.txt", "edited.txt");
    run(&mut client, [(created, early), (edited, early), (created, both)]);
    snapshot(&mut client);
    run(&mut client, [(edited, both), (created, late), (edited, late)]);
}

/// Grows the log until the server has taken a snapshot.
fn force_snapshot(client: &mut Client) {
    let write = "EVAL \"redis.call('set', 'x', ('x'):rep(2^18)) redis.call('del', 'x')\" 0";
    while client.call("INFO").contains("\nsnapshots:0") {
        assert_eq!(client.call(write), "nil");
    }
}

#[test]
#[ignore = "it adds this version's fixture to the source tree"]
fn write_this_versions_fixture() {
    let fixture = Path::new(FIXTURES).join(env!("CARGO_PKG_VERSION"));
    assert!(!fixture.join("standalone.tar.gz").exists(), "a fixture is written only once");
    let pack = |site: &Site, archive: &str, names: &[&str]| {
        let mut tar = Command::new("tar");
        tar.args(["--exclude=spare*", "--owner=0", "--group=0", "--numeric-owner", "-czf"]);
        run_in(site.path(), tar.arg(fixture.join(archive)).args(names));
    };

    let site = Site::new(1);
    let server = site.alone(1);
    fill(&fixture, server.connect(), force_snapshot);
    drop(server);
    pack(&site, "standalone.tar.gz", &["1"]);

    let server = site.alone(2);
    let url = format!("redis://{}", server.address);
    let mut link = redis::Client::open(url).unwrap().get_connection().unwrap();
    fill(&fixture, server.connect(), |_| {
        redis::cmd("BACKUP").arg("BEGIN").exec(&mut link).unwrap()
    });
    let (keys, log, point): (Vec<u8>, Vec<u8>, [i64; 3]) =
        redis::cmd("BACKUP").arg("NEXT").query(&mut link).unwrap();
    let mut backup = BackupWriter::new(File::create(site.path().join("backup")).unwrap()).unwrap();
    backup.write_step(&keys, &log).and_then(|()| backup.finish(point)).unwrap();
    pack(&site, "backup.tar.gz", &["backup"]);

    // A cluster that a single server founds starts with a snapshot on each node.
    let mut site = Site::new(3);
    let server = site.alone(1);
    fill(&fixture, server.connect(), |client| {
        drop(server);
        *client = form(&mut site);
    });
    site.kill_all();
    pack(&site, "cluster.tar.gz", &["1", "2", "3"]);
}
