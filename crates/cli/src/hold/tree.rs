//! Every process that descends from this one. As a subreaper it inherits their orphans, so neither
//! a double fork nor `setsid` gets a process out of the tree.

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use leasehold_client::clock;
use rustix::process::{self, Pid, Signal, WaitOptions, WaitStatus};

pub struct Tree {
    /// Children from before this program ran, such as a shell's `> >(tee log)`.
    spared: Vec<Pid>,
}

impl Tree {
    pub fn adopt() -> io::Result<Self> {
        process::set_child_subreaper(Some(process::getpid()))?;
        let mut tree = Self { spared: Vec::new() };
        if !tree.reap(|_, _| {}) {
            tree.spared = tree.members();
        }
        Ok(tree)
    }

    /// Collects the children that have ended, and tells whether the tree is now empty.
    pub fn reap(&self, mut ended: impl FnMut(Pid, WaitStatus)) -> bool {
        loop {
            match process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) => ended(pid, status),
                Ok(None) => return !self.spared.is_empty() && self.members().is_empty(),
                // The kernel's word that there are no children cannot race with a fork.
                Err(_) => return true,
            }
        }
    }

    /// Sends TERM now, and KILL from `kill_at` on. Returns when nothing is left.
    pub fn stop(&self, kill_at: Duration) {
        // A stopped process cannot act on TERM. With no time left, it must not run at all.
        if clock::now() < kill_at {
            self.signal(&[Signal::TERM, Signal::CONT]);
        }
        let mut pause = Duration::from_millis(1);
        while !self.reap(|_, _| {}) {
            match clock::until(kill_at) {
                Duration::ZERO => {
                    self.signal(&[Signal::KILL]);
                    std::thread::sleep(pause);
                }
                left => std::thread::sleep(pause.min(left)),
            }
            pause = (pause * 2).min(Duration::from_millis(20));
        }
    }

    fn signal(&self, signals: &[Signal]) {
        for member in self.members() {
            signals.iter().for_each(|signal| _ = process::kill_process(member, *signal));
        }
    }

    /// Parents come before their children, so that a shell is gone before it can start another.
    fn members(&self) -> Vec<Pid> {
        let mut children = HashMap::<i32, Vec<Pid>>::new();
        for entry in std::fs::read_dir("/proc").into_iter().flatten().flatten() {
            let pid = entry.file_name().to_str().and_then(|name| Pid::from_raw(name.parse().ok()?));
            if let Some(pid) = pid.filter(|pid| !self.spared.contains(pid))
                && let Some(kin) = Kin::of(pid)
            {
                children.entry(kin.parent).or_default().push(pid);
            }
        }
        let (mut members, mut visited) = (vec![process::getpid()], 0);
        while let Some(parent) = members.get(visited) {
            members.extend(children.remove(&parent.as_raw_pid()).unwrap_or_default());
            visited += 1;
        }
        members.split_off(1)
    }
}

/// Either is 0 if it is outside this PID namespace.
pub struct Kin {
    parent: i32,
    pub group: i32,
}

impl Kin {
    pub fn of(pid: Pid) -> Option<Self> {
        let stat = std::fs::read(format!("/proc/{}/stat", pid.as_raw_pid())).ok()?;
        // The fields follow the process's name, which can hold any bytes.
        let fields = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
        let mut numbers = fields.split_whitespace().skip(1).map(|field| field.parse().ok());
        Some(Self { parent: numbers.next()??, group: numbers.next()?? })
    }
}
