//! Decides when this node may serve, and hands the leadership over when it should not keep it.

use std::sync::atomic::Ordering;
use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use openraft::{Instant as _, RaftMetrics};
use tokio::sync::mpsc;
use tokio::time::Instant;

use crate::member::Shared;
use crate::types::{Raft, Seat, StoredMembership, Types};
use crate::{Event, MemberView, NodeId, Office, View};

/// How often the timeouts here are looked at.
const REVIEW: Duration = Duration::from_millis(25);
/// A loop, a sync or a commit that takes this long is stuck. A script's budget is a fraction of it.
const STUCK: Duration = Duration::from_secs(4);

pub(crate) enum Order {
    Transfer(NodeId),
    Drained { term: u64 },
    Retire,
}

/// The loop finishes its records first, so that no client is left wondering and nothing is reloaded.
struct Handover {
    term: u64,
    to: NodeId,
    deadline: Instant,
    is_drained: bool,
}

struct Keeper<'a> {
    shared: &'a Shared,
    raft: &'a Raft,
    handover: Option<Handover>,
    retire_by: Option<Instant>,
    /// The loop's count of turns, and when that last changed.
    last_turn: (u64, Instant),
    /// The last committed index, and since when a later entry has been waiting.
    last_commit: (Option<u64>, Instant),
}

/// Returns once the node has retired.
pub(crate) async fn run(
    shared: &Shared,
    raft: &Raft,
    mut orders: mpsc::UnboundedReceiver<Order>,
) -> Result<(), String> {
    let (last_turn, last_commit) = ((0, Instant::now()), (None, Instant::now()));
    let mut keeper =
        Keeper { shared, raft, handover: None, retire_by: None, last_turn, last_commit };
    let (mut metrics, mut reviews) = (raft.metrics(), tokio::time::interval(REVIEW));
    reviews.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let mut votes = raft.watch_vote_progress();
    loop {
        let latest = metrics.borrow_watched().clone();
        latest.running_state.clone().map_err(|error| format!("Raft has stopped: {error}"))?;
        keeper.review(&latest).await;
        if keeper.has_retired(&latest) {
            return Ok(());
        }
        // The metrics change with every record, so in calm times only a new vote is waited for.
        let vote = votes.get();
        let is_calm = vote.is_some_and(|vote| vote == latest.vote)
            && keeper.handover.is_none()
            && shared.view.borrow().leader.is_some();
        tokio::select! {
            biased;
            Some(order) = orders.recv() => keeper.obey(order, &latest).await,
            _ = reviews.tick() => {}
            Ok(_) = votes.wait_until(|newest| *newest != vote) => {}
            Ok(()) = metrics.changed(), if !is_calm => {}
        }
    }
}

