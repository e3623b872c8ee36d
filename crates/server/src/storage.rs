//! Joins a node's log seam to a data directory.
//!
//! The functions here take any `Disk` and start no thread, so the power-cut tests run the same
//! code as the server's two storage threads.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use leasehold_node::{LogEvent, LogRequest, Record, Recovery, Seq};
use leasehold_wal::{Compactor, Disk, Format, Log, Options, Recovered, Replay, Result};
use mio::Waker;

/// Replays a directory into `recovery`.
pub fn recover(
    disk: Arc<dyn Disk>,
    options: Options,
    recovery: &mut Recovery,
) -> Result<Recovered> {
    leasehold_wal::recover(disk, options, |stored| {
        let replayed = match stored {
            Replay::SnapshotChunk(chunk) => recovery.replay(None, chunk),
            Replay::Record { number, payload, .. } => recovery.replay(Some(Seq(number)), payload),
        };
        replayed.map_err(|error| error.to_string())
    })
}

/// Work that must not delay the log.
#[derive(Debug)]
pub enum Chore {
    WriteChunk(Record),
    PublishSnapshot { after: Seq, through: Seq },
    PrepareSpare,
    Mark(Seq),
}

/// A record, and the size of the data after it.
pub type Append = (Record, u64);

/// Sorts a request into a record for the log or a chore for the compactor.
pub fn route(request: LogRequest) -> std::result::Result<Append, Chore> {
    match request {
        LogRequest::Append { record, live_bytes } => Ok((record, live_bytes)),
        LogRequest::WriteChunk(chunk) => Err(Chore::WriteChunk(chunk)),
        LogRequest::PublishSnapshot { after, through } => {
            Err(Chore::PublishSnapshot { after, through })
        }
    }
}

/// Appends a record, reports what followed, and returns any chore that it made necessary.
pub fn append(
    log: &mut Log,
    (record, live_bytes): &Append,
    mut report: impl FnMut(LogEvent),
) -> Result<Option<Chore>> {
    let appended = log.append(record.seq.0, &record.parts(), *live_bytes)?;
    report(LogEvent::Committed(record.seq));
    if appended.snapshot_due {
        report(LogEvent::SnapshotDue);
    }
    Ok(appended.new_segment.then_some(Chore::PrepareSpare))
}

pub fn do_chore(compactor: &mut Compactor, chore: Chore) -> Result<Option<LogEvent>> {
    match chore {
        Chore::WriteChunk(chunk) => {
            compactor.write_chunk(&chunk.parts()).map(|()| Some(LogEvent::ChunkWritten))
        }
        Chore::PublishSnapshot { after, through } => {
            compactor.publish(Format::Standalone, after.0, through.0)?;
            compactor.retire_log(after.0).map(|()| Some(LogEvent::SnapshotPublished))
        }
        Chore::PrepareSpare => compactor.prepare_spare().map(|()| None),
        Chore::Mark(last) => compactor.mark(last.0).map(|()| None),
    }
}

/// How far the mark may lag behind the log.
const MARK_INTERVAL: Duration = Duration::from_millis(100);
const SMALL_RECORD_BYTES: usize = 16 << 10;

/// What the two threads share.
struct Reporter {
    events: Sender<Result<LogEvent>>,
    waker: Arc<Waker>,
    committed: AtomicU64,
}

impl Reporter {
    fn report(&self, event: Result<LogEvent>) {
        // Sending fails only when the loop is already stopping.
        _ = self.events.send(event);
        self.waker.wake().expect("waking the event loop");
    }
}

/// The log, for its thread or the loop to write. One record is in flight at a time, so they do not
/// contend. After a failure that record never commits, so no other is written.
struct Scribe {
    log: Mutex<Log>,
    chores: Sender<Chore>,
    reporter: Arc<Reporter>,
}

