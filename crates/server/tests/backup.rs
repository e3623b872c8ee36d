//! A backup taken during writes restores to the data as it was at the last step.

use std::io::Cursor;
use std::sync::Arc;

use leasehold_engine::{ClientKey, Settings};
use leasehold_node::{Node, Output, Seq};
use leasehold_resp::{Token, read_token};
use leasehold_server::backup::{Backup, BackupWriter};
use leasehold_server::storage;
use leasehold_testkit::{Machine, Rig, random_command, request, settings};
use leasehold_wal::Options;
use leasehold_wal::fake::FakeDisk;

/// The reply to one `BACKUP NEXT`, whose bytes are not text.
fn next_step(rig: &mut Rig, client: ClientKey) -> (Vec<u8>, Vec<u8>, Option<[i64; 3]>) {
    rig.deaf = vec![client];
    rig.feed(client, &request("BACKUP NEXT"));
    while rig.node.output(client) == Output::Nothing {
        rig.turn();
    }
    let Output::Send(sent) = rig.node.output(client) else { panic!("it was closed") };
    let (len, mut rest, mut bulks, mut numbers) = (sent.len(), sent, Vec::new(), Vec::new());
    while let Some(token) = read_token(&mut rest).unwrap() {
        match token {
            Token::Bulk(bytes) => bulks.push(bytes.to_vec()),
            Token::Integer(number) => numbers.push(number),
            _ => {}
        }
    }
    rig.node.handle_sent(client, len);
    let [keys, log] = bulks.try_into().unwrap();
    (keys, log, numbers.try_into().ok())
}

/// Returns the file and the number of steps that it took.
fn back_up(rig: &mut Rig, mut meanwhile: impl FnMut(&mut Rig)) -> (Vec<u8>, u32) {
    let (client, mut file) = (rig.connect(), BackupWriter::new(Vec::new()).unwrap());
    assert_eq!(rig.ask(client, "BACKUP BEGIN"), "OK");
    for steps in 1.. {
        meanwhile(rig);
        let (keys, log, point) = next_step(rig, client);
        file.write_step(&keys, &log).unwrap();
        if let Some(point) = point {
            return (file.finish(point).unwrap(), steps);
        }
    }
    unreachable!()
}

fn restore(file: &[u8], disk: &FakeDisk, machine: Machine) -> anyhow::Result<Node> {
    let (backup, options) = (Backup::check(Cursor::new(file))?, small_files());
    backup.restore_onto(Arc::new(disk.clone()), options, machine.now.wall_micros)?;
    disk.cut_power();
    open(disk, machine)
}

fn small_files() -> Options {
    Options { segment_bytes: 32 << 10, ..Options::new(1) }
}

fn open(disk: &FakeDisk, machine: Machine) -> anyhow::Result<Node> {
    let mut recovery = Machine::recovery(settings());
    let last = storage::recover(Arc::new(disk.clone()), small_files(), &mut recovery)?.last;
    Ok(machine.start(recovery, Seq(last)))
}

#[test]
fn it_is_the_data_at_one_instant_whatever_is_written_meanwhile() {
    for seed in 0..12 {
        let mut rig = Rig::new(Settings { durable: seed % 2 == 0, ..settings() });
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut write = |rig: &mut Rig| {
            let commands = std::iter::repeat_with(|| random_command(&mut rng, 40));
            commands.filter(|it| it != "FLUSHDB").take(300).for_each(|it| _ = rig.call(&it));
        };
        // These make the walk stop partway through each kind of collection.
        let elements: String = (0..30_000).map(|n| format!(" {n}")).collect();
        for start in ["RPUSH l0", "RPUSH l1", "HSET h0", "SADD s0", "ZADD z0"] {
            rig.call(&format!("{start}{elements}"));
        }
        let (file, steps) = back_up(&mut rig, &mut write);
        assert!(steps > 1, "seed {seed}");
        let restored = restore(&file, &FakeDisk::new(seed), rig.machine).unwrap();
        assert!(restored.engine().dump() == rig.node.engine().dump(), "seed {seed}");
    }
}

