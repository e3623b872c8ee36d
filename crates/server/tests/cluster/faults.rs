//! What goes wrong in a random run, and what its operator does.

use leasehold_cluster::NodeId;
use leasehold_wal::fake::FakeDisk;
use tracing::info;

use crate::server::address;
use crate::world::World;

pub const DISK_FAILED: &str = "no storage space";
pub const REMOVED: &str = "has been removed from the cluster";
pub const OTHER_DIRECTORY: &str = "by another data directory";
pub const LOST_ENTRIES: &str = "has lost entries that it had acknowledged";

impl World {
    /// Brings on one fault, lets it last a while, and perhaps ends all of them.
    pub fn suffer(&mut self) {
        let anyone = *self.rng.choice(&self.members).unwrap();
        let victim = self.leader().filter(|_| self.rng.u8(..3) > 0).unwrap_or(anyone);
        let (others, everyone) = (self.others(victim), self.members.clone());
        let other = *self.rng.choice(&others).unwrap();
        let mut longest = [60, 400, 1500, 3000][self.rng.usize(..4)];
        match self.rng.u8(..20) {
            0 | 1 => self.isolate(victim),
            2 => others.iter().for_each(|other| self.cut(victim, *other)),
            3 => others.iter().for_each(|other| self.cut(*other, victim)),
            4 => {
                for rest in others.into_iter().filter(|id| *id != other) {
                    [victim, other].into_iter().for_each(|id| self.cut(id, rest));
                    [victim, other].into_iter().for_each(|id| self.cut(rest, id));
                }
            }
            5 => self.cut(victim, other),
            6 => self.hold(victim),
            7 => everyone.into_iter().for_each(|id| self.hold(id)),
            8 => {
                let delays = others.into_iter().map(|id| (id, self.rng.u64(..120)));
                for (other, millis) in delays.collect::<Vec<_>>() {
                    self.delay(victim, other, millis);
                }
            }
            9 => self.kill(victim),
            10 => self.cut_power(victim),
            11 => everyone.into_iter().for_each(|id| self.cut_power(id)),
            12 => self.tear_write(victim),
            13 | 14 => {
                let is_disk = self.rng.bool();
                info!("stalling the {} of node {victim}", if is_disk { "disk" } else { "loop" });
                self.server(victim).is_disk_stalled |= is_disk;
                self.server(victim).is_loop_stuck |= !is_disk;
                longest *= 3;
            }
            15 => {
                let millis = self.rng.i64(-86_400_000..86_400_000) >> self.rng.u8(..20);
                info!("stepping the wall clock of node {victim} by {millis} ms");
                self.server(victim).step_wall_clock(millis);
            }
            16 => self.request(&format!("RAFT TRANSFER {other}")),
            17 => self.stop(victim),
            18 => self.replace(victim),
            _ => self.resize(victim),
        }
        let millis = self.rng.u64(..longest);
        self.pass(millis);
        if self.rng.u8(..3) > 0 {
            self.heal();
            let millis = self.rng.u64(..800);
            self.pass(millis);
        }
    }

    /// Cuts the power in the middle of whatever the disk is doing.
    fn tear_write(&mut self, id: NodeId) {
        let changes = self.rng.u64(..40);
        self.server(id).disk.fail_after(changes);
        self.within(500, |world| world.server(id).process.is_none().then_some(()));
        self.cut_power(id);
    }

    /// Sends the leader a command, and does not wait to hear how it went.
    fn request(&mut self, line: &str) {
        info!("requesting {line}");
        let Some(leader) = self.leader() else { return };
        let (connection, millis) = (self.connect(leader), self.rng.u64(2..40));
        connection.send(line);
        self.pass(millis);
    }

    /// Repeats a change until the reply has `done` in it. The first try may lose its leader.
    fn insist(&mut self, line: &str, done: &str) {
        self.request(line);
        if let Some(leader) = self.leader().filter(|_| self.rng.bool()) {
            if self.rng.bool() {
                self.cut_power(leader)
            } else {
                self.isolate(leader)
            }
            self.pass(500);
        }
        for _ in 0..40 {
            self.heal();
            // A node that was told to stop may do so only now, and must be started again.
            let Some(leader) = self.within(2000, |world| world.leader()) else { continue };
            let reply = self.call(leader, line);
            info!("{line} got {reply:?}");
            match reply {
                Ok(reply) if reply == "OK" || reply.contains(done) => return,
                Ok(reply) if reply.contains("is the leader") => self.request("RAFT TRANSFER"),
                _ => {}
            }
            self.pass(200);
        }
        panic!("{line} never succeeded");
    }

    fn remove(&mut self, id: NodeId) {
        self.insist(&format!("RAFT REMOVE {id}"), "has no node");
        self.members.remove(&id);
        self.kill(id);
        self.evidence.borrow_mut().count("nodes removed");
    }

    fn add(&mut self, id: NodeId) {
        self.server(id).disk = FakeDisk::new(self.rng.u64(..));
        self.members.insert(id);
        self.server(id).peers = self.members.iter().map(|id| (*id, address(*id))).collect();
        self.start(id);
        self.insist(&format!("RAFT ADD {id} {}", address(id)), "OK");
        self.evidence.borrow_mut().count("nodes added");
    }

    /// A node loses its directory, and is started again without it.
    fn replace(&mut self, id: NodeId) {
        info!("wiping node {id}");
        self.kill(id);
        self.server(id).disk = FakeDisk::new(self.rng.u64(..));
        self.remove(id);
        self.add(id);
    }

    /// Adds the spare machine, or removes `victim` if there is none.
    fn resize(&mut self, victim: NodeId) {
        match self.servers.keys().find(|id| !self.members.contains(id)) {
            Some(spare) => self.add(*spare),
            None => self.remove(victim),
        }
    }
}
