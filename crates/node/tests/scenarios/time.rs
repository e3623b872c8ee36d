//! A lease never lapses early.

use leasehold_testkit::Rig;

const DAY: i64 = 86_400_000;

fn holding_for_ten_seconds() -> Rig {
    let mut rig = Rig::default();
    rig.expect("SET lock alice NX PX 10000 => OK");
    rig
}

#[test]
fn a_lease_lasts_through_its_last_millisecond_and_no_longer() {
    let mut rig = holding_for_ten_seconds();
    rig.machine.pass_micros(10_000_999);
    rig.expect("PTTL lock => 0\n SET lock bob NX => nil");
    rig.machine.pass_micros(1);
    rig.expect("PTTL lock => -2\n SET lock bob NX => OK");
}

#[test]
fn a_wall_clock_step_either_way_moves_no_lease() {
    for step in [DAY, -DAY, 3, -3] {
        let mut rig = holding_for_ten_seconds();
        rig.machine.step_wall_clock(step);
        rig.pass(9_999);
        rig.expect("PTTL lock => 1\n SET lock bob NX => nil");
        rig.pass(2);
        rig.expect("SET lock bob NX => OK");
    }
}

#[test]
fn an_absolute_deadline_is_converted_on_arrival() {
    let mut rig = Rig::default();
    rig.machine.step_wall_clock(DAY);
    rig.expect(
        "TIME => [\"1800086400\", \"0\"]
         SET lock alice PXAT 1800086410000 => OK
         PTTL lock => 10000",
    );
    rig.machine.pass_micros(1_234_567);
    rig.expect("PEXPIRETIME lock => 1800086410000");
    rig.machine.step_wall_clock(-DAY);
    rig.expect("PTTL lock => 8766\n PEXPIRETIME lock => 1800000010000");
}

#[test]
fn downtime_within_one_boot_counts_exactly_whatever_the_wall_clock_does() {
    for step in [0, DAY, -DAY] {
        let mut rig = holding_for_ten_seconds();
        rig.restart(|machine| {
            machine.pass_micros(3_000_000);
            machine.step_wall_clock(step);
        });
        rig.expect("PTTL lock => 7000\n SET lock bob NX => nil");
    }
}

#[test]
fn restarts_do_not_renew_a_lease() {
    let mut rig = holding_for_ten_seconds();
    for _ in 0..5 {
        rig.restart(|machine| machine.pass_micros(2_000_000));
        rig.expect("GET lock => \"alice\"");
    }
    rig.pass(1);
    rig.expect("GET lock => nil");
}

#[test]
fn a_reboot_credits_the_wall_clock_less_the_skew_allowance() {
    for (down, step, left) in
        [(3_000, 0, 10_000), (8_000, 0, 7_000), (8_000, -DAY, 10_000), (60_000, 0, -2)]
    {
        let mut rig = holding_for_ten_seconds();
        rig.restart(|machine| {
            machine.reboot(down);
            machine.step_wall_clock(step);
        });
        rig.expect(&format!("PTTL lock => {left}"));
    }
}

#[test]
fn a_step_while_idle_is_logged_so_that_a_reboot_does_not_count_it_as_downtime() {
    let mut rig = holding_for_ten_seconds();
    rig.pass(1000);
    rig.machine.step_wall_clock(DAY);
    rig.pass(rig.node.timeout().as_millis() as u64);
    rig.restart(|machine| machine.reboot(1000));
    rig.expect("PTTL lock => 8500");
}

#[test]
fn expiretime_is_the_same_after_a_restart() {
    let mut rig = Rig::default();
    rig.machine.pass_micros(123_456);
    rig.call("SET lock alice PXAT 4102444800123");
    rig.restart(|machine| machine.pass_micros(777_777));
    rig.expect("PEXPIRETIME lock => 4102444800123");
}

#[test]
fn a_watched_key_that_lapses_aborts_the_transaction() {
    let mut rig = holding_for_ten_seconds();
    rig.expect("WATCH lock => OK\n MULTI => OK\n DEL lock => QUEUED");
    rig.machine.pass_micros(10_001_000);
    rig.expect("EXEC => nil");
}
