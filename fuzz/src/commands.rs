//! Whatever two clients send, the replies are well formed and the log rebuilds the data.
//!
//! An input is inline commands. An empty line lets time pass, and changes to the other client.

use leasehold_node::{Recovery, Seq};

use super::node;

pub fn seeds() -> Vec<Vec<u8>> {
    let names = node::drive(node::empty(node::settings()), |rig, it| rig.ask(it, "COMMAND LIST"));
    let names = names.split('"').skip(1).step_by(2).map(|name| name.replace('|', " "));
    let keys = "RPUSH l a b\nZADD z 1 a 2 b\nSADD s a\nHSET h a 1\nSET k 1\n\n";
    let tries = ["k", "h a", "l 0 1", "z 0 1", "1 s 1", "k t 9 1"];
    let try_out = |name| tries.map(|arguments| format!("{name} {arguments}\n")).concat();
    let named = names.map(|name| format!("{keys}{}", try_out(name)));
    node::sessions().map(|lines| lines.join("\n")).chain(named).map(Vec::from).collect()
}

pub fn check(input: &[u8]) {
    node::drive(node::empty(node::settings()), |rig, first| {
        let mut clients = [first, rig.connect()];
        for line in input.split(|byte| *byte == b'\n') {
            if line.is_empty() {
                clients.reverse();
                rig.pass(7);
            } else if !rig.is_closed(clients[0]) {
                rig.feed(clients[0], &[line, b"\r\n"].concat());
                rig.settle();
            }
        }
        clients.iter().for_each(|client| _ = rig.replies(*client));
        rig.pass(2000);
        let mut copy = Recovery::new(node::engine(node::settings()));
        for (record, seq) in rig.log.iter().zip(1..) {
            copy.replay(Some(Seq(seq)), record).unwrap();
        }
        assert_eq!(rig.machine.start(copy, Seq(0)).engine().dump(), rig.node.engine().dump());
    });
}
