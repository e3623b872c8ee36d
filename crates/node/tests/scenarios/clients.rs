//! No client can hang the server or use up its memory.

use leasehold_engine::{Peer, Settings};
use leasehold_testkit::{Rig, request, settings};

#[test]
fn a_malformed_request_gets_an_error_after_the_replies_before_it() {
    let mut rig = Rig::default();
    let client = rig.connect();
    rig.feed(client, b"SET a 'b c'\r\n\r\n*0\r\nget a\n*1\r\n$999999999999\r\nPING\r\n");
    rig.settle();
    assert_eq!(rig.replies(client), ["OK", "\"b c\"", "-ERR Protocol error: invalid bulk length"]);
    assert!(rig.is_closed(client));
    rig.expect("PING => PONG");
}

#[test]
fn a_request_may_arrive_a_byte_at_a_time() {
    let mut rig = Rig::default();
    let client = rig.connect();
    ["SET a b", "GET a"].map(request).concat().chunks(1).for_each(|byte| rig.feed(client, byte));
    rig.settle();
    assert_eq!(rig.replies(client), ["OK", "\"b\""]);
}

#[test]
fn a_client_that_has_stopped_sending_still_gets_its_replies() {
    let mut rig = Rig::default();
    let client = rig.connect();
    rig.feed(client, &request("INCR n").repeat(10_000));
    rig.node.handle_end_of_input(client);
    rig.settle();
    assert_eq!(rig.replies(client).last().unwrap(), "10000");
    assert!(rig.is_closed(client));
}

#[test]
fn a_long_pipeline_takes_turns_with_other_clients() {
    let mut rig = Rig::default();
    let (greedy, polite) = (rig.connect(), rig.connect());
    rig.feed(greedy, &request("INCR n").repeat(100_000));
    rig.feed(polite, &request("GET n"));
    rig.settle();
    let seen: u32 = rig.replies(polite)[0].trim_matches('"').parse().unwrap();
    assert!(seen < 5_000, "it waited for {seen} commands");
    assert_eq!(rig.replies(greedy).len(), 100_000);
}

#[test]
fn a_client_that_does_not_read_is_paused_and_later_resumed() {
    let mut rig = Rig::default();
    let client = rig.connect();
    rig.call("SETRANGE big 99999 x");
    rig.deaf.push(client);
    rig.feed(client, &request("GET big").repeat(300));
    rig.settle();
    assert!(rig.info("mem_clients_normal") < 2 << 20);
    assert!(rig.node.wants_input(client), "it may be writing its whole pipeline first");
    rig.deaf.clear();
    rig.deliver(client);
    rig.settle();
    assert_eq!(rig.replies(client).len(), 300);
    assert_eq!(rig.info("mem_clients_normal"), 0);
}

#[test]
fn whoever_holds_the_most_is_closed_when_client_memory_runs_out() {
    let large = "v".repeat(10_000);
    type Flood<'a> = &'a dyn Fn(u32) -> Vec<u8>;
    let floods: [(&[u8], Flood); 4] = [
        (b"", &|_| request("GET big").repeat(500)),
        (b"MULTI\r\n", &|_| request(&format!("SET k {large}"))),
        (b"", &|n| request(&format!("WATCH {n}{large}"))),
        (b"*2\r\n$4\r\nECHO\r\n$500000000\r\n", &|_| large.clone().into()),
    ];
    for (opening, flood) in floods {
        let mut rig = Rig::new(Settings { max_client_memory: 4 << 20, ..settings() });
        let (offender, bystander) = (rig.connect(), rig.connect());
        rig.call("SETRANGE big 9999 x");
        rig.send(bystander, "MULTI");
        rig.send(bystander, &format!("SET mine {large}"));
        rig.deaf.push(offender);
        rig.feed(offender, opening);
        let closed_at = (0..1000).find(|n| {
            rig.feed(offender, &flood(*n));
            rig.settle();
            assert!(rig.info("mem_clients_normal") <= 4 << 20);
            rig.info("evicted_clients") == 1
        });
        assert!(closed_at.is_some());
        assert_eq!(rig.ask(bystander, "EXEC"), "[OK]");
    }
}

#[test]
fn a_short_request_cannot_build_an_enormous_reply() {
    let mut rig = Rig::default();
    let client = rig.connect();
    rig.call("SETRANGE big 9999999 x");
    let reply = rig.ask(client, &format!("MGET{}", " big".repeat(100_000)));
    assert!(reply.contains("over max-client-memory"), "{reply}");
    assert!(rig.is_closed(client));
}

