//! Answering other nodes' calls.

use std::io;
use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use openraft::raft::AppendEntriesRequest;
use openraft::type_config::alias::SnapshotOf;
use tokio::io::BufReader;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use crate::format::Progress;
use crate::link::{self, invalid, within};
use crate::member::Shared;
use crate::network::WINDOW;
use crate::snapshots::Data;
use crate::types::{Raft, Types, Vote};
use crate::wire::{Call, Envelope, Reply};
use crate::{Duplex, Event, Moment, Office};

const READ_BUFFER_BYTES: usize = 64 << 10;
/// Strangers must not be able to use up the descriptors that the log needs.
const MOST_HANDSHAKES: usize = 64;

pub(crate) async fn listen(shared: Arc<Shared>, mut links: mpsc::Receiver<Box<dyn Duplex>>) {
    let handshakes = Arc::new(Semaphore::new(MOST_HANDSHAKES));
    while let Ok(turn) = Arc::clone(&handshakes).acquire_owned().await
        && let Some(link) = links.recv().await
    {
        // The node that dialled reports what went wrong.
        tokio::spawn(serve(Arc::clone(&shared), link, turn));
    }
}

async fn serve(
    shared: Arc<Shared>,
    mut link: Box<dyn Duplex>,
    handshake: OwnedSemaphorePermit,
) -> io::Result<()> {
    let (config, patience) = (&shared.peers.config, shared.peers.config.patience());
    within(patience, link::accept(&mut link, &config.secret, shared.peers.platform.random()))
        .await?;
    drop(handshake);
    let (first, payloads) = within(patience, link::receive(&mut link, patience)).await?;
    if let Err(reason) = check_addressee(&shared, &first) {
        return link::send(&mut link, &Reply::Refused(reason), &[], patience).await;
    }
    match first.call {
        Call::Snapshot { vote, progress, chunks } => {
            receive_snapshot(&shared, link, vote, progress, chunks).await
        }
        Call::Relay { .. } if shared.view.borrow().office != Office::Serving => {
            link::send(&mut link, &Reply::Refused("it is not the leader".into()), &[], patience)
                .await
        }
        Call::Relay { from, session } => {
            link::send(&mut link, &Reply::Ready, &[], patience).await?;
            shared.machine.outbox.send(Event::Guest { link, via: from, session });
            Ok(())
        }
        _ => answer_calls(&shared, link, (first, payloads)).await,
    }
}

fn check_addressee(shared: &Shared, envelope: &Envelope) -> Result<(), String> {
    let own = &shared.machine.snapshots;
    if envelope.to != own.id {
        Err(format!("it is node {}", own.id))
    } else if !matches!(envelope.call, Call::Greet) && envelope.identity != Some(own.identity) {
        Err("it belongs to another cluster, or has lost its data directory".into())
    } else {
        Ok(())
    }
}

/// Calls go to Raft as they arrive, and are answered in that order.
async fn answer_calls(
    shared: &Shared,
    link: Box<dyn Duplex>,
    first: (Envelope, Bytes),
) -> io::Result<()> {
    let patience = shared.peers.config.patience();
    let (input, mut output) = tokio::io::split(link);
    let input = BufReader::with_capacity(READ_BUFFER_BYTES, input);
    let rest = stream::try_unfold(input, move |mut input| async move {
        io::Result::Ok(Some((link::receive(&mut input, patience).await?, input)))
    });
    let rest = rest.boxed();
    let replies = stream::iter([Ok(first)]).chain(rest).map_ok(|(envelope, payloads)| async move {
        // If tokio made an append yield before it reached Raft, the next could overtake it.
        let answer = tokio::task::unconstrained(answer(shared, envelope, payloads));
        Ok(answer.await.unwrap_or_else(Reply::Refused))
    });
    let mut replies = pin!(replies.try_buffered(WINDOW));
    while let Some(reply) = replies.try_next().await? {
        link::send(&mut output, &reply, &[], patience).await?;
    }
    Ok(())
}

fn started(shared: &Shared) -> Result<&Raft, String> {
    shared.raft.get().ok_or_else(|| "it is still starting".into())
}

async fn answer(shared: &Shared, envelope: Envelope, mut payloads: Bytes) -> Result<Reply, String> {
    fn stopping<E>(_: E) -> String {
        "it is stopping".into()
    }
    check_addressee(shared, &envelope)?;
    Ok(match envelope.call {
        Call::Greet => Reply::Greeting(shared.greeting()),
        Call::Append { vote, previous, entries, committed } => {
            shared.guard.note_commit(committed);
            // The journal notes when they were received.
            let entries = entries.into_iter().map(|it| it.join(&mut payloads, Moment::default()));
            let entries = entries.collect::<Result<_, _>>()?;
            let request = AppendEntriesRequest {
                vote,
                prev_log_id: previous,
                entries,
                leader_commit: committed,
            };
            let result = started(shared)?.append_entries(request).await.map_err(stopping)?;
            Reply::Appended(result.map_err(Into::into))
        }
        Call::PreVote(request) => {
            shared.guard.check_candidate(request.last_log_id)?;
            Reply::Voted(started(shared)?.pre_vote(request).await.map_err(stopping)?)
        }
        Call::Vote(request) => {
            shared.guard.check_candidate(request.last_log_id)?;
            Reply::Voted(started(shared)?.vote(request).await.map_err(stopping)?)
        }
        Call::Transfer(request) => Reply::Transferred(
            started(shared)?.handle_transfer_leader(request).await.map_err(stopping)?,
        ),
        Call::Snapshot { .. } | Call::Relay { .. } => return Err("that needs its own link".into()),
    })
}

async fn receive_snapshot(
    shared: &Shared,
    mut link: Box<dyn Duplex>,
    vote: Vote,
    progress: Progress,
    chunks: u64,
) -> io::Result<()> {
    let (snapshots, patience) = (&shared.machine.snapshots, shared.peers.config.patience());
    let raft = started(shared).map_err(invalid)?;
    if vote.leader_id.term < *snapshots.arrivals.borrow() {
        let reason = Reply::Refused("a later leader has sent a snapshot".into());
        return link::send(&mut link, &reason, &[], patience).await;
    }
    snapshots.arrivals.send_replace(vote.leader_id.term);
    let mut next_snapshot = snapshots.arrivals.subscribe();
    let mut draft = within(patience, async { Ok(snapshots.draft().await) }).await?;
    link::send(&mut link, &Reply::Ready, &[], patience).await?;
    for _ in 0..chunks {
        let ((), chunk) = tokio::select! {
            biased;
            _ = next_snapshot.changed() => return Ok(()),
            frame = within(30 * patience, link::receive(&mut link, patience)) => frame?,
        };
        draft = snapshots.write(draft, chunk).await?;
    }
    let snapshot = SnapshotOf::<Types, _> {
        meta: progress.meta(),
        snapshot: Data::Received(draft, progress.into()),
    };
    let response = raft.install_full_snapshot(vote, snapshot).await.map_err(invalid)?;
    link::send(&mut link, &Reply::Installed(response.vote), &[], patience).await
}
