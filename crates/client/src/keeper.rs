//! Starts and stops the task that renews a lease.
//!
//! Most locks are released within moments, so a new lease gets its task only if it is still held
//! a little later.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::task::JoinHandle;
use tokio::time::sleep;

use crate::Backend;
use crate::lease::Lease;

/// How long a lease may go without its task.
const GRACE: Duration = Duration::from_millis(10);
/// A lease whose first renewal is due sooner than this gets its task at once.
const SOON: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(crate) enum Keeper {
    #[default]
    Awaited,
    Running(JoinHandle<()>),
    Dismissed,
}

/// The leases of one client that await their tasks.
#[derive(Default)]
pub(crate) struct Newcomers(Arc<Mutex<Vec<Weak<Lease>>>>);

impl Lease {
    /// Has a lease with this much time `left` renewed from now on.
    pub fn start_renewing(self: &Arc<Self>, left: Duration) {
        let shared = &self.client.shared;
        let is_due_soon = left < self.terms.reserve() + SOON;
        // Under Sentinels, the task must be there to hear of a failover.
        if is_due_soon || self.client.backend() == Backend::RedisSentinel {
            return self.spawn_keeper();
        }
        let mut newcomers = shared.newcomers.0.lock().unwrap();
        if newcomers.is_empty() {
            let newcomers = Arc::clone(&shared.newcomers.0);
            shared.runtime.spawn(async move {
                sleep(GRACE).await;
                let leases = std::mem::take(&mut *newcomers.lock().unwrap());
                leases.iter().filter_map(Weak::upgrade).for_each(|lease| lease.spawn_keeper());
            });
        }
        newcomers.push(Arc::downgrade(self));
    }

    /// Also calls off a renewal that is on its way.
    pub fn stop_renewing(&self) {
        let keeper = std::mem::replace(&mut *self.keeper.lock().unwrap(), Keeper::Dismissed);
        if let Keeper::Running(task) = keeper {
            task.abort();
        }
    }

    fn spawn_keeper(self: &Arc<Self>) {
        let mut keeper = self.keeper.lock().unwrap();
        if matches!(*keeper, Keeper::Awaited) {
            *keeper = Keeper::Running(self.client.shared.runtime.spawn(Arc::clone(self).keep()));
        }
    }
}
