//! Gets the loop's records into the log, in order, for as long as their term lasts.
//!
//! openraft refuses writes while it has not heard from a majority lately, and then resumes in the
//! same term. The loop has already made those effects, so they are offered again.

use std::collections::VecDeque;
use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use openraft::impls::ProgressResponder;
use openraft::raft::ClientWriteResult;
use openraft::type_config::alias::CommittedLeaderIdOf;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::Instant;

use crate::Record;
use crate::format::Progress;
use crate::types::{Raft, Types};

const RETRY: Duration = Duration::from_millis(10);

type Verdict = oneshot::Receiver<ClientWriteResult<Types>>;

pub(crate) async fn run(
    raft: &Raft,
    progress: watch::Receiver<Progress>,
    mut records: mpsc::UnboundedReceiver<Record>,
) {
    let mut unsettled = VecDeque::<(Record, Verdict)>::new();
    let mut retry = std::pin::pin!(tokio::time::sleep(RETRY));
    loop {
        tokio::select! {
            biased;
            () = &mut retry, if !unsettled.is_empty() => {
                retry.as_mut().reset(Instant::now() + RETRY);
                let (term, seq) = (raft.metrics().borrow_watched().current_term, progress.borrow().seq);
                unsettled.retain(|(record, _)| record.term >= term && record.seq > seq);
                let is_refused = |(_, verdict): &mut (_, Verdict)| matches!(verdict.try_recv(), Ok(Err(_)));
                if let Some(first) = unsettled.iter_mut().position(is_refused) {
                    tracing::debug!("offering {} again", unsettled[first].0);
                    for (record, verdict) in unsettled.range_mut(first..) {
                        *verdict = offer(raft, record.clone()).await;
                    }
                }
            }
            record = records.recv() => {
                let Some(record) = record else { return };
                unsettled.push_back((record.clone(), offer(raft, record).await));
            }
        }
    }
}

async fn offer(raft: &Raft, record: Record) -> Verdict {
    let (leader, (responder, verdict)) =
        (CommittedLeaderIdOf::<Types>::new(record.term), ProgressResponder::complete_only());
    // It fails only when Raft has stopped, which ends the member.
    _ = raft.write(record).with_leader(leader).responder(responder).await;
    verdict
}
