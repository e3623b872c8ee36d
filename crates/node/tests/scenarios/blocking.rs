//! Blocking pops.

use leasehold_testkit::{Rig, request};

#[test]
fn waiters_are_served_in_order_and_before_any_newcomer() {
    let mut rig = Rig::default();
    let waiters = [(); 3].map(|()| rig.connect());
    for waiter in waiters.into_iter().rev() {
        assert!(rig.send(waiter, "BLPOP jobs 0").is_empty());
    }
    let pusher = rig.connect();
    rig.feed(pusher, &["RPUSH jobs a b", "LPOP jobs"].map(request).concat());
    rig.settle();
    assert_eq!(rig.replies(pusher), ["2", "nil"]);
    assert_eq!(
        waiters.map(|waiter| rig.replies(waiter).concat()),
        ["", "[\"jobs\", \"b\"]", "[\"jobs\", \"a\"]"]
    );
}

#[test]
fn a_waiter_is_told_only_once_its_pop_is_on_disk() {
    let mut rig = Rig::default();
    let (waiter, pusher) = (rig.connect(), rig.connect());
    rig.send(waiter, "BLPOP jobs 0");
    rig.disk_is_stalled = true;
    rig.send(pusher, "RPUSH jobs a b");
    assert!(rig.replies(waiter).is_empty());
    rig.disk_is_stalled = false;
    rig.settle();
    assert_eq!(rig.replies(waiter), ["[\"jobs\", \"a\"]"]);
    rig.restart(|_| ());
    rig.expect("LRANGE jobs 0 -1 => [\"b\"]");
}

#[test]
fn a_waiter_that_has_gone_takes_nothing() {
    let mut rig = Rig::default();
    let [hung_up, reset, timed_out] = [(); 3].map(|()| rig.connect());
    rig.send(hung_up, "BLPOP jobs 0");
    rig.send(reset, "BLPOP jobs jobs other 0");
    rig.send(timed_out, "BLPOP jobs 0.05");
    rig.node.handle_end_of_input(hung_up);
    rig.node.handle_disconnect(reset);
    rig.pass(51);
    assert_eq!(rig.replies(timed_out), ["nil"]);
    rig.expect("RPUSH jobs a => 1\n LLEN jobs => 1");
    assert_eq!(rig.info("blocked_clients"), 0);
}

#[test]
fn one_waiter_can_feed_the_next() {
    let mut rig = Rig::default();
    let (mover, taker) = (rig.connect(), rig.connect());
    rig.send(taker, "BRPOP second 0");
    rig.send(mover, "BLMOVE first second LEFT LEFT 0");
    rig.expect("RPUSH first a => 1\n DBSIZE => 0");
    assert_eq!(
        [mover, taker].map(|client| rig.replies(client).concat()),
        ["\"a\"", "[\"second\", \"a\"]"]
    );
}
