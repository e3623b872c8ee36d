//! Feeds a doctor from a live server, on a thread of its own.

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::Duration;

use redis::{Connection, ConnectionLike, RedisResult, Value};

use crate::{Doctor, Report};

/// The thread ends, and its connection closes, at the first line after this is dropped.
pub struct Watch {
    shared: Arc<Shared>,
    markers: Mutex<Receiver<()>>,
}

struct Shared {
    doctor: Mutex<Doctor>,
    failure: Mutex<Option<String>>,
    /// A PING with this text shows how far the stream has been read.
    marker: String,
}

impl Watch {
    /// Turns `connection` into a monitor. Every command that runs after this returns is seen.
    pub fn start(connection: Connection) -> RedisResult<Self> {
        Self::start_on(connection, |mut connection| {
            connection.set_read_timeout(None)?;
            Ok(std::iter::repeat_with(move || connection.recv_response()))
        })
    }

    /// The same for any kind of connection. `into_feed` gives the replies that follow MONITOR's.
    pub fn start_on<C: ConnectionLike, F: Iterator<Item = RedisResult<Value>> + Send + 'static>(
        mut connection: C,
        into_feed: impl FnOnce(C) -> RedisResult<F>,
    ) -> RedisResult<Self> {
        let mut doctor = Doctor::default();
        // Names are a nicety, which a user may not be allowed.
        let clients = redis::cmd("CLIENT").arg("LIST").query::<String>(&mut connection);
        doctor.learn_names(&clients.unwrap_or_default());
        redis::cmd("MONITOR").exec(&mut connection)?;
        let feed = into_feed(connection)?;

        let nonce = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ());
        let marker = format!("leasehold-doctor-{nonce:x}");
        let shared = Arc::new(Shared { doctor: doctor.into(), failure: None.into(), marker });
        let (weak, (seen, markers)) = (Arc::downgrade(&shared), sync_channel(1));
        std::thread::spawn(move || follow(feed, &weak, &seen));
        Ok(Self { shared, markers: markers.into() })
    }

    pub fn report(&self) -> Report {
        locked(&self.shared.doctor).report()
    }

    /// Why the stream ended, if it has.
    pub fn failure(&self) -> Option<String> {
        locked(&self.shared.failure).clone()
    }

    /// Waits until all that the server has run so far has been seen, and tells whether it has.
    /// `other` is a second connection to the same server.
    pub fn catch_up(&self, other: &mut dyn ConnectionLike, limit: Duration) -> bool {
        let markers = locked(&self.markers);
        _ = markers.try_recv();
        // A follower answers PING, and takes a client's name, by itself. This goes to the leader,
        // which has the names, and so does all that follows it on the connection.
        let clients = redis::cmd("CLIENT").arg("LIST").query::<String>(other);
        locked(&self.shared.doctor).learn_names(&clients.unwrap_or_default());
        redis::cmd("PING").arg(&self.shared.marker).exec(other).is_ok()
            && markers.recv_timeout(limit).is_ok()
    }
}

fn follow(
    feed: impl Iterator<Item = RedisResult<Value>>,
    shared: &Weak<Shared>,
    seen: &SyncSender<()>,
) {
    for reply in feed {
        let line = reply.and_then(|it| Ok(redis::from_redis_value::<String>(it)?));
        let Some(shared) = shared.upgrade() else { return };
        match line {
            Ok(line) => {
                locked(&shared.doctor).observe(&line);
                if line.trim_end_matches('"').ends_with(&shared.marker) {
                    _ = seen.try_send(());
                }
            }
            Err(error) => return *locked(&shared.failure) = Some(error.to_string()),
        }
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no holder panics")
}
