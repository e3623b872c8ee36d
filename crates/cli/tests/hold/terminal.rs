//! A wrapper in the foreground of a pseudo-terminal.

use std::fs::File;
use std::io::Write;

use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};

use crate::job::{Job, Site};
use crate::support::BINARY;

const CTRL_C: &[u8] = b"\x03";

/// Gives the keyboard, and the job.
fn on_terminal(site: &Site, options: &str, script: &str) -> (File, Job) {
    let keyboard = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    unlockpt(&keyboard).unwrap();
    let (path, flags) =
        (ptsname(&keyboard, []).unwrap(), OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC);
    let terminal = rustix::fs::open(path, flags, Mode::empty()).unwrap();
    // The tests themselves may have been started in the background, with Ctrl-C ignored.
    let line = format!("--default-signal setsid --ctty {BINARY} run {options} key -- sh -c");
    (keyboard.into(), Job::start(site.command("env", &line).arg(script).stdin(terminal)))
}

#[test]
fn the_command_reads_the_terminal_and_ctrl_c_ends_it() {
    let site = Site::start();
    let script = "read a; read b </dev/tty; sleep 100 & echo $a $b; wait";
    let (mut keyboard, mut job) = on_terminal(&site, "", script);
    keyboard.write_all(b"one\ntwo\n").unwrap();
    assert_eq!(job.line(), "one two");
    keyboard.write_all(CTRL_C).unwrap();
    assert_eq!((job.status(), &*job.line(), &*site.call("EXISTS key")), (130, "", "0"));
}

#[test]
fn a_command_that_handles_ctrl_c_gets_it_once_and_keeps_the_lock() {
    let site = Site::start();
    let script = "trap 'echo interrupted' INT; echo ready; until read line; do :; done; echo $line";
    let (mut keyboard, mut job) = on_terminal(&site, "", script);
    assert_eq!(job.line(), "ready");
    keyboard.write_all(CTRL_C).unwrap();
    assert_eq!(site.run("--wait 200ms", "true").status(), 75);
    keyboard.write_all(b"done\n").unwrap();
    assert_eq!([job.line(), job.line()], ["interrupted", "done"]);
    assert_eq!(job.status(), 0);
}

#[test]
fn ctrl_c_reaches_a_command_that_left_the_foreground() {
    let site = Site::start();
    let (mut keyboard, mut job) =
        on_terminal(&site, "", "exec setsid sh -c 'echo ready; exec sleep 100'");
    assert_eq!(job.line(), "ready");
    keyboard.write_all(CTRL_C).unwrap();
    assert_eq!(job.status(), 130);
}

#[test]
fn ctrl_c_ends_a_wait() {
    let site = Site::start();
    site.call("LOCK.ACQUIRE key theirs 600000");
    let (mut keyboard, mut job) = on_terminal(&site, "--wait 1h", "echo ran");
    site.await_waiter();
    keyboard.write_all(CTRL_C).unwrap();
    assert_eq!((job.status(), &*job.line()), (130, ""));
}

#[test]
fn a_hang_up_ends_the_command() {
    let site = Site::start();
    let (keyboard, mut job) = on_terminal(&site, "", "echo ready; exec sleep 100");
    assert_eq!(job.line(), "ready");
    drop(keyboard);
    assert_eq!((job.status(), &*site.call("EXISTS key")), (129, "0"));
}