#[test]
fn fences_go_on_above_those_granted_after_the_backup() {
    let mut rig = Rig::default();
    rig.call("SET before token");
    let (file, _) = back_up(&mut rig, |_| {});
    (0..500).for_each(|n| _ = rig.call(&format!("SET after{n} token")));
    rig.pass(1);
    let restored = restore(&file, &FakeDisk::new(1), rig.machine).unwrap();
    assert!(restored.engine().last_fence().0 >= rig.fence("after499"));

    rig.machine.step_wall_clock(-86_400_000);
    let restored = restore(&file, &FakeDisk::new(1), rig.machine).unwrap();
    assert!(restored.engine().last_fence().0 >= rig.fence("before"), "a slow clock lowers nothing");
}

#[test]
fn any_damage_is_refused_before_anything_is_written() {
    let mut rig = Rig::default();
    rig.call("SET key value");
    let (file, _) = back_up(&mut rig, |_| {});
    for at in 0..file.len() {
        let mut flipped = file.clone();
        flipped[at] ^= 0x40;
        assert!(Backup::check(Cursor::new(flipped)).is_err(), "byte {at}");
        assert!(Backup::check(Cursor::new(&file[..at])).is_err(), "cut at {at}");
    }
}

#[test]
fn a_fence_or_a_time_out_of_range_is_refused() {
    for point in [[1 << 53, 0, 0], [-1, 0, 0], [0, i64::MAX, 0], [0, 0, 1 << 50], [0, 0, i64::MIN]]
    {
        let file = BackupWriter::new(Vec::new()).unwrap().finish(point).unwrap();
        let error = Backup::check(Cursor::new(file)).err().unwrap();
        assert_eq!(error.to_string(), "its fence or its time is out of range");
    }
}

#[test]
fn a_restore_that_fails_partway_leaves_nothing_that_opens_with_some_of_the_keys() {
    let mut rig = Rig::default();
    rig.call("MSET a 1 b 2");
    let (file, _) = back_up(&mut rig, |_| {});
    let mut refused = 0;
    for changes in 0.. {
        let disk = FakeDisk::new(changes);
        disk.fail_after(changes);
        if restore(&file, &disk, rig.machine).is_ok() {
            break;
        }
        disk.cut_power();
        match open(&disk, rig.machine) {
            Ok(node) => assert_ne!(node.engine().dump().len(), 1),
            Err(_) => refused += 1,
        }
    }
    assert!(refused > 3, "once it has begun to write keys, the directory is refused");
}

#[test]
fn one_that_is_not_read_is_given_up_and_frees_its_place() {
    for durable in [false, true] {
        let mut rig = Rig::new(Settings { durable, max_client_memory: 1 << 20, ..settings() });
        let [stalled, other] = [rig.connect(), rig.connect()];
        rig.ask(stalled, "BACKUP BEGIN");
        assert_eq!(rig.ask(other, "BACKUP BEGIN"), "-ERR another backup is under way");
        (0..30).for_each(|n| _ = rig.call(&format!("SET key {}{n}", "v".repeat(10_000))));
        assert!(rig.ask(stalled, "BACKUP NEXT").contains("behind the writes"));
        assert_eq!(rig.ask(other, "BACKUP BEGIN"), "OK");
        rig.node.handle_disconnect(other);
        assert_eq!(rig.ask(stalled, "BACKUP BEGIN"), "OK");
    }
}

#[test]
fn only_a_user_who_may_read_every_key_can_take_one() {
    for (keys, reply) in [("~app:*", "-NOPERM..."), ("%W~*", "-NOPERM..."), ("%R~*", "OK")] {
        Rig::default().expect(&format!(
            "ACL SETUSER saver on nopass +@all {keys} => OK
            AUTH saver any => OK
            BACKUP BEGIN => {reply}"
        ));
    }
}
