//! A lease lasts its time, whoever leads.

use super::three;
use crate::server::CLOCK_SKEW;
use crate::world::World;

const DAY: i64 = 86_400_000;

/// Takes a lease of ten seconds, and returns by how many milliseconds it ends late. A rival tries
/// for it all the while, and `disturb` is called every two seconds.
#[track_caller]
fn lateness(mut disturb: impl FnMut(&mut World)) -> u64 {
    let (mut world, leader, _) = three();
    let sent = world.now;
    world.expect(leader, "SET lock first NX PX 10000", "OK");
    let mut next_disturbance = sent;
    while world.now < sent + 30_000 {
        if world.now >= next_disturbance && world.now < sent + 8500 {
            next_disturbance += 2000;
            disturb(&mut world);
        }
        let id = world.rng.u64(1..=3);
        if world.call(id, "SET lock second NX").is_ok_and(|reply| reply == "OK") {
            return (world.now - sent).checked_sub(10_000).expect("it did not end early");
        }
        world.step();
    }
    panic!("it never ended");
}

fn restart_leader(world: &mut World) {
    let leader = world.await_leader();
    world.kill(leader);
    world.await_successor(leader);
    world.start(leader);
}

#[test]
fn elections_neither_shorten_a_lease_nor_start_it_again() {
    assert!(lateness(restart_leader) < 100);
}

#[test]
fn a_step_of_the_wall_clocks_moves_no_lease() {
    let late = lateness(|world| {
        for id in 1..=3 {
            let step = if world.rng.bool() { DAY } else { -DAY };
            world.server(id).step_wall_clock(step);
        }
        restart_leader(world);
    });
    assert!(late < 100, "{late}");
}

#[test]
fn time_counts_while_every_node_is_down_and_none_answers_as_if_empty() {
    let late = lateness(|world| {
        (1..=3).for_each(|id| world.kill(id));
        world.pass(1000);
        world.heal();
    });
    assert!(late < 100, "{late}");
}

#[test]
fn a_reboot_of_every_node_adds_no_more_than_the_skew() {
    let mut once = Some(());
    let late = lateness(|world| {
        if once.take().is_some() {
            (1..=3).for_each(|id| world.cut_power(id));
            world.pass(8000);
            world.heal();
        }
    });
    assert!(late.abs_diff(CLOCK_SKEW.as_millis() as u64) < 100, "{late}");
}

#[test]
fn a_record_that_arrives_late_only_lengthens_a_lease() {
    let late = lateness(|world| {
        let leader = world.await_leader();
        world.others(leader).into_iter().for_each(|id| world.delay(leader, id, 20));
        world.pass(300);
        world.expect(leader, "SET other value", "OK");
        restart_leader(world);
        world.mend_links();
    });
    assert!((5 * 20..5 * 20 + 100).contains(&late), "{late}");
}

#[test]
fn an_idle_leader_logs_its_time_each_second() {
    let (mut world, leader, _) = three();
    let seq =
        |world: &World| world.engine(leader).unwrap().topology().members[leader as usize - 1].seq;
    let before = seq(&world);
    world.pass(5000);
    assert!((4..=5).contains(&(seq(&world) - before)));
}
