//! Node 1 of a cluster, with real Raft on a fake disk and clock, and peers that recite bytes.

use std::io::{self, Cursor};
use std::sync::Arc;
use std::time::Duration;

use leasehold_cluster::{BoxFuture, Config, Duplex, Event, Member, Moment, Platform, Store};
use leasehold_wal::fake::FakeDisk;
use leasehold_wal::{Format, recover};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::time::sleep;

use super::SMALL_FILES;

const ELECTION_TIMEOUT: Duration = Duration::from_millis(200);

/// The samples of the cluster's encodings whose names start with `prefix`.
pub fn golden(prefix: &str) -> Vec<Vec<u8>> {
    let samples = include_str!("../../crates/cluster/src/golden.txt").lines();
    let decode = |line: &str| {
        let hex = line.rsplit(' ').next().unwrap();
        (0..hex.len())
            .step_by(2)
            .map(|at| u8::from_str_radix(&hex[at..][..2], 16).unwrap())
            .collect()
    };
    samples.filter(|line| line.starts_with(prefix)).map(decode).collect()
}

pub fn directory(trailer: &[u8], batches: &[&[u8]]) -> FakeDisk {
    let disk = FakeDisk::new(1);
    let mut files = recover(Arc::new(disk.clone()), SMALL_FILES, |_| Ok(())).unwrap();
    [b"chunk", trailer].iter().for_each(|chunk| files.compactor.write_chunk(&[chunk]).unwrap());
    files.compactor.publish(Format::ClusterMember, 0, 0).unwrap();
    for (batch, number) in batches.iter().zip(1..20) {
        files.log.append(number, &[batch], 0).unwrap();
    }
    disk
}

/// One end's handshake, and then a frame for each message.
fn recital(end: &str, messages: &[&[u8]]) -> Vec<u8> {
    let frame = |message: &&[u8]| [&(message.len() as u32).to_le_bytes(), *message].concat();
    golden(end).into_iter().chain(messages.iter().map(frame)).flatten().collect()
}

/// Each link that the node dials gets the same replies.
struct Peers(Vec<u8>);

impl Platform for Peers {
    fn now(&self) -> Moment {
        Moment::default()
    }

    /// The nonce in the golden handshakes.
    fn random(&self) -> u128 {
        7
    }

    fn offload(&self, work: Box<dyn FnOnce() + Send>) {
        work();
    }

    fn dial(&self, _: &str) -> BoxFuture<io::Result<Box<dyn Duplex>>> {
        let link = tokio::io::join(Cursor::new(self.0.clone()), tokio::io::sink());
        Box::pin(async {
            // The fake clock moves only while every task waits.
            sleep(ELECTION_TIMEOUT / 10).await;
            Ok(Box::new(link) as _)
        })
    }

    fn wake(&self) {}
}

/// Runs the node through an election. Unless it stops with a message, it must still answer a
/// greeting, and its directory must open again.
pub fn run(disk: &FakeDisk, calls: &[&[u8]], replies: &[&[u8]]) {
    let open = || Store::open(Arc::new(disk.clone()), SMALL_FILES);
    let config = Config {
        id: 1,
        peers: (1..=3).map(|id| (id, format!("node{id}:1"))).collect(),
        client_address: "node1:2".into(),
        secret: b"secret".into(),
        election_timeouts: ELECTION_TIMEOUT / 2..ELECTION_TIMEOUT,
    };
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let survived = runtime.enable_time().start_paused(true).build().unwrap().block_on(async {
        let peers = Arc::new(Peers(recital("handshake listener", replies)));
        let (member, mut handle) = Member::new(config, open().ok()?, peers).ok()?;
        let (door, links) = mpsc::channel(1);
        tokio::spawn(member.run(links));
        let call = async |messages: &[&[u8]]| {
            let (mut ours, theirs) = tokio::io::duplex(1 << 20);
            ours.write_all(&recital("handshake dialler", messages)).await.unwrap();
            _ = door.send(Box::new(theirs) as _).await;
            sleep(ELECTION_TIMEOUT / 10).await;
            ours
        };
        sleep(ELECTION_TIMEOUT / 10).await;
        let _first = call(calls).await;
        sleep(3 * ELECTION_TIMEOUT).await;
        let mut last = call(&[&golden("call greet")[0]]).await;
        if std::iter::from_fn(|| handle.poll_event()).any(|it| matches!(it, Event::Stopped(_))) {
            return None;
        }
        let mut heard = [0; 4096];
        assert!(last.read(&mut heard).await.unwrap() > golden("handshake listener")[0].len());
        Some(())
    });
    if survived.is_some() {
        open().unwrap();
    }
}
