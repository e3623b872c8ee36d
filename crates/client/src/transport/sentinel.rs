//! Notices a planned failover. The old primary goes on taking writes for some seconds after one,
//! so nothing on the connection to it would tell.

use std::sync::{Arc, Weak};
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use tokio::time::{sleep, timeout};

use super::discover::{Primary, meet, primary_of};
use super::route::Route;
use super::{PATIENCE, Transport};

const INTERVAL: Duration = Duration::from_millis(100);

/// Keeps asking for as long as the route is in use, and replaces it when the answer changes.
pub(super) async fn watch(transport: Weak<Transport>, route: Weak<Route>, primary: Primary) {
    let Some(mut index) = route.upgrade().map(|route| route.index) else { return };
    let mut sentinel: Option<MultiplexedConnection> = Some(primary.sentinel);
    loop {
        sleep(INTERVAL).await;
        let (Some(transport), Some(route)) = (transport.upgrade(), route.upgrade()) else { return };
        if !Arc::ptr_eq(&transport.route(), &route) {
            return;
        }
        let ask = async {
            let mut connection = match sentinel.take() {
                Some(connection) => connection,
                None => meet(&transport.addresses[index]).await.ok()?.0,
            };
            let address = primary_of(&mut connection, &primary.name).await.ok()?;
            sentinel = Some(connection);
            Some(address)
        };
        match timeout(PATIENCE, ask).await {
            Ok(Some(address)) if address == primary.address => {}
            Ok(Some(_)) => {
                // Through the same Sentinel, as the others may not have heard yet.
                transport.replace(&route, index);
                return transport.failovers.notify_waiters();
            }
            _ => index = (index + 1) % transport.addresses.len(),
        }
    }
}
