//! One behaviour per test.

mod membership;
mod office;
mod relaying;
mod rollback;
mod time;

use leasehold_cluster::NodeId;

use crate::socket::Connection;
use crate::world::World;

/// Three nodes: the leader, and its followers.
fn three() -> (World, NodeId, [NodeId; 2]) {
    let mut world = World::serving(1, 3);
    world.servers.values_mut().for_each(|server| server.micros_per_step = 1000);
    // By now each has heard from the others.
    world.pass(300);
    let leader = world.await_leader();
    let followers = world.others(leader).try_into().unwrap();
    (world, leader, followers)
}

impl World {
    #[track_caller]
    fn expect(&mut self, id: NodeId, line: &str, start: &str) {
        let reply = self.call(id, line);
        assert!(reply.as_ref().is_ok_and(|it| it.starts_with(start)), "{line} got {reply:?}");
    }

    /// A new connection that has sent a command.
    fn send(&mut self, id: NodeId, line: &str) -> Connection {
        let connection = self.connect(id);
        connection.send(line);
        connection
    }

    /// Returns as a node begins to receive one.
    fn await_snapshot(&mut self) {
        let sent = self.log.count("a snapshot");
        self.until("a snapshot", |world| (world.log.count("a snapshot") > sent).then_some(()));
    }

    fn term(&mut self) -> u64 {
        let leader = self.await_leader();
        self.engine(leader).unwrap().topology().term
    }
}
