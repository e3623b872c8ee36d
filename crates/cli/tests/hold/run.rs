//! Statuses, options and signals.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use leasehold_testkit::{Relay, wait_until};
use rustix::process::{Pid, Signal, kill_process};

use crate::job::{Job, Site};
use crate::support::BINARY;

#[test]
fn the_command_runs_under_the_lock_with_its_fence_and_token() {
    let site = Site::start();
    let mut job = site.run("", "echo $LEASEHOLD_TOKEN $LEASEHOLD_FENCE; exec sleep 100");
    let line = job.line();
    let (token, fence) = line.split_once(' ').unwrap();
    assert_eq!(site.call(&format!("LOCK.FENCE key {token}")), fence);
    job.signal(Signal::TERM);
    assert_eq!((job.status(), &*site.call("EXISTS key")), (143, "0"));
}

#[test]
fn the_status_is_the_commands() {
    let site = Site::start();
    for (script, status) in [("true", 0), ("exit 2", 2), ("kill -9 $$", 137)] {
        let mut job = site.run("", script);
        assert_eq!((job.status(), &*job.errors()), (status, ""));
    }
    // A job that could not start here must be left free for another host.
    assert_eq!(site.leasehold("run --min-hold 1h key -- /no/such/program").0, 127);
    assert_eq!(site.leasehold("run key -- /dev/null").0, 126);
}

