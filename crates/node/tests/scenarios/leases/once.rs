//! The first caller runs a request, and its duplicates get the result.

use leasehold_testkit::Rig;

use super::{answers, waiting};

const DONE: &str = r#"["done", "paid"]"#;

/// The fence in a reply that says to run.
#[track_caller]
fn run_fence(reply: &str) -> u64 {
    reply.strip_prefix(r#"["run", "#).expect(reply).trim_end_matches(']').parse().unwrap()
}

/// Alice is running the request, with a lease of one second and this fence.
fn running() -> (Rig, u64) {
    let mut rig = Rig::default();
    let fence = run_fence(&rig.call("ONCE.BEGIN order alice 1000"));
    (rig, fence)
}

fn wait_as(token: &str) -> String {
    format!("ONCE.BEGIN order {token} 1000 WAIT 5000")
}

#[test]
fn a_duplicate_is_told_busy_or_waits_for_the_result() {
    let (mut rig, _) = running();
    let hasty = waiting(&mut rig, "ONCE.BEGIN order bob 1000 WAIT 50");
    let patient = ["carol", "dave"].map(|token| waiting(&mut rig, &wait_as(token)));
    rig.pass(51);
    assert_eq!(rig.replies(hasty), [r#"["busy", nil]"#]);
    rig.expect(
        r#"ONCE.BEGIN order bob 1000 => ["busy", nil]
           ONCE.FINISH order bob wrong 9000 => 0
           ONCE.FINISH order alice paid 9000 => 1"#,
    );
    assert_eq!(answers(&mut rig, patient), [DONE; 2]);
}

#[test]
fn a_result_is_kept_for_its_time_and_a_repeated_finish_does_not_change_it() {
    let (mut rig, first) = running();
    rig.call("ONCE.FINISH order alice paid 9000");
    rig.pass(9000);
    rig.expect(
        r#"ONCE.FINISH order alice other 9000 => 1
           ONCE.FINISH order bob paid 9000 => 0
           LOCK.RELEASE order alice => 0
           LOCK.RELEASE order paid => 0
           LOCK.BREAK order => 0
           ONCE.BEGIN order alice 1000 => ["done", "paid"]"#,
    );
    rig.pass(1);
    assert!(run_fence(&rig.call("ONCE.BEGIN order bob 1000")) > first);
}

#[test]
fn another_fingerprint_is_a_mismatch_both_during_and_after_the_run() {
    Rig::default().expect(
        r#"ONCE.BEGIN order alice 1000 FINGERPRINT ten => ["run"...
           ONCE.BEGIN order bob 1000 FINGERPRINT twenty WAIT 5000 => -MISMATCH...
           ONCE.BEGIN order alice 1000 => -MISMATCH...
           ONCE.FINISH order alice paid 9000 => 1
           ONCE.BEGIN order bob 1000 FINGERPRINT twenty => -MISMATCH...
           ONCE.BEGIN order bob 1000 FINGERPRINT ten => ["done", "paid"]
           ONCE.BEGIN bare alice 1000 => ["run"...
           ONCE.BEGIN bare bob 1000 FINGERPRINT '' => ["busy", nil]"#,
    );
}

#[test]
fn when_the_runner_lapses_or_gives_up_exactly_one_waiter_takes_over() {
    let endings: [fn(&mut Rig); 2] =
        [|rig| rig.pass(1001), |rig| rig.expect("LOCK.RELEASE order alice => 1")];
    for end in endings {
        let (mut rig, first) = running();
        let [bob, carol] = ["bob", "carol"].map(|token| waiting(&mut rig, &wait_as(token)));
        end(&mut rig);
        assert!(run_fence(&rig.replies(bob).concat()) > first);
        rig.expect("ONCE.FINISH order alice late 9000 => 0\n ONCE.FINISH order bob paid 9000 => 1");
        assert_eq!(rig.replies(carol), [DONE]);
    }
}

#[test]
fn the_runner_can_ask_again_or_renew_and_keeps_its_fence() {
    let (mut rig, fence) = running();
    rig.pass(900);
    assert_eq!(run_fence(&rig.call("ONCE.BEGIN order alice 1000")), fence);
    rig.pass(900);
    rig.expect("LOCK.RENEW order alice 1000 => 1");
    rig.pass(900);
    rig.expect(&format!("LOCK.FENCE order alice => {fence}\n ONCE.FINISH order alice paid 1 => 1"));
}

#[test]
fn a_run_and_then_its_result_survive_a_restart() {
    let (mut rig, fence) = running();
    rig.restart(|_| ());
    assert_eq!(run_fence(&rig.call("ONCE.BEGIN order alice 1000")), fence);
    rig.expect(
        "ONCE.BEGIN order bob 1000 => [\"busy\", nil]\n ONCE.FINISH order alice paid 9000 => 1",
    );
    rig.restart(|_| ());
    rig.expect(
        r#"ONCE.BEGIN order bob 1000 => ["done", "paid"]
           ONCE.BEGIN order bob 1000 FINGERPRINT other => -MISMATCH...
           ONCE.FINISH order alice paid 9000 => 1"#,
    );
}

#[test]
fn renewing_a_run_as_if_it_were_a_lock_leaves_it_a_run() {
    let mut rig = Rig::default();
    rig.call("ONCE.BEGIN job runner 100");
    rig.call("SET job runner IFEQ runner PX 9000");
    rig.call("LOCK.ACQUIRE job runner 9000 LABEL text");
    rig.expect("ONCE.FINISH job runner result 100 => 1");
}