impl Scribe {
    fn write(&self, request: &Append) {
        let mut log = self.log.lock().expect("a panic aborts");
        match append(&mut log, request, |event| self.reporter.report(Ok(event))) {
            Ok(chore) => {
                self.reporter.committed.store(request.0.seq.0, Ordering::Relaxed);
                _ = chore.map(|chore| self.chores.send(chore));
            }
            Err(error) => self.reporter.report(Err(error)),
        }
    }
}

/// Ends once the loop and the log's thread have both let go of its inbox, with a last mark.
fn do_chores(mut compactor: Compactor, inbox: &Receiver<Chore>, reporter: &Reporter) -> Result {
    let (mut marked, mut marked_at) = (0, Instant::now());
    loop {
        let received = inbox.recv_timeout(MARK_INTERVAL.saturating_sub(marked_at.elapsed()));
        let is_last = matches!(received, Err(RecvTimeoutError::Disconnected));
        let mut mark = None;
        if is_last || marked_at.elapsed() >= MARK_INTERVAL {
            let committed = reporter.committed.load(Ordering::Relaxed);
            mark = (committed > marked).then_some(Chore::Mark(Seq(committed)));
            (marked, marked_at) = (committed, Instant::now());
        }
        for chore in received.into_iter().chain(mark) {
            do_chore(&mut compactor, chore)?.inspect(|event| reporter.report(Ok(*event)));
        }
        if is_last {
            return Ok(());
        }
    }
}

/// The log's thread and the compactor's. Each reports its first error, and then writes no more.
pub(crate) struct Threads {
    /// `None` once they have been told to finish.
    writers: Option<(Sender<Append>, Arc<Scribe>)>,
    events: Receiver<Result<LogEvent>>,
    handles: Vec<JoinHandle<()>>,
}

impl Threads {
    pub fn spawn(recovered: Recovered, waker: Arc<Waker>) -> std::io::Result<Self> {
        let Recovered { log, compactor, .. } = recovered;
        let ((records, record_inbox), (chores, chore_inbox)) = (mpsc::channel(), mpsc::channel());
        let (outbox, events) = mpsc::channel();
        let reporter = Arc::new(Reporter { events: outbox, waker, committed: AtomicU64::new(0) });
        _ = chores.send(Chore::PrepareSpare);
        let scribe = Arc::new(Scribe { log: log.into(), chores, reporter: Arc::clone(&reporter) });
        let writers = Some((records, Arc::clone(&scribe)));

        let write_log = move || record_inbox.iter().for_each(|request| scribe.write(&request));
        let compact = move || {
            let outcome = do_chores(compactor, &chore_inbox, &reporter);
            outcome.unwrap_or_else(|error| reporter.report(Err(error)));
        };
        let named = |name: &str| std::thread::Builder::new().name(name.into());
        let handles = vec![named("log").spawn(write_log)?, named("compactor").spawn(compact)?];
        Ok(Self { writers, events, handles })
    }

    /// If the caller `can_wait`, it writes a small record itself, which saves two thread switches.
    /// Either way the outcome comes from `poll_event`.
    pub fn submit(&self, request: LogRequest, can_wait: bool) {
        let Some((records, scribe)) = &self.writers else { return };
        let is_small = |record: &Record| record.parts()[1].len() <= SMALL_RECORD_BYTES;
        // A thread that has stopped has reported why, and `poll_event` will return that.
        match route(request) {
            Ok(append) if can_wait && is_small(&append.0) => scribe.write(&append),
            Ok(append) => _ = records.send(append),
            Err(chore) => _ = scribe.chores.send(chore),
        }
    }

    pub fn poll_event(&self) -> Result<Option<LogEvent>> {
        self.events.try_recv().ok().transpose()
    }
}

impl Drop for Threads {
    /// Waits for the threads, so that the directory is unlocked when the server has stopped.
    fn drop(&mut self) {
        self.writers = None;
        self.handles.drain(..).for_each(|handle| _ = handle.join());
    }
}