#[test]
fn busy_unreachable_refused_and_lost_each_have_a_status() {
    let site = Site::start();
    site.call("LOCK.ACQUIRE held theirs 600000 LABEL 'billing\x1b[2J'");
    let (status, output, errors) = site.leasehold("run --wait 50ms held -- echo ran");
    assert_eq!((status, &*output), (75, ""));
    assert!(errors.contains(r#""held" is busy, held by "billing\u{1b}[2J" for "#), "{errors}");
    assert!(errors.ends_with(" left and 0 waiting\n"), "{errors}");

    let relay = Relay::start(&site.0.address);
    relay.cut();
    for (address, expected) in [(relay.address().to_string(), 69), (site.0.address.clone(), 77)] {
        let line = format!("run --url redis://me:hunter2@{address} key -- echo ran");
        let (status, output, errors) = site.leasehold(&line);
        assert_eq!((status, &*output), (expected, ""));
        assert!(!errors.contains("hunter2"), "{errors}");
    }
    assert_eq!(site.run("", &format!("{BINARY} release key")).status(), 74);
}

#[test]
fn an_interrupted_waiter_leaves_the_queue_and_never_starts() {
    let site = Site::start();
    site.call("LOCK.ACQUIRE key theirs 600000");
    let mut job = site.run("--wait 1h", "echo ran");
    site.await_waiter();
    job.signal(Signal::TERM);
    assert_eq!((job.status(), &*job.line()), (143, ""));
    wait_until("it left the queue", || !site.call("LOCK.INFO key").contains("waited"));
    assert_eq!(site.call("GET key"), "\"theirs\"");
}

#[test]
fn a_quick_job_with_a_minimum_hold_runs_on_one_of_five_hosts() {
    let site = Site::start();
    let start = |host: u64| {
        std::thread::sleep(Duration::from_millis(host * 500));
        site.run("--min-hold 10m --ttl 5s", "sleep 0.01")
    };
    let mut jobs = [0, 0, 1, 1, 2].map(start);
    let mut statuses = jobs.each_mut().map(Job::status);
    statuses.sort_unstable();
    assert_eq!(statuses, [0, 75, 75, 75, 75]);
    assert!((500_000..600_000).contains(&site.call("PTTL key").parse().unwrap()));
}

#[test]
fn limit_and_shared_let_several_in() {
    for (option, third) in [("--limit 2", 75), ("--shared", 0)] {
        let site = Site::start();
        let mut two = [(); 2].map(|()| site.run(option, "echo in; exec sleep 100"));
        assert_eq!(two.each_mut().map(Job::line), ["in", "in"]);
        assert_eq!((site.run(option, "true").status(), site.run("", "true").status()), (third, 75));
    }
}

#[test]
fn signals_are_passed_on_and_the_command_decides() {
    let site = Site::start();
    let script = "trap 'echo usr1' USR1; trap 'exit 3' TERM; sleep 100 & echo ready; wait; wait";
    let mut job = site.run("", script);
    assert_eq!(job.line(), "ready");
    job.signal(Signal::USR1);
    assert_eq!(job.line(), "usr1");
    job.signal(Signal::TERM);
    assert_eq!((job.status(), &*job.line()), (3, ""));
}

#[test]
fn a_signal_that_nohup_ignores_stays_ignored() {
    let site = Site::start();
    let mut nohup = site.command("nohup", &format!("{BINARY} run key -- sh -c"));
    assert_eq!(Job::start(nohup.arg("kill -HUP $$; echo survived")).line(), "survived");
}

#[test]
fn the_command_gets_its_input_and_other_descriptors() {
    let script = format!("echo in | {BINARY} run key -- sh -c 'cat >&3' 3>&1 >/dev/null");
    let site = Site::start();
    assert_eq!(Job::start(site.command("sh", "-c").arg(script)).line(), "in");
}

#[test]
fn a_waiter_that_was_paused_through_its_grant_waits_again() {
    let site = Site::start();
    site.call("LOCK.ACQUIRE key theirs 600000");
    let mut job = site.run("--wait 1h --ttl 2s", "echo ran");
    site.await_waiter();
    job.signal(Signal::STOP);
    site.call("LOCK.RELEASE key theirs");
    wait_until("the grant lapsed", || site.call("EXISTS key") == "0");
    job.signal(Signal::CONT);
    assert_eq!((&*job.line(), job.status()), ("ran", 0));
}

#[test]
fn a_waiter_and_a_holder_ride_out_a_server_that_is_down_at_their_start() {
    let site = Site::start();
    let relay = Relay::start(&site.0.address);
    relay.cut();
    site.call("LOCK.MACQUIRE 2 a b mine 600000");
    let mut jobs = ["run --wait 1h key -- true", "renew a mine", "release b mine"].map(|line| {
        let url = format!("redis://{}", relay.address());
        Job::start(site.command(BINARY, line).env("LEASEHOLD_URL", url))
    });
    let brief = format!("run --url redis://{} --wait 500ms key -- true", relay.address());
    assert_eq!(site.leasehold(&brief).0, 69);
    relay.heal();
    assert_eq!(jobs.each_mut().map(Job::status), [0, 0, 0]);
}

#[test]
fn a_signal_that_comes_as_the_command_ends_does_not_skip_the_release() {
    for (options, exists) in [("", "0"), ("--min-hold 1h", "1")] {
        let site = Site::start();
        let mut job = site.run(options, "echo $PPID $$; exec sleep 100");
        let line = job.line();
        let (guardian, command) = line.split_once(' ').unwrap();
        job.signal(Signal::STOP);
        kill_process(Pid::from_raw(command.parse().unwrap()).unwrap(), Signal::TERM).unwrap();
        let state = || std::fs::read_to_string(format!("/proc/{guardian}/stat")).unwrap();
        wait_until("the guardian had reported", || state().contains(") Z "));
        job.signal(Signal::TERM);
        job.signal(Signal::CONT);
        assert_eq!((job.status(), &*site.call("EXISTS key")), (143, exists));
    }
}

#[test]
fn a_script_needs_no_first_line_and_a_key_can_be_any_bytes() {
    let (site, dir) = (Site::start(), tempfile::tempdir().unwrap());
    // Written by another process, since a descriptor of ours could leak into a fork and block it.
    let mut write = site.command("sh", "-c");
    write.arg("echo 'echo \"$1\"' >job; chmod +x job").current_dir(&dir);
    assert!(write.status().unwrap().success());
    let mut run = site.command(BINARY, "run");
    run.arg(OsStr::from_bytes(b"caf\xe9")).args(["--", "./job", "a $b"]).current_dir(&dir);
    let mut job = Job::start(&mut run);
    assert_eq!((&*job.line(), job.status()), ("a $b", 0));
}
