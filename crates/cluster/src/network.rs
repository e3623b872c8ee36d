//! openraft's network: the calls that it makes to other nodes.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, FutureExt, try_join};
use futures_util::stream::{self, BoxStream, Stream, StreamExt};
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::{
    Backoff, NetBackoff, NetSnapshot, NetStreamAppend, NetTransferLeader, NetVote, RPCOption,
};
use openraft::raft::{
    AppendEntriesRequest, AppendResult, SnapshotResponse, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::type_config::alias::SnapshotOf;
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::format::EntryHead;
use crate::peers::{Peer, Peers, unexpected};
use crate::rollback::Guard;
use crate::snapshots::{Data, Snapshots, Stored};
use crate::types::{Identity, Seat, Types, Vote};
use crate::wire::{Call, Reply};
use crate::{NodeId, link};

/// The requests that may be unanswered on one link.
pub(crate) const WINDOW: usize = 32;
/// A peer gets extra time to store what it was sent, at this slow a rate.
const SLOWEST_BYTES_PER_MICRO: u64 = 5;
const COMMIT_NEWS_DELAY: Duration = Duration::from_millis(10);

type Outcome<T> = Result<T, RPCError<Types>>;

pub(crate) struct Network {
    pub peers: Arc<Peers>,
    pub snapshots: Arc<Snapshots>,
    pub guard: Arc<Guard>,
}

pub(crate) struct Caller {
    peer: Peer,
    identity: Identity,
    snapshots: Arc<Snapshots>,
    guard: Arc<Guard>,
}

impl openraft::RaftNetworkFactory<Types> for Network {
    type Network = Caller;

    async fn new_client(&mut self, target: NodeId, seat: &Seat) -> Caller {
        Caller {
            peer: self.peers.member(target, seat),
            identity: seat.identity,
            snapshots: Arc::clone(&self.snapshots),
            guard: Arc::clone(&self.guard),
        }
    }
}

fn unreachable<E: From<Unreachable<Types>>>(error: io::Error) -> E {
    Unreachable::new(&error).into()
}

impl Caller {
    fn time_to_store(&self, bytes: usize) -> Duration {
        self.peer.patience() + Duration::from_micros(bytes as u64 / SLOWEST_BYTES_PER_MICRO)
    }

    /// Sends requests without waiting for the answers to those before.
    async fn pipeline(
        &self,
        requests: impl Stream<Item = AppendEntriesRequest<Types>> + Unpin,
        results: &mpsc::UnboundedSender<Outcome<AppendResult<Types>>>,
    ) -> io::Result<()> {
        let peer = &self.peer;
        let (mut input, mut output) = tokio::io::split(peer.link().await?);
        let (sent, mut unanswered) = mpsc::channel(WINDOW);
        let write = async {
            let sent = sent;
            let mut requests = requests.fuse();
            let mut is_first = true;
            while let Some(mut request) = requests.next().await {
                // A follower is in no hurry to hear of a commit, and the next entries will tell it.
                if !std::mem::take(&mut is_first)
                    && request.entries.is_empty()
                    && let Ok(Some(next)) = timeout(COMMIT_NEWS_DELAY, requests.next()).await
                {
                    request = next;
                }
                let AppendEntriesRequest { vote, prev_log_id, entries, leader_commit } = request;
                let mut payloads = Vec::new();
                let entries =
                    entries.iter().map(|it| EntryHead::split(it, &mut payloads)).collect();
                let call =
                    Call::Append { vote, previous: prev_log_id, entries, committed: leader_commit };
                link::send(&mut output, &peer.envelope(call), &payloads, peer.patience()).await?;
                let bytes = payloads.iter().map(|payload| payload.len()).sum();
                _ = sent.send((vote.leader_id.term, bytes)).await;
            }
            Ok(())
        };
        let read = async {
            while let Some((term, bytes)) = unanswered.recv().await {
                let Reply::Appended(result) =
                    peer.reply(&mut input, self.time_to_store(bytes)).await?
                else {
                    return Err(unexpected());
                };
                self.guard.check_answer((peer.id, self.identity), term, &result)?;
                _ = results.send(Ok(result.map_err(Into::into)));
            }
            Ok(())
        };
        try_join(write, read).await?;
        peer.keep(input.unsplit(output));
        Ok(())
    }

    async fn send_snapshot(&self, vote: Vote, mut stored: Stored) -> io::Result<Vote> {
        let (peer, progress, chunks) =
            (&self.peer, stored.trailer.progress.clone(), stored.trailer.chunks);
        let (mut link, mut bytes) =
            (peer.dedicate(Call::Snapshot { vote, progress, chunks }).await?, 0);
        tracing::info!("sending node {} a snapshot", peer.id);
        while let Some((chunk, rest)) = self.snapshots.next_chunk(stored).await? {
            (bytes, stored) = (bytes + chunk.len(), rest);
            link::send(&mut link, &(), &[chunk], 5 * peer.patience()).await?;
        }
        match peer.reply(&mut link, 4 * peer.patience() + self.time_to_store(bytes)).await? {
            Reply::Installed(vote) => Ok(vote),
            _ => Err(unexpected()),
        }
    }

    async fn ask_for_vote(
        &self,
        kind: fn(VoteRequest<Types>) -> Call,
        request: VoteRequest<Types>,
    ) -> Outcome<VoteResponse<Types>> {
        self.guard
            .check_candidate(request.last_log_id)
            .map_err(link::invalid)
            .map_err(unreachable::<RPCError<_>>)?;
        match self.peer.call(kind(request)).await {
            Ok(Reply::Voted(response)) => Ok(response),
            other => Err(unreachable(other.err().unwrap_or_else(unexpected))),
        }
    }
}

impl NetStreamAppend<Types> for Caller {
    fn stream_append<'s, S>(
        &'s mut self,
        requests: S,
        _: RPCOption,
    ) -> BoxFuture<'s, Outcome<BoxStream<'s, Outcome<AppendResult<Types>>>>>
    where
        S: Stream<Item = AppendEntriesRequest<Types>> + Send + Unpin + 'static,
    {
        let (results, mut inbox) = mpsc::unbounded_channel();
        // The stream itself drives the link, so dropping it closes the link and leaves no task.
        let drive = async move {
            if let Err(error) = self.pipeline(requests, &results).await {
                self.peer.forget_links();
                _ = results.send(Err(unreachable(error)));
            }
        };
        let drive = stream::once(drive).filter_map(|()| async { None });
        let results = stream::poll_fn(move |context| inbox.poll_recv(context));
        std::future::ready(Ok(stream::select(drive, results).boxed())).boxed()
    }
}

impl NetVote<Types> for Caller {
    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Outcome<VoteResponse<Types>> {
        self.ask_for_vote(Call::Vote, request).await
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Outcome<VoteResponse<Types>> {
        self.ask_for_vote(Call::PreVote, request).await
    }
}

impl NetTransferLeader<Types> for Caller {
    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Outcome<TransferLeaderResponse<Types>> {
        match self.peer.call(Call::Transfer(request)).await {
            Ok(Reply::Transferred(response)) => Ok(response),
            other => Err(unreachable(other.err().unwrap_or_else(unexpected))),
        }
    }
}

impl NetSnapshot<Types> for Caller {
    type SnapshotData = Data;

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: SnapshotOf<Types, Data>,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let Data::Stored(stored) = snapshot.snapshot else { unreachable!("it is the current one") };
        tokio::select! {
            biased;
            closed = cancel => Err(closed.into()),
            sent = self.send_snapshot(vote, *stored) => sent.map(SnapshotResponse::new).map_err(unreachable),
        }
    }
}

impl NetBackoff<Types> for Caller {
    fn backoff(&self) -> Option<Backoff> {
        None
    }
}
