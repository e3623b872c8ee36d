//! openraft's own suite for a log store and a state machine.

use std::io;
use std::sync::Arc;

use leasehold_wal::fake::FakeDisk;
use leasehold_wal::{Disk, Options};
use openraft::StorageError;
use openraft::testing::log::{StoreBuilder, Suite};
use tokio::sync::Notify;

use crate::journal::Journal;
use crate::machine::Machine;
use crate::types::Types;
use crate::{BoxFuture, Bytes, Config, Duplex, Event, Member, Moment, Platform, Request, Store};

#[derive(Default)]
struct Bench(Notify);

impl Platform for Bench {
    fn now(&self) -> Moment {
        Moment::default()
    }

    fn random(&self) -> u128 {
        7
    }

    fn offload(&self, work: Box<dyn FnOnce() + Send>) {
        tokio::task::spawn_blocking(work);
    }

    fn dial(&self, _: &str) -> BoxFuture<io::Result<Box<dyn Duplex>>> {
        unreachable!("the suite has no network")
    }

    fn wake(&self) {
        self.0.notify_one();
    }
}

struct Builder;

impl StoreBuilder<Types, Journal, Machine> for Builder {
    async fn build(&self) -> Result<((), Journal, Machine), StorageError<Types>> {
        let disk: Arc<dyn Disk> = Arc::new(FakeDisk::new(1));
        let options = Options { segment_bytes: 64 << 10, ..Options::new(1) };
        let files = leasehold_wal::recover(Arc::clone(&disk), options, |_| Ok(())).unwrap();
        let config = Config {
            id: 0,
            peers: Default::default(),
            client_address: String::new(),
            secret: Vec::new(),
            election_timeouts: Default::default(),
        };
        let bench = Arc::new(Bench::default());
        let (member, mut handle) =
            Member::new(config, Store::adopt(disk, options, files, 0), bench.clone()).unwrap();
        let (machine, log) = (member.shared.machine.clone(), member.log);
        let (journal, snapshots) = (machine.journal.clone(), &machine.snapshots);
        snapshots.publish(snapshots.draft().await, Default::default()).await.unwrap();
        tokio::spawn(async move { panic!("{}", journal.write(log).await) });
        // It stands in for the loop.
        tokio::spawn(async move {
            loop {
                match handle.poll_event() {
                    Some(Event::TakeSnapshot) => {
                        handle.submit(Request::Chunk(Bytes::from_static(b"data")));
                        handle.submit(Request::SnapshotEnded { is_complete: true });
                    }
                    Some(_) => {}
                    None => bench.0.notified().await,
                }
            }
        });
        Ok(((), machine.journal.clone(), machine))
    }
}

#[tokio::test]
async fn the_store_passes_openrafts_suite() {
    Suite::test_all(Builder).await.unwrap();
}
