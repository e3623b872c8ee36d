//! However the lease ends, no process of the command's is left when a rival gets the lock.

use std::os::unix::process::CommandExt;

use leasehold_testkit::{Flow, Relay};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::job::{Job, Site};
use crate::support::BINARY;

/// A shell, its child, and an orphan in a session of its own. It prints the guardian's id and theirs.
const TREE: &str = "orphan=$(setsid sleep 100 >/dev/null & echo $!)
    sleep 100 & echo $PPID $$ $! $orphan; wait; true";

struct Tree {
    job: Job,
    guardian: Pid,
    members: String,
}

impl Tree {
    fn of(mut job: Job) -> Self {
        let line = job.line();
        let (guardian, members) = line.split_once(' ').unwrap();
        Self {
            guardian: Pid::from_raw(guardian.parse().unwrap()).unwrap(),
            members: members.into(),
            job,
        }
    }

    /// One that only KILL can stop.
    fn stubborn(site: &Site, options: &str) -> Self {
        Self::of(site.run(options, &format!("trap '' TERM; {TREE}")))
    }

    /// Queues a job that fails if any of the tree is there when it starts.
    fn rival(&self, site: &Site) -> Job {
        let check = format!("for pid in {}; do test ! -e /proc/$pid || exit 1; done", self.members);
        let rival = site.run("--wait 1m", &check);
        site.await_waiter();
        rival
    }

    fn survivors(&self) -> usize {
        let exists = |pid: &&str| std::fs::exists(format!("/proc/{pid}")).unwrap();
        self.members.split(' ').filter(exists).count()
    }
}

#[test]
fn a_broken_lock_stops_the_whole_tree() {
    let site = Site::start();
    let mut tree = Tree::stubborn(&site, "--ttl 3s");
    assert_eq!(tree.survivors(), 3);
    site.call("SET key thief");
    assert_eq!((tree.job.status(), tree.survivors()), (74, 0));
    assert!(tree.job.errors().contains("broken or taken over"));
    assert_eq!(site.call("GET key"), "\"thief\"");
}

#[test]
fn term_comes_first_so_that_the_command_can_clean_up() {
    let site = Site::start();
    let mut job =
        site.run("--ttl 5s", "trap 'echo cleaned; exit' TERM; sleep 100 & echo ready; wait");
    assert_eq!(job.line(), "ready");
    site.call("LOCK.BREAK key");
    assert_eq!((&*job.line(), job.status()), ("cleaned", 74));
}

#[test]
fn a_long_job_keeps_a_short_lease_until_its_wrapper_is_killed() {
    let site = Site::start();
    let tree = Tree::stubborn(&site, "--ttl 2s");
    assert_eq!(site.run("--wait 2500ms", "true").status(), 75);
    let mut rival = tree.rival(&site);
    assert_eq!(tree.survivors(), 3);
    assert!(site.call("PTTL key").parse::<u64>().unwrap() <= 2000);
    tree.job.signal(Signal::KILL);
    assert_eq!(rival.status(), 0);
}

#[test]
fn the_guardian_escapes_what_stops_or_kills_the_wrappers_group() {
    for signal in [Signal::STOP, Signal::KILL] {
        let site = Site::start();
        let mut command = site.command(BINARY, "run --ttl 3s key -- sh -c");
        let mut tree = Tree::of(Job::start(command.arg(TREE).process_group(0)));
        let mut rival = tree.rival(&site);
        kill_process_group(tree.job.pid(), signal).unwrap();
        assert_eq!(rival.status(), 0);
        if signal == Signal::STOP {
            tree.job.signal(Signal::CONT);
            assert_eq!(tree.job.status(), 74);
        }
    }
}

#[test]
fn a_silent_server_stops_the_tree_before_the_lease_ends() {
    let site = Site::start();
    let relay = Relay::start(&site.0.address);
    let mut tree = Tree::stubborn(&site, &format!("--ttl 5s --url redis://{}", relay.address()));
    let mut rival = tree.rival(&site);
    relay.set_both(Flow::Hold);
    assert_eq!((rival.status(), tree.job.status()), (0, 74));
}

#[test]
fn the_wrapper_stops_the_tree_if_the_guardian_is_killed() {
    let site = Site::start();
    let mut tree = Tree::stubborn(&site, "--ttl 3s");
    let mut rival = tree.rival(&site);
    kill_process(tree.guardian, Signal::KILL).unwrap();
    assert_eq!((rival.status(), tree.job.status()), (0, 74));
    assert!(tree.job.errors().contains("its guardian died"));
}

#[test]
fn a_child_from_before_the_wrapper_started_is_not_the_commands() {
    let site = Site::start();
    let script = format!("sleep 100 >&- 2>&- & echo $!; exec {BINARY} run key -- sh -c '{TREE}'");
    let mut job = Job::start(site.command("sh", "-c").arg(script));
    let bystander = Pid::from_raw(job.line().parse().unwrap()).unwrap();
    let mut tree = Tree::of(job);
    kill_process(tree.guardian, Signal::KILL).unwrap();
    assert_eq!((tree.job.status(), tree.survivors()), (74, 0));
    kill_process(bystander, Signal::KILL).expect("it is still there");
}

#[test]
fn a_command_that_a_signal_ends_leaves_nothing_behind() {
    let site = Site::start();
    let mut tree = Tree::of(site.run("", TREE));
    let mut rival = tree.rival(&site);
    tree.job.signal(Signal::TERM);
    assert_eq!((rival.status(), tree.job.status()), (0, 143));
}

#[test]
fn the_lock_is_held_until_work_left_in_the_background_has_ended() {
    let site = Site::start();
    let background = format!("(sleep 0.3; {BINARY} renew key && echo held) & exit 4");
    let mut job = site.run("", &background);
    assert_eq!((&*job.line(), job.status()), ("held", 4));
    assert_eq!(site.call("EXISTS key"), "0");
}
