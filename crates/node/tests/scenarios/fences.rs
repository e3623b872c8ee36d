//! Each grant has a larger fence than every grant before it.

use leasehold_engine::Settings;
use leasehold_testkit::{Rig, settings};

#[test]
fn fences_rise_across_release_expiry_flush_and_restart() {
    let mut rig = Rig::default();
    let endings: [fn(&mut Rig); 4] = [
        |rig| drop(rig.call("DEL lock")),
        |rig| rig.pass(101),
        |rig| drop(rig.call("FLUSHALL")),
        |rig| {
            rig.call("DEL lock");
            rig.restart(|machine| machine.step_wall_clock(-86_400_000));
        },
    ];
    rig.call("SET lock token NX PX 100");
    for end in endings {
        let before = rig.fence("lock");
        end(&mut rig);
        rig.expect("SET lock token NX PX 100 => OK");
        assert!(rig.fence("lock") > before);
    }
}

#[test]
fn renewing_keeps_the_fence_and_a_new_value_takes_a_new_one() {
    let mut rig = Rig::default();
    rig.call("SET lock alice EX 10");
    let fence = rig.fence("lock");
    for line in
        ["SET lock alice EX 20", "EXPIRE lock 30", "SET lock alice KEEPTTL", "SETRANGE lock 0 a"]
    {
        rig.call(line);
        assert_eq!(rig.fence("lock"), fence, "{line}");
    }
    rig.restart(|_| ());
    assert_eq!(rig.fence("lock"), fence);
    rig.call("SET lock bob");
    assert!(rig.fence("lock") > fence);
}

#[test]
fn rename_copy_and_move_give_the_destination_a_new_fence() {
    let mut rig = Rig::default();
    for lines in [&["RENAME a b"][..], &["COPY a b REPLACE"], &["MOVE b 1", "SELECT 1", "MOVE b 0"]]
    {
        rig.call("MSET a same b same");
        let latest = rig.info("last_fence");
        lines.iter().for_each(|line| drop(rig.call(line)));
        assert!(rig.fence("b") > latest, "{lines:?}");
    }
}

#[test]
fn with_no_past_the_counter_starts_at_the_wall_clock() {
    let mut rig = Rig::new(Settings { durable: false, ..settings() });
    rig.call("SET lock token");
    assert_eq!(rig.fence("lock"), rig.machine.now.wall_micros as u64 + 1);
}
