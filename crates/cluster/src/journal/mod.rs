//! openraft's log store, as a journal of votes, appends and truncations in the write-ahead log.
//!
//! Steps join an open batch. One batch is being synced at a time, so they reach the disk in order.

mod index;

use std::fmt::Debug;
use std::io;
use std::ops::RangeBounds;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use bytes::Bytes;
use leasehold_wal::{Compactor, Disk, Log, Position};
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{EntryPayload, LogIdOptionExt, LogState, RaftLogReader};
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;

use self::index::Found;
pub(crate) use self::index::Index;
use crate::Platform;
use crate::format::{self, Batch, EntryHead, Step};
use crate::seam::Outbox;
use crate::types::{Entry, LogId, Types, Vote};

/// About the most that one message to a follower carries.
const MESSAGE_BYTES: usize = 1 << 20;
/// How far the mark may lag behind the log.
const MARK_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub(crate) struct Journal(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    disk: Arc<dyn Disk>,
    platform: Arc<dyn Platform>,
    outbox: Outbox,
    has_steps: Notify,
    snapshot_due: Notify,
}

#[derive(Default)]
struct State {
    index: Index,
    open: Open,
    /// The number that the open batch will have.
    next: u64,
    synced: u64,
    syncing_since: Option<Instant>,
    /// Recovery starts after this batch.
    snapshot_after: u64,
    needs_spare: bool,
    /// The files with no batch later than this can go.
    retirable: Option<u64>,
}

#[derive(Default)]
struct Open {
    steps: Vec<Step>,
    payloads: Vec<Bytes>,
    callbacks: Vec<IOFlushed<Types>>,
    waiters: Vec<oneshot::Sender<()>>,
}

impl Journal {
    /// `last` is the number of the last batch on the disk.
    pub fn new(
        index: Index,
        last: u64,
        disk: Arc<dyn Disk>,
        platform: Arc<dyn Platform>,
        outbox: Outbox,
    ) -> Self {
        let state =
            State { index, next: last + 1, synced: last, needs_spare: true, ..State::default() };
        let (state, has_steps, snapshot_due) = (Mutex::new(state), Notify::new(), Notify::new());
        Self(Arc::new(Shared { state, disk, platform, outbox, has_steps, snapshot_due }))
    }

    /// Syncs batches until the disk fails.
    pub async fn write(&self, mut log: Log) -> leasehold_wal::Error {
        loop {
            self.0.has_steps.notified().await;
            let (number, open, committed) = {
                let mut state = self.state();
                if state.open.callbacks.is_empty() && state.open.waiters.is_empty() {
                    continue;
                }
                (state.next, state.syncing_since) = (state.next + 1, Some(Instant::now()));
                (state.next - 1, std::mem::take(&mut state.open), state.index.committed)
            };
            let Open { steps, payloads, callbacks, waiters } = open;
            let head = format::encode(&Batch { steps, committed: committed.map(Into::into) });
            let live_bytes = self.0.outbox.vitals.live_bytes.load(Ordering::Relaxed);
            let append = move || {
                let payloads = payloads.iter().map(|payload| &payload[..]);
                let parts: Vec<_> = std::iter::once(&head[..]).chain(payloads).collect();
                log.append(number, &parts, live_bytes).map(|appended| (log, appended))
            };
            let appended;
            (log, appended) = match self.0.platform.blocking(append).await {
                Ok(done) => done,
                Err(error) => return error,
            };

            let mut state = self.state();
            state.index.note_synced(number, appended.position);
            (state.synced, state.syncing_since) = (number, None);
            state.needs_spare |= appended.new_segment;
            drop(state);
            if appended.snapshot_due {
                self.0.snapshot_due.notify_one();
            }
            callbacks.into_iter().for_each(|callback| callback.io_completed(Ok(())));
            waiters.into_iter().for_each(|waiter| _ = waiter.send(()));
        }
    }

    /// Does the work that must not delay a sync, until the disk fails.
    pub async fn tidy(&self, mut compactor: Compactor) -> leasehold_wal::Error {
        let mut marked = 0;
        loop {
            tokio::time::sleep(MARK_INTERVAL).await;
            let (needs_spare, retirable, synced) = {
                let mut state = self.state();
                (std::mem::take(&mut state.needs_spare), state.retirable.take(), state.synced)
            };
            let needs_mark = std::mem::replace(&mut marked, synced) < synced;
            let work = move || {
                retirable.map_or(Ok(()), |after| compactor.retire_log(after))?;
                needs_spare.then(|| compactor.prepare_spare()).transpose()?;
                needs_mark.then(|| compactor.mark(synced)).transpose()?;
                Ok(compactor)
            };
            compactor = match self.0.platform.blocking(work).await {
                Ok(compactor) => compactor,
                Err(error) => return error,
            };
        }
    }

    pub async fn snapshot_due(&self) {
        self.0.snapshot_due.notified().await;
    }

