//! Replaying the effects gives the same state as running the commands.

use leasehold_engine::Settings;
use leasehold_testkit::{Machine, Rig, random_command, settings};

const DELETE_EVERY_KEY: &str = "EVAL \"for db = 0, 1 do redis.call('select', db) \
    for _, key in ipairs(redis.call('keys', '*')) do redis.call('del', key) end end\" 0";

#[test]
fn the_log_rebuilds_every_key_with_its_deadline_and_fence() {
    for seed in 0..40 {
        let (mut rig, mut rng) = (Rig::default(), fastrand::Rng::with_seed(seed));
        for _ in 0..1500 {
            rig.call(&random_command(&mut rng, 40));
            rig.machine.pass_micros(rng.u64(..1500));
        }
        rig.pass(0);
        rig.call("KEYS *");
        // Another hash key shows that nothing stored depends on it.
        let mut copy =
            Rig::boot(Settings { seed: [seed; 4], ..settings() }, rig.machine, rig.log.clone());
        rig.pass(60);
        copy.pass(60);
        assert!(rig.node.engine().dump().len() > 5);
        assert_eq!(copy.node.engine().dump(), rig.node.engine().dump(), "seed {seed}");
        assert_eq!(copy.info("last_fence"), rig.info("last_fence"), "seed {seed}");
        // Layouts may differ between the two, but each must have counted its own memory right.
        for rig in [&mut rig, &mut copy] {
            rig.call(DELETE_EVERY_KEY);
            // Fill leases are not keys, and have to lapse.
            rig.pass(500);
            assert_eq!(rig.info("used_memory"), 0, "seed {seed}");
        }
    }
}

#[test]
fn a_move_of_a_collection_that_is_not_there_is_refused() {
    let mut rig = Rig::default();
    rig.expect("RPUSH list a => 1\nRENAME list other => OK");
    let replayed = Machine::recovery(settings()).replay(None, rig.log.last().unwrap());
    assert!(matches!(replayed, Err(leasehold_node::ReplayError::Effect(_))));
}

#[test]
fn a_collection_that_the_log_never_fills_is_not_a_key() {
    const HEADER_AND_CREATE_BYTES: usize = 64 + 32;
    let mut rig = Rig::default();
    rig.call("RPUSH list a");
    rig.log.last_mut().unwrap().truncate(HEADER_AND_CREATE_BYTES);
    rig.restart(|_| {});
    rig.expect("EXISTS list => 0\nRPOP list => nil");
}
