//! Finding a leader for a follower's client.

use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use tokio::time::{Instant, timeout, timeout_at};

use crate::member::Shared;
use crate::wire::Call;
use crate::{NodeId, Office, Relayed};

const RETRY: Duration = Duration::from_millis(20);

/// Sits out an election, but gives up at once if there has been no leader for longer than that.
pub(crate) async fn open(shared: &Shared, session: Vec<u8>) -> Relayed {
    let since = shared.leaderless_since.borrow().unwrap_or_else(Instant::now);
    let deadline = since + shared.peers.config.patience();
    timeout_at(deadline, find(shared, session)).await.unwrap_or(Relayed::NoLeader)
}

async fn find(shared: &Shared, session: Vec<u8>) -> Relayed {
    let mut view = shared.view.subscribe();
    loop {
        let (office, leader) = {
            let view = view.borrow_and_update();
            (view.office, view.leader)
        };
        if office == Office::Serving {
            return Relayed::Here;
        }
        let replaced = async { _ = view.wait_for(|view| view.leader != leader).await };
        let mut replaced = std::pin::pin!(replaced);
        tokio::select! {
            biased;
            () = &mut replaced => {}
            link = dial(shared, leader, &session) => match link {
                Some(link) => return link,
                None => _ = timeout(RETRY, replaced).await,
            }
        }
    }
}

async fn dial(shared: &Shared, leader: Option<NodeId>, session: &[u8]) -> Option<Relayed> {
    let metrics = shared.raft.get()?.server_metrics();
    let seat = metrics.borrow_watched().membership_config.get_node(&leader?)?.clone();
    let call = Call::Relay { from: shared.peers.config.id, session: session.into() };
    shared.peers.member(leader?, &seat).dedicate(call).await.ok().map(Relayed::Link)
}