#[test]
fn a_crowd_that_reads_a_few_large_values_is_not_closed_for_their_copies() {
    let mut rig = Rig::new(Settings { max_client_memory: 4 << 20, ..settings() });
    let values = ["a", "b", "c"].map(|letter| (letter, letter.repeat(200_000)));
    values.iter().for_each(|(key, value)| _ = rig.call(&format!("SET {key} {value}")));
    let crowd: Vec<_> = values.iter().cycle().take(90).map(|it| (rig.connect(), it)).collect();
    for (client, _) in &crowd {
        rig.send(*client, "HELLO 3");
        rig.send(*client, "SUBSCRIBE news");
    }
    for (client, (key, _)) in &crowd {
        let own = request(&format!("ECHO {}", client.0));
        rig.feed(*client, &[own, request(&format!("GET {key}"))].concat());
        rig.feed(*client, &request("PING"));
    }
    let news = "n".repeat(100_000);
    rig.expect(&format!("PUBLISH news {news} => 90"));
    for (client, (_, value)) in crowd {
        let replies = rig.replies(client);
        assert!(
            replies[..3] == [format!("\"{}\"", client.0), format!("\"{value}\""), "PONG".into()]
        );
        assert!(replies[3].contains(&news));
    }
}

#[test]
fn requests_that_outweigh_a_shared_reply_do_not_wait_for_it_to_be_read() {
    let mut rig = Rig::new(Settings { max_client_memory: 4 << 20, ..settings() });
    let (clients, value) = ([(); 2].map(|()| rig.connect()), "v".repeat(600_000));
    rig.call(&format!("SET big {value}"));
    rig.deaf.extend(clients);
    clients.iter().for_each(|client| _ = rig.send(*client, "GET big"));
    for n in 0..20 {
        rig.send(clients[1], &format!("SET k{n} {}", "w".repeat(700_000)));
    }
    rig.expect("EXISTS k0 k19 => 2");
}

#[test]
fn costly_commands_in_a_transaction_stop_at_the_work_limit_and_a_release_still_runs() {
    let mut rig = Rig::default();
    let client = rig.connect();
    rig.expect("SETRANGE big 19999999 x => 20000000\n SET lock alice => OK");
    rig.feed(
        client,
        &[request("MULTI"), request("DIGEST big").repeat(5_000), request("DEL lock")].concat(),
    );
    let reply = rig.send(client, "EXEC").pop().unwrap();
    assert!(reply.ends_with("script or transaction, 1]"), "{}", &reply[reply.len() - 100..]);
}

#[test]
fn connections_past_the_limit_are_turned_away() {
    let mut rig = Rig::new(Settings { max_clients: 2, ..settings() });
    let second = rig.connect();
    let refused = rig.node.handle_connect(Peer::default(), rig.machine.now);
    assert_eq!(refused, Err(&b"-ERR max number of clients reached\r\n"[..]));
    assert_eq!(rig.ask(second, "QUIT"), "OK");
    rig.connect();
}

#[test]
fn wait_holds_only_its_own_client_until_the_timeout() {
    let mut rig = Rig::default();
    let client = rig.connect();
    assert!(rig.send(client, "WAIT 1 50").is_empty());
    assert!(rig.send(client, "PING").is_empty());
    rig.expect("PING => PONG");
    rig.pass(51);
    assert_eq!(rig.replies(client), ["0", "PONG"]);
}

#[test]
fn one_client_can_unblock_or_close_another() {
    let mut rig = Rig::default();
    let client = rig.connect();
    let id = rig.ask(client, "CLIENT ID");
    rig.send(client, "WAIT 1 0");
    assert!(rig.call("CLIENT LIST").contains("flags=b"));
    rig.expect(&format!("CLIENT UNBLOCK {id} ERROR => 1"));
    assert_eq!(rig.replies(client), ["-UNBLOCKED client unblocked via CLIENT UNBLOCK"]);
    rig.expect(&format!("CLIENT KILL ID {id} => 1"));
    assert!(rig.is_closed(client));
}

#[test]
fn replies_can_be_skipped_or_turned_off() {
    let mut rig = Rig::default();
    let client = rig.connect();
    let lines =
        ["CLIENT REPLY SKIP", "INCR n", "INCR n", "CLIENT REPLY OFF", "INCR n", "CLIENT REPLY ON"];
    rig.feed(client, &lines.map(request).concat());
    assert_eq!(rig.send(client, "GET n"), ["2", "OK", "\"3\""]);
}
