//! openraft's state machine: a proxy that passes committed records to the loop, in order.

use std::io;
use std::sync::Arc;

use futures_util::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::SnapshotOf;
use openraft::{EntryPayload, LogIdOptionExt, RaftSnapshotBuilder};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::sync::{Mutex, watch};

use crate::Event;
use crate::format::Progress;
use crate::journal::Journal;
use crate::seam::{Outbox, WalkStep};
use crate::snapshots::{Data, Draft, Snapshots, Stored};
use crate::types::{Entry, LogId, SnapshotMeta, StoredMembership, Types};

/// How much of the log a reload reads at a time.
const RELOAD_BYTES: usize = 4 << 20;

#[derive(Clone)]
pub struct Machine {
    /// It moves only after the loop has been sent what it covers.
    pub(crate) progress: watch::Sender<Progress>,
    pub(crate) journal: Journal,
    pub(crate) snapshots: Arc<Snapshots>,
    pub(crate) outbox: Outbox,
    pub(crate) walk: Arc<Mutex<UnboundedReceiver<WalkStep>>>,
}

impl Machine {
    /// Sends the loop all the data again: the snapshot, and what has been applied since.
    pub(crate) async fn reload(&mut self) -> io::Result<()> {
        // No newer snapshot may purge the entries meanwhile. The draft would not do as the lock: a
        // snapshot from the leader keeps that until it is installed, which waits for this.
        let _walk = self.walk.lock().await;
        let stored = self.snapshots.current().expect("the directory is a member's");
        let end = self.progress.borrow().last.next_index();
        let mut progress = self.send_snapshot(stored, true).await?;
        while let start = progress.last.next_index()
            && start < end
        {
            let entries = self.journal.read(start..end, RELOAD_BYTES).await?;
            assert_eq!(entries.first().map(|it| it.log_id.index), Some(start), "it was purged");
            for entry in entries {
                self.advance(&mut progress, entry).await;
            }
        }
        self.finish_loading(progress);
        Ok(())
    }

    async fn send_snapshot(&self, mut stored: Stored, is_reload: bool) -> io::Result<Progress> {
        let (progress, received) = (stored.trailer.progress.clone(), stored.trailer.written);
        self.outbox.send(Event::Reset { seq: progress.seq, is_reload });
        while let Some((payload, rest)) = self.snapshots.next_chunk(stored).await? {
            let len = payload.len();
            self.outbox.send_sized(Event::Chunk { payload, received }, len).await;
            stored = rest;
        }
        Ok(progress)
    }

    fn finish_loading(&self, progress: Progress) {
        self.outbox.send(Event::Loaded);
        self.progress.send_replace(progress);
    }

    async fn advance(&self, progress: &mut Progress, entry: Entry) {
        progress.last = Some(entry.log_id);
        match entry.payload {
            // openraft can refuse one record and take the next, whose effects build on it. The
            // proposer then sends both again.
            EntryPayload::Normal(record)
                if record.term == entry.log_id.leader_id.term && record.seq == progress.seq + 1 =>
            {
                let len = record.payload.len();
                progress.seq = record.seq;
                self.outbox.send_sized(Event::Committed(record), len).await;
            }
            EntryPayload::Normal(_) | EntryPayload::Blank => {}
            EntryPayload::Membership(membership) => {
                progress.membership = StoredMembership::new(progress.last, membership);
            }
        }
    }

    fn current_snapshot(&self) -> Option<SnapshotOf<Types, Data>> {
        self.snapshots.current().filter(|it| it.trailer.progress.last.is_some()).map(describe)
    }
}

fn describe(stored: Stored) -> SnapshotOf<Types, Data> {
    let meta = stored.trailer.progress.meta();
    SnapshotOf::<Types, _> { meta, snapshot: Data::Stored(stored.into()) }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = Data;
    type SnapshotBuilder = Builder;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembership)> {
        let progress = self.progress.borrow();
        Ok((progress.last, progress.membership.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        let mut progress = self.progress.borrow().clone();
        let mut responders = Vec::new();
        while let Some((entry, responder)) = entries.try_next().await? {
            self.advance(&mut progress, entry).await;
            responders.extend(responder);
        }
        self.progress.send_replace(progress);
        responders.into_iter().for_each(|responder| responder.send(()));
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Builder {
        // The draft is taken while a snapshot is arriving, which makes this one needless.
        let draft = self.snapshots.try_draft().inspect(|_| self.outbox.send(Event::TakeSnapshot));
        let (progress, arrivals) =
            (self.progress.borrow().clone(), self.snapshots.arrivals.subscribe());
        Builder { machine: self.clone(), draft, progress, arrivals }
    }

    async fn install_snapshot(&mut self, _: &SnapshotMeta, data: Data) -> io::Result<()> {
        let (draft, progress) = match data {
            Data::Received(draft, progress) => (draft, *progress),
            Data::Stored(stored) => {
                let (mut draft, mut stored) = (self.snapshots.draft().await, *stored);
                let progress = stored.trailer.progress.clone();
                while let Some((chunk, rest)) = self.snapshots.next_chunk(stored).await? {
                    (draft, stored) = (self.snapshots.write(draft, chunk).await?, rest);
                }
                (draft, progress)
            }
            Data::Nothing => unreachable!("it is never the current snapshot"),
        };
        let stored = self.snapshots.publish(draft, progress).await?;
        let progress = self.send_snapshot(stored, false).await?;
        tracing::info!("caught up to record {} from the leader's snapshot", progress.seq);
        self.finish_loading(progress);
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<Types, Data>>> {
        Ok(self.current_snapshot())
    }
}

pub struct Builder {
    machine: Machine,
    draft: Option<Draft>,
    progress: Progress,
    arrivals: watch::Receiver<u64>,
}

impl RaftSnapshotBuilder<Types> for Builder {
    type SnapshotData = Data;

    /// An error would stop openraft, so a snapshot that is given up yields the one before.
    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, Data>> {
        let Machine { snapshots, outbox, walk, .. } = &self.machine;
        let mut walk = walk.lock().await;
        let mut is_walking = self.draft.is_some();
        while is_walking {
            let step = tokio::select! {
                biased;
                // A deposed leader's walk waits for a commit that only the new snapshot can settle.
                _ = self.arrivals.changed() => {
                    self.draft = None;
                    continue;
                }
                step = walk.recv() => step,
            };
            is_walking = matches!(step, Some(WalkStep::Chunk(_)));
            match (step, self.draft.take()) {
                (Some(WalkStep::Chunk(chunk)), Some(draft)) => {
                    self.draft = Some(snapshots.write(draft, chunk).await?);
                }
                (Some(WalkStep::Ended { is_complete: true }), Some(draft)) => {
                    snapshots.publish(draft, self.progress.clone()).await?;
                }
                _ => {}
            }
            if is_walking {
                outbox.send(Event::ChunkWritten);
            }
        }
        let nothing = SnapshotOf::<Types, _> { meta: Default::default(), snapshot: Data::Nothing };
        Ok(self.machine.current_snapshot().unwrap_or(nothing))
    }
}
