//! One node's part in a cluster, from its directory to its retirement.

use std::sync::{Arc, OnceLock};

use futures_util::FutureExt;
use leasehold_wal::{Compactor, Log, Recovered};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::sync::watch;
use tokio::time::Instant;

use crate::format::Progress;
use crate::gossip::{self, Sightings};
use crate::journal::Journal;
use crate::machine::Machine;
use crate::network::Network;
use crate::office::{self, Order};
use crate::peers::Peers;
use crate::rollback::Guard;
use crate::snapshots::Snapshots;
use crate::store::Contents;
use crate::types::Raft;
use crate::wire::{Greeting, Roster};
use crate::{
    Config, Duplex, Event, Handle, Moment, Platform, Record, Request, Store, View, admin,
    formation, proposer, relay, seam, service,
};

/// What a member's tasks have in common.
pub(crate) struct Shared {
    pub peers: Arc<Peers>,
    pub machine: Machine,
    pub guard: Arc<Guard>,
    /// Unset until the cluster has formed and the data has been loaded.
    pub raft: OnceLock<Raft>,
    pub view: watch::Sender<View>,
    pub sightings: watch::Sender<Sightings>,
    pub leaderless_since: watch::Sender<Option<Instant>>,
    /// The log index of the latest committed membership that has this node.
    pub seated_at: watch::Sender<Option<u64>>,
    brings_data: bool,
}

impl Shared {
    pub fn greeting(&self) -> Greeting {
        let (config, progress) = (&self.peers.config, self.machine.progress.borrow());
        let roster = Roster::of(&progress);
        Greeting {
            identity: self.machine.snapshots.identity,
            client_address: config.client_address.clone(),
            listed: config.peers.keys().copied().collect(),
            brings_data: self.brings_data && roster.is_none(),
            roster,
            seq: progress.seq,
        }
    }
}

pub struct Member {
    pub(crate) shared: Arc<Shared>,
    pub(crate) log: Log,
    chores: Compactor,
    requests: UnboundedReceiver<Request>,
}

impl Member {
    pub fn new(
        config: Config,
        store: Store,
        platform: Arc<dyn Platform>,
    ) -> Result<(Self, Handle), String> {
        let Store { disk, files: Recovered { log, mut compactor, last }, index, contents } = store;
        let (progress, brings_data) = match &contents {
            Contents::Member(stored) if stored.trailer.id != config.id => {
                let (path, id) = (disk.path(""), stored.trailer.id);
                return Err(format!(
                    "{} belongs to node {id}. Check --node-id and --dir",
                    path.display()
                ));
            }
            Contents::Member(stored) => (stored.trailer.progress.clone(), false),
            Contents::Standalone { chunks } => (Progress::default(), *chunks > 0),
        };
        let (handle, outbox, requests, walk) = seam::connect(Arc::clone(&platform));
        let journal = Journal::new(index, last, disk.clone(), platform.clone(), outbox.clone());
        let chores = compactor.fork();
        let snapshots = Snapshots::new(
            config.id,
            contents,
            compactor,
            journal.clone(),
            disk,
            platform.clone(),
            outbox.clone(),
        );
        let machine = Machine {
            progress: watch::Sender::new(progress),
            journal,
            snapshots: Arc::new(snapshots),
            outbox,
            walk: Arc::new(walk.into()),
        };
        let shared = Shared {
            peers: Arc::new(Peers::new(config, platform)),
            guard: Arc::new(Guard::new(machine.journal.clone())),
            machine,
            raft: OnceLock::new(),
            view: Default::default(),
            sightings: Default::default(),
            leaderless_since: watch::Sender::new(Some(Instant::now())),
            seated_at: Default::default(),
            brings_data,
        };
        Ok((Self { shared: Arc::new(shared), log, chores, requests }, handle))
    }

    /// Runs until the member retires or fails, and reports which with `Event::Stopped`. `links` are
    /// the connections that other nodes have opened. Drop the runtime afterwards to end its tasks.
    pub async fn run(self, links: mpsc::Receiver<Box<dyn Duplex>>) {
        let Self { shared, log, chores, requests } = self;
        let (records, record_inbox) = mpsc::unbounded_channel();
        let (orders, order_inbox) = mpsc::unbounded_channel();
        let (journal, outbox) = (shared.machine.journal.clone(), shared.machine.outbox.clone());
        let writer = journal.clone();
        // Each record passes through these two, so neither is polled along with the rest.
        let writing = tokio::spawn(async move { writer.write(log).await });
        let dispatching = tokio::spawn(dispatch(Arc::clone(&shared), requests, records, orders));
        let outcome = tokio::select! {
            biased;
            Ok(error) = writing => Err(error.to_string()),
            error = journal.tidy(chores) => Err(error.to_string()),
            _ = dispatching => Ok(()),
            outcome = take_part(&shared, links, record_inbox, order_inbox) => outcome,
        };
        outbox.send(Event::Stopped(outcome));
    }
}

