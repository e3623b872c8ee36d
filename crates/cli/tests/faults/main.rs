//! A cluster of real processes, under signals and cut links.

mod cluster;
#[allow(dead_code, reason = "other tests use the rest")]
#[path = "../process/support.rs"]
mod support;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use leasehold_testkit::{
    Contender, Direction, Flow, Relay, check_leases, check_linearizable, wait_until,
};
use rustix::process::Signal;

use self::cluster::{Cluster, NODES, others};

/// Two clients on each node.
struct Load {
    began: Instant,
    is_over: AtomicBool,
    answers: AtomicU64,
}

/// Ends the load even if the test fails.
struct Ending<'a>(&'a Load);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.is_over.store(true, Relaxed);
    }
}

impl Load {
    /// Runs `faults` under load, and checks the history.
    fn check(cluster: &Cluster, faults: impl FnOnce(&Self)) {
        let load = &Self { began: Instant::now(), is_over: false.into(), answers: 0.into() };
        let history = thread::scope(|scope| {
            let ending = Ending(load);
            let clients =
                [1, 2, 3, 4, 5, 6].map(|it| scope.spawn(move || load.contend(cluster, it)));
            faults(load);
            drop(ending);
            clients.map(|client| client.join().unwrap().history).concat()
        });
        assert_eq!(check_leases(&history).first(), None);
        check_linearizable(&history).unwrap();
    }

    fn contend(&self, cluster: &Cluster, number: u64) -> Contender {
        let (mut contender, mut connection) = (Contender::new(number, number), None);
        let now = || self.began.elapsed().as_micros() as u64;
        while !self.is_over.load(Relaxed) {
            thread::sleep(Duration::from_millis(5));
            let dial = || cluster.connect(number % 3 + 1, Duration::from_secs(3));
            let Some(mut client) = connection.take().or_else(dial) else { continue };
            if let Some(reply) = client.try_call(&contender.ask(now())) {
                contender.answer(&reply, now());
                self.answers.fetch_add(u64::from(!reply.starts_with('-')), Relaxed);
                connection = Some(client);
            }
        }
        contender
    }

    #[track_caller]
    fn await_answers(&self) {
        let enough = self.answers.load(Relaxed) + 200;
        wait_until("answers", || self.answers.load(Relaxed) >= enough);
    }
}

#[test]
fn histories_hold_through_kills_pauses_and_cut_links() {
    let cluster = Cluster::form();
    let kill = |id| assert!(!cluster.end(id, Signal::KILL).1.contains("panicked"));
    let heal = |id| cluster.links(id).for_each(Relay::heal);
    let deafen = |id| {
        for other in others(id) {
            cluster.relay(id, other).set(Direction::ToClient, Flow::Drop);
            cluster.relay(other, id).set(Direction::ToServer, Flow::Drop);
        }
    };
    let faults: [[&dyn Fn(u64); 2]; 5] = [
        [&kill, &|id| cluster.start(id)],
        [&|id| cluster.signal(id, Signal::STOP), &|id| cluster.signal(id, Signal::CONT)],
        [&|id| cluster.links(id).for_each(Relay::cut), &heal],
        [&|id| cluster.links(id).for_each(|link| link.set_both(Flow::Hold)), &heal],
        [&deafen, &heal],
    ];
    Load::check(&cluster, |load| {
        for [begin, end] in faults {
            load.await_answers();
            let leader = cluster.await_leader(NODES);
            begin(leader);
            cluster.await_leader(others(leader));
            load.await_answers();
            end(leader);
            cluster.await_everyone();
        }
        NODES.into_iter().for_each(kill);
        NODES.into_iter().for_each(|id| cluster.start(id));
        cluster.await_everyone();
        load.await_answers();
    });
}

#[test]
fn without_a_majority_every_node_refuses_and_nothing_runs() {
    let cluster = Cluster::form();
    NODES.into_iter().flat_map(|id| cluster.links(id)).for_each(|link| link.set_both(Flow::Drop));
    for id in NODES {
        // A call that was under way is closed, since nobody knows how it will end.
        let mut client = cluster.connect(id, Duration::from_secs(30)).unwrap();
        std::io::Write::write_all(&mut client.stream, b"GET here\r\n").unwrap();
        let reply =
            std::io::read_to_string(std::io::Read::take(&client.stream, 12)).expect("no hang");
        assert!(["", "-CLUSTERDOWN"].contains(&&*reply), "node {id} answered {reply}");
        let reply = cluster.call(id, "INCR refused").unwrap();
        assert!(reply.starts_with("-CLUSTERDOWN"), "node {id} answered {reply}");
    }
    NODES.into_iter().flat_map(|id| cluster.links(id)).for_each(Relay::heal);
    assert_eq!(cluster.insist(1, "GET refused"), "nil");
}

#[test]
fn a_rolling_restart_loses_no_lock() {
    let cluster = Cluster::form();
    let grant = cluster.insist(1, "LOCK.ACQUIRE held mine 600000");
    Load::check(&cluster, |load| {
        let mut logs = String::new();
        // Each node in turn, and then whichever leads by then.
        for id in NODES.map(Some).into_iter().chain([None]) {
            load.await_answers();
            let id = id.unwrap_or_else(|| cluster.await_leader(NODES));
            let (is_clean, log) = cluster.end(id, Signal::TERM);
            assert!(is_clean, "{log}");
            logs += &log;
            cluster.start(id);
            assert_eq!(cluster.insist(id, "LOCK.ACQUIRE held theirs 1000"), "nil");
            let fence = cluster.insist(id, "LOCK.FENCE held mine");
            assert!(grant.starts_with(&format!("[{fence},")), "{grant} became {fence}");
        }
        assert!(logs.contains("handing the leadership"), "{logs}");
    });
}
