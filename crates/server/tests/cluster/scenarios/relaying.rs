//! A plain client on a follower.

use super::three;
use crate::socket::Closed;

#[test]
fn a_follower_describes_itself_without_the_leader() {
    let (mut world, leader, [follower, _]) = three();
    world.expect(leader, "ROLE", "[\"master\"");
    world.server(leader).is_loop_stuck = true;
    world.expect(follower, "ROLE", "[\"slave\"");
    world.expect(follower, "PING", "PONG");
    assert_eq!(world.count("clients relayed"), 0);
}

#[test]
fn a_relayed_client_keeps_its_database_and_reads_nothing_stale() {
    let (mut world, leader, [follower, _]) = three();
    let mut clients = [leader, follower].map(|id| world.send(id, "SELECT 1"));
    clients.iter_mut().for_each(|client| drop(world.reply(client).unwrap()));
    world.server(follower).is_disk_stalled = true;
    for (client, line, reply) in [(0, "SET key new", "OK"), (1, "GET key", "\"new\"")] {
        clients[client].send(line);
        assert_eq!(world.reply(&mut clients[client]).unwrap(), reply);
    }
}

#[test]
fn a_change_of_leader_closes_data_connections_and_tells_sentinel_clients() {
    let (mut world, leader, [follower, _]) = three();
    let mut clients =
        ["GET key", "PING", "SUBSCRIBE +switch-master"].map(|it| world.send(follower, it));
    clients.iter_mut().for_each(|client| drop(world.reply(client).unwrap()));
    let [mut user, mut pinger, mut sentinel] = clients;
    world.cut_power(leader);
    let next = world.await_successor(leader);
    assert_eq!(world.reply(&mut user), Err(Closed));
    let news = world.reply(&mut sentinel).unwrap();
    assert!(news.contains(&format!("leasehold node{leader} 6379 node{next} 6379")), "{news}");
    pinger.send("PING");
    assert_eq!(world.reply(&mut pinger).unwrap(), "PONG");
}