async fn take_part(
    shared: &Arc<Shared>,
    links: mpsc::Receiver<Box<dyn Duplex>>,
    records: UnboundedReceiver<Record>,
    orders: UnboundedReceiver<Order>,
) -> Result<(), String> {
    let snapshots = &shared.machine.snapshots;
    if snapshots.current().is_none() && !shared.brings_data {
        // Its identity must be on the disk before any other node hears of it.
        let published = snapshots.publish(snapshots.draft().await, Progress::default()).await;
        published.map_err(|error| error.to_string())?;
    }
    tokio::spawn(service::listen(Arc::clone(shared), links));
    if shared.greeting().roster.is_none() {
        formation::form(shared).await?;
    }

    let raft = start_raft(shared).await?;
    let (proposing, progress) = (raft.clone(), shared.machine.progress.subscribe());
    tokio::spawn(async move { proposer::run(&proposing, progress, records).await });
    let compact = async {
        loop {
            shared.machine.journal.snapshot_due().await;
            _ = raft.trigger().snapshot().await;
        }
    };
    tokio::select! {
        biased;
        outcome = office::run(shared, raft, orders) => outcome,
        removal = gossip::run(shared, raft) => Err(removal),
        never = compact => never,
    }
}

async fn start_raft(shared: &Shared) -> Result<&Raft, String> {
    let (mut machine, config) = (shared.machine.clone(), &shared.peers.config);
    // This overwrites any torn tail, which a crash could otherwise bring back.
    machine.journal.sync().await;
    machine.reload().await.map_err(|error| error.to_string())?;
    let network = Network {
        peers: Arc::clone(&shared.peers),
        snapshots: Arc::clone(&machine.snapshots),
        guard: Arc::clone(&shared.guard),
    };
    let settings = Arc::new(config.raft().validate().map_err(|error| error.to_string())?);
    let raft = Raft::new(config.id, settings, network, machine.journal.clone(), machine).await;
    let raft = raft.map_err(|error| format!("Raft cannot start: {error}"))?;
    shared.leaderless_since.send_replace(Some(Instant::now()));
    Ok(shared.raft.get_or_init(|| raft))
}

/// Passes each of the loop's requests to whatever deals with it. Returns if the node can stop at once.
async fn dispatch(
    shared: Arc<Shared>,
    mut requests: UnboundedReceiver<Request>,
    records: UnboundedSender<Record>,
    orders: UnboundedSender<Order>,
) {
    while let Some(request) = requests.recv().await {
        let (raft, outbox) = (shared.raft.get().cloned(), &shared.machine.outbox);
        match (request, raft) {
            (Request::Propose { term, seq, payload }, _) => {
                _ = records.send(Record { term, seq, payload, received: Moment::default() });
            }
            (Request::Drained { term }, _) => _ = orders.send(Order::Drained { term }),
            (Request::Retire, None) => return,
            (Request::Retire, Some(_)) => _ = orders.send(Order::Retire),
            (Request::Relay { ticket, session }, _) => {
                let (shared, outbox) = (Arc::clone(&shared), outbox.clone());
                tokio::spawn(async move {
                    let outcome = relay::open(&shared, session).await;
                    outbox.send(Event::Relayed { ticket, outcome });
                });
            }
            (Request::Change { ticket, change }, Some(raft)) => {
                let (shared, outbox, orders) =
                    (Arc::clone(&shared), outbox.clone(), orders.clone());
                tokio::spawn(async move {
                    let outcome = admin::apply(&shared, &raft, &orders, change).await;
                    outbox.send(Event::Changed { ticket, outcome });
                });
            }
            (Request::Reload, Some(raft)) => {
                // There it runs between two batches of entries. A failure has reported itself.
                _ = raft.external_state_machine_request(|it| it.reload().map(drop).boxed()).await;
            }
            (Request::Change { .. } | Request::Reload, None) => unreachable!("it has never served"),
            (Request::Chunk(_) | Request::SnapshotEnded { .. }, _) => {
                unreachable!("the handle sends these to the snapshot")
            }
        }
    }
}
