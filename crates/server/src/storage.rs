//! Joins a node's log seam to a data directory.
//!
//! The functions here take any `Disk` and start no thread, so the power-cut tests run the same
//! code as the server's two storage threads.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::JoinHandle;

use leasehold_node::{LogEvent, LogRequest, Record, Recovery, Seq};
use leasehold_wal::{Compactor, Directory, Disk, Log, Options, Recovered, Replay, Result};
use mio::Waker;

/// Replays a directory into `recovery`.
pub fn recover<D: Disk>(
    disk: D,
    options: Options,
    recovery: &mut Recovery,
) -> Result<Recovered<D>> {
    leasehold_wal::recover(disk, options, |stored| {
        let replayed = match stored {
            Replay::SnapshotChunk(chunk) => recovery.replay(None, chunk),
            Replay::Record { number, payload } => recovery.replay(Some(Seq(number)), payload),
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
}

/// Sorts a request into a record for the log or a chore for the compactor.
pub fn route(request: LogRequest) -> std::result::Result<Record, Chore> {
    match request {
        LogRequest::Append(record) => Ok(record),
        LogRequest::WriteChunk(chunk) => Err(Chore::WriteChunk(chunk)),
        LogRequest::PublishSnapshot { after, through } => {
            Err(Chore::PublishSnapshot { after, through })
        }
    }
}

/// Appends a record, reports what followed, and returns any chore that it made necessary.
pub fn append<D: Disk>(
    log: &mut Log<D>,
    record: &Record,
    mut report: impl FnMut(LogEvent),
) -> Result<Option<Chore>> {
    let appended = log.append(record.seq.0, &record.parts())?;
    report(LogEvent::Committed(record.seq));
    if appended.snapshot_due {
        report(LogEvent::SnapshotDue);
    }
    Ok(appended.new_segment.then_some(Chore::PrepareSpare))
}

pub fn do_chore<D: Disk>(compactor: &mut Compactor<D>, chore: Chore) -> Result<Option<LogEvent>> {
    match chore {
        Chore::WriteChunk(chunk) => {
            compactor.write_chunk(&chunk.parts()).map(|()| Some(LogEvent::ChunkWritten))
        }
        Chore::PublishSnapshot { after, through } => {
            compactor.publish(after.0, through.0).map(|()| Some(LogEvent::SnapshotPublished))
        }
        Chore::PrepareSpare => compactor.prepare_spare().map(|()| None),
    }
}

/// The log's thread and the compactor's. Each stops at its first error, which it reports.
pub(crate) struct Threads {
    /// `None` once they have been told to finish.
    inboxes: Option<(Sender<Record>, Sender<Chore>)>,
    events: Receiver<Result<LogEvent>>,
    handles: Vec<JoinHandle<()>>,
}

impl Threads {
    pub fn spawn(recovered: Recovered<Directory>, waker: &Arc<Waker>) -> std::io::Result<Self> {
        let Recovered { mut log, mut compactor, .. } = recovered;
        let (records, record_inbox) = mpsc::channel::<Record>();
        let (chores, chore_inbox) = mpsc::channel();
        let (event_outbox, events) = mpsc::channel();
        let waker = Arc::clone(waker);
        // Sends fail only when the other side is already stopping.
        let report = move |event| {
            _ = event_outbox.send(event);
            waker.wake().expect("waking the event loop");
        };
        _ = chores.send(Chore::PrepareSpare);

        let (report_log, follow_up) = (report.clone(), chores.clone());
        let write_log = move || {
            let stopped = record_inbox.iter().try_for_each(|record| {
                let chore = append(&mut log, &record, |event| report_log(Ok(event)))?;
                _ = chore.map(|chore| follow_up.send(chore));
                Ok(())
            });
            stopped.unwrap_or_else(|error| report_log(Err(error)));
        };
        let compact = move || {
            let stopped = chore_inbox.iter().try_for_each(|chore| {
                do_chore(&mut compactor, chore)
                    .map(|event| event.into_iter().map(Ok).for_each(&report))
            });
            stopped.unwrap_or_else(|error| report(Err(error)));
        };
        let named = |name: &str| std::thread::Builder::new().name(name.into());
        let handles = vec![named("log").spawn(write_log)?, named("compactor").spawn(compact)?];
        Ok(Self { inboxes: Some((records, chores)), events, handles })
    }

    pub fn submit(&self, request: LogRequest) {
        let Some((records, chores)) = &self.inboxes else { return };
        // A thread that has stopped has reported why, and `poll_event` will return that.
        match route(request) {
            Ok(record) => _ = records.send(record),
            Err(chore) => _ = chores.send(chore),
        }
    }

    pub fn poll_event(&self) -> Result<Option<LogEvent>> {
        self.events.try_recv().ok().transpose()
    }
}

impl Drop for Threads {
    /// Waits for the threads, so that the directory is unlocked when the server has stopped.
    fn drop(&mut self) {
        self.inboxes = None;
        self.handles.drain(..).for_each(|handle| _ = handle.join());
    }
}
