//! The doctor. MONITOR slows the server, so a watch lasts only while its user keeps asking.

use std::collections::HashMap;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use axum::Json;
use leasehold_doctor::{Report, Watch};
use serde::Serialize;

use crate::backend::Login;
use crate::failure::{Failure, Result};
use crate::link::Link;
use crate::routes::Shared;

const MOST_WATCHES: usize = 4;
/// How long a watch outlasts the last request for it.
const LINGER: Duration = Duration::from_secs(5);
const MOST_FINDINGS: usize = 100;

/// By user, since each was allowed to that user only.
#[derive(Default, Clone)]
pub struct Watches(Arc<Mutex<HashMap<String, Running>>>);

struct Running {
    watch: Watch,
    socket: UnixStream,
    started: Instant,
    asked: Instant,
}

impl Drop for Running {
    /// On a quiet server the watch would otherwise wait for one more line.
    fn drop(&mut self) {
        _ = self.socket.shutdown(Shutdown::Both);
    }
}

#[derive(Serialize)]
pub struct Findings {
    watched: u128,
    omitted: usize,
    #[serde(flatten)]
    report: Report,
}

pub async fn report(site: Shared, login: Login) -> Result<Json<Findings>> {
    let (watches, user) = (site.watches.clone(), login.user().to_owned());
    site.backend.query(login, move |link| watches.report(user, link).map(Json)).await
}

impl Watches {
    /// `link` has logged in as `user`.
    fn report(&self, user: String, link: Link) -> Result<Findings> {
        if !self.locked().contains_key(&user) {
            self.start(user.clone(), link)?;
        }
        let mut watches = self.locked();
        let running =
            watches.get_mut(&user).ok_or_else(|| Failure::unavailable("The watch ended."))?;
        if let Some(failure) = running.watch.failure() {
            watches.remove(&user);
            return Err(Failure::unavailable(format!(
                "The watch ended, and starts afresh: {failure}"
            )));
        }
        running.asked = Instant::now();
        let mut report = running.watch.report();
        let omitted = report.findings.len().saturating_sub(MOST_FINDINGS);
        report.findings.truncate(MOST_FINDINGS);
        Ok(Findings { watched: running.started.elapsed().as_millis(), omitted, report })
    }

    fn start(&self, user: String, link: Link) -> Result<()> {
        let (socket, now) = (link.socket()?, Instant::now());
        let running = Running {
            watch: Watch::start_on(link, Link::into_feed)?,
            socket,
            started: now,
            asked: now,
        };
        let mut watches = self.locked();
        if watches.len() >= MOST_WATCHES && !watches.contains_key(&user) {
            return Err(Failure::unavailable(format!(
                "{MOST_WATCHES} other users are running the doctor."
            )));
        }
        watches.entry(user.clone()).or_insert(running);
        tokio::spawn(self.clone().end_when_unwanted(user));
        Ok(())
    }

    async fn end_when_unwanted(self, user: String) {
        loop {
            let Some(end) = self.locked().get(&user).map(|it| it.asked + LINGER) else { return };
            if end <= Instant::now() {
                self.locked().remove(&user);
                return;
            }
            tokio::time::sleep_until(end.into()).await;
        }
    }

    fn locked(&self) -> MutexGuard<'_, HashMap<String, Running>> {
        self.0.lock().expect("no holder panics")
    }
}