    /// How long the sync in flight has taken.
    pub fn stall(&self) -> Duration {
        self.state().syncing_since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    pub fn last(&self) -> Option<LogId> {
        self.state().index.last()
    }

    pub fn committed(&self) -> Option<LogId> {
        self.state().index.committed
    }

    /// The number of the last batch that is on the disk.
    pub fn synced(&self) -> u64 {
        self.state().synced
    }

    /// Syncs every step so far with the vote after them, and returns that batch's number.
    pub async fn sync(&self) -> u64 {
        let (done, synced) = oneshot::channel();
        let number = {
            let mut state = self.state();
            let vote = state.index.vote;
            state.open.steps.extend(vote.map(Step::from));
            state.open.waiters.push(done);
            state.next
        };
        self.0.has_steps.notify_one();
        if synced.await.is_err() {
            // The disk has failed, and the node is stopping.
            std::future::pending::<()>().await;
        }
        number
    }

    /// Readies the journal for a snapshot that covers `covered`. Returns the batch after which
    /// recovery will have to start, and the one that it must reach.
    pub async fn checkpoint(&self, covered: Option<LogId>) -> (u64, u64) {
        let through = self.sync().await;
        let first_needed = self.state().index.first_batch(covered.next_index());
        (first_needed.unwrap_or(through).min(through) - 1, through)
    }

    /// For a founder, whose log begins after its first snapshot.
    pub fn start_after(&self, first: LogId) {
        self.state().index.purge(first);
    }

    pub fn note_snapshot(&self, after: u64) {
        self.state().snapshot_after = after;
    }

    pub async fn read(
        &self,
        range: impl RangeBounds<u64>,
        most_bytes: usize,
    ) -> io::Result<Vec<Entry>> {
        let found = self.state().index.find(range, most_bytes);
        let is_cached = found.iter().all(|found| matches!(found, Found::Cached(_)));
        let disk = Arc::clone(&self.0.disk);
        let gather = move || gather(found, &disk);
        let entries = if is_cached { gather() } else { self.0.platform.blocking(gather).await };
        entries.map_err(|error| self.0.outbox.fail(error))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().expect("a panic aborts")
    }
}

/// Reads each batch once, however many of the entries it has.
fn gather(found: Vec<Found>, disk: &Arc<dyn Disk>) -> Result<Vec<Entry>, String> {
    let mut batch = (None, Vec::new());
    let mut read = |id, position| {
        if batch.0 != Some(position) {
            batch = (Some(position), entries_at(position, disk)?);
        }
        let entry = batch.1.iter().find(|entry| entry.log_id == id);
        entry.cloned().ok_or_else(|| format!("the log on disk lacks entry {id}"))
    };
    let entry = |found| match found {
        Found::Cached(entry) => Ok(entry),
        Found::Stored(id, position) => read(id, position),
    };
    found.into_iter().map(entry).collect()
}

fn entries_at(position: Position, disk: &Arc<dyn Disk>) -> Result<Vec<Entry>, String> {
    let mut bytes = position.read(disk).map_err(|error| error.to_string())?.into();
    let Batch { steps, .. } = format::decode(&mut bytes)?;
    let entry = |step| match step {
        Step::Append { entry, received } => Some(entry.join(&mut bytes, received)),
        _ => None,
    };
    steps.into_iter().filter_map(entry).collect()
}

impl RaftLogReader<Types> for Journal {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<Entry>> {
        self.read(range, usize::MAX).await
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        self.read(start..end, MESSAGE_BYTES).await
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.state().index.vote)
    }
}

impl RaftLogStorage<Types> for Journal {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let index = &self.state().index;
        Ok(LogState { last_purged_log_id: index.purged, last_log_id: index.last() })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        self.state().index.vote = Some(*vote);
        self.sync().await;
        Ok(())
    }

    async fn save_committed(&mut self, committed: Option<LogId>) -> io::Result<()> {
        self.state().index.committed = committed;
        Ok(())
    }

    async fn read_committed(&mut self) -> io::Result<Option<LogId>> {
        Ok(self.state().index.committed)
    }

    async fn append<I>(&mut self, entries: I, callback: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry, IntoIter: Send> + Send,
    {
        let received = self.0.platform.now();
        let State { index, open, next, .. } = &mut *self.state();
        for mut entry in entries {
            if let EntryPayload::Normal(record) = &mut entry.payload {
                record.received = received;
            }
            let head = EntryHead::split(&entry, &mut open.payloads);
            open.steps.push(Step::Append { entry: head, received });
            index.insert(entry, *next);
        }
        open.callbacks.push(callback);
        self.0.has_steps.notify_one();
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        // It need not be on the disk before whatever follows it is.
        let (from, mut state) = (last.next_index(), self.state());
        state.open.steps.push(Step::Truncate { from });
        state.index.truncate(from);
        Ok(())
    }

    /// Nothing is written, as recovery drops whatever the snapshot covers.
    async fn purge(&mut self, through: LogId) -> io::Result<()> {
        let mut state = self.state();
        state.index.purge(through);
        let unneeded = state.index.first_batch(0).map_or(u64::MAX, |first| first - 1);
        state.retirable = Some(unneeded.min(state.snapshot_after));
        Ok(())
    }
}