impl Keeper<'_> {
    async fn obey(&mut self, order: Order, metrics: &RaftMetrics<Types>) {
        let patience = self.shared.peers.config.patience();
        match order {
            Order::Transfer(to) => self.begin_handover(metrics, to),
            Order::Retire => _ = self.retire_by.get_or_insert(Instant::now() + 3 * patience),
            Order::Drained { term } => {
                if self.handover.as_ref().is_some_and(|it| it.term == term && !it.is_drained) {
                    self.transfer().await;
                }
            }
        }
    }

    async fn review(&mut self, metrics: &RaftMetrics<Types>) {
        let now = Instant::now();
        let turns = self.shared.machine.outbox.vitals.turns.load(Ordering::Relaxed);
        if turns != self.last_turn.0 {
            self.last_turn = (turns, now);
        }
        let committed = metrics.local_committed.map(|id| id.index);
        if committed != self.last_commit.0 || committed == metrics.last_log_index {
            self.last_commit = (committed, now);
        }
        let is_stuck = (now - self.last_turn.1).max(self.shared.machine.journal.stall()) > STUCK;
        let is_fit = !is_stuck && self.retire_by.is_none();
        if self.raft.runtime_config().is_elect_enabled() != is_fit {
            self.raft.runtime_config().elect(is_fit);
        }

        let is_over = |it: &mut Handover| {
            it.term != metrics.current_term || (it.is_drained && now > it.deadline)
        };
        self.handover.take_if(is_over);
        if let Some(to) = (!is_fit).then(|| successor(self.shared, metrics)).flatten() {
            self.begin_handover(metrics, to);
        }
        if self.handover.as_ref().is_some_and(|it| !it.is_drained && now > it.deadline) {
            self.transfer().await;
        }
        self.publish(self.view(metrics));
    }

    fn begin_handover(&mut self, metrics: &RaftMetrics<Types>, to: NodeId) {
        if metrics.state.is_leader() && self.handover.is_none() {
            tracing::info!("handing the leadership to node {to}");
            let deadline = Instant::now() + self.shared.peers.config.patience();
            self.handover =
                Some(Handover { term: metrics.current_term, to, deadline, is_drained: false });
        }
    }

    async fn transfer(&mut self) {
        let handover = self.handover.as_mut().expect("one is under way");
        handover.is_drained = true;
        handover.deadline = Instant::now() + self.shared.peers.config.patience();
        _ = self.raft.trigger().transfer_leader(handover.to).await;
    }

    /// A leader stays until its successor leads, since that may take its vote.
    fn has_retired(&mut self, metrics: &RaftMetrics<Types>) -> bool {
        let is_succeeded = self.shared.view.borrow().leader.is_some_and(|id| id != metrics.id);
        let is_hopeless = self.handover.is_none() && successor(self.shared, metrics).is_none();
        self.retire_by.is_some_and(|by| is_succeeded || is_hopeless || Instant::now() > by)
    }

    fn view(&self, metrics: &RaftMetrics<Types>) -> View {
        let (shared, term) = (self.shared, metrics.current_term);
        let is_recent =
            |at: &_| openraft::TokioInstant::elapsed(at) < shared.peers.config.patience();
        let progress = shared.machine.progress.borrow();
        let (office, leader) = if metrics.state.is_leader() {
            // Once an entry of its own term is applied, so are all that earlier leaders committed.
            let is_current = progress.last.is_some_and(|last| last.leader_id.term == term);
            // openraft's leader stays one when it is cut off, and followers that can store nothing
            // still answer its heartbeats.
            let has_quorum = metrics.last_quorum_acked.as_deref().is_some_and(is_recent)
                && self.last_commit.1.elapsed() < STUCK;
            match &self.handover {
                _ if !is_current || !has_quorum => (Office::None, None),
                None => (Office::Serving, Some(metrics.id)),
                Some(handover) if handover.is_drained => (Office::None, None),
                Some(_) => (Office::Draining, None),
            }
        } else {
            let is_heard = metrics.last_leader_contact.as_deref().is_some_and(is_recent);
            (Office::None, metrics.current_leader.filter(|id| is_heard && *id != metrics.id))
        };

        let sightings = shared.sightings.borrow();
        let describe = |(id, seat): (&NodeId, &Seat)| {
            let (is_self, sighting) = (*id == metrics.id, sightings.get(id));
            let greeting = sighting.and_then(|sighting| sighting.greeting.as_ref());
            let own_address = is_self.then_some(&shared.peers.config.client_address);
            MemberView {
                id: *id,
                identity: seat.identity.0,
                is_voter: metrics.membership_config.voter_ids().any(|voter| voter == *id),
                peer_address: shared.peers.member(*id, seat).address,
                client_address: own_address.or(greeting.map(|it| &it.client_address)).cloned(),
                is_reachable: is_self || sighting.is_some_and(|sighting| sighting.is_reachable()),
                seq: if is_self { progress.seq } else { greeting.map_or(0, |it| it.seq) },
            }
        };
        note_seat(shared, &metrics.committed_membership_config);
        View {
            term,
            office,
            leader,
            members: metrics.membership_config.nodes().map(describe).collect(),
        }
    }

    fn publish(&self, view: View) {
        self.shared.view.send_if_modified(|known| {
            if view.leader != known.leader {
                match view.leader {
                    Some(id) => tracing::info!("node {id} leads in term {}", view.term),
                    None => tracing::info!("no leader is serving"),
                }
                self.shared.leaderless_since.send_replace(view.leader.is_none().then(Instant::now));
            }
            let is_news = *known != view;
            if is_news {
                self.shared.machine.outbox.send(Event::View(view.clone()));
                *known = view;
            }
            is_news
        });
    }
}

/// Remembers the latest committed membership that has this node, to tell a later removal by.
fn note_seat(shared: &Shared, committed: &StoredMembership) {
    let own = &shared.machine.snapshots;
    if committed.get_node(&own.id).is_some_and(|seat| seat.identity == own.identity) {
        shared.seated_at.send_replace(committed.log_id().map(|id| id.index));
    }
}

/// The reachable voter that has the most of this leader's log.
pub(crate) fn successor(shared: &Shared, metrics: &RaftMetrics<Types>) -> Option<NodeId> {
    let (sightings, matched) = (shared.sightings.borrow(), metrics.replication.as_ref()?);
    let voters = metrics.membership_config.voter_ids();
    let reachable = voters.filter(|id| sightings.get(id).is_some_and(|it| it.is_reachable()));
    reachable.max_by_key(|id| matched.get(id).copied().flatten())
}
