//! A TCP relay that fails on demand. Pausing a process does not cut its links, since the kernel's
//! buffers still deliver, so tests put one of these on each link instead.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, Weak, mpsc};
use std::thread;
use std::time::{Duration, Instant};

/// The client is whoever dialled the relay.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    ToServer,
    ToClient,
}

/// What happens to the bytes that travel in one direction, and to the end of the stream.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Flow {
    #[default]
    Open,
    /// They arrive this much later, at the same rate.
    Delay(Duration),
    /// They wait until the flow changes, as with a frozen peer or a short partition.
    Hold,
    /// They vanish. A connection that lost any is closed when the flow changes, so that nobody
    /// reads a stream with a hole in it.
    Drop,
}

/// Listens on a free loopback port until it is dropped.
pub struct Relay {
    address: SocketAddr,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    target: String,
    flows: [Flow; 2],
    is_cut: bool,
    is_stopped: bool,
    links: Vec<Weak<Link>>,
    doomed_request: Option<Vec<u8>>,
    lost_replies: usize,
}

struct Link {
    client: TcpStream,
    server: TcpStream,
    has_hole: [AtomicBool; 2],
    loses_next_reply: AtomicBool,
    is_closed: AtomicBool,
}

impl Relay {
    /// `target` is a `host:port`, which need not be listening yet.
    pub fn start(target: impl ToString) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        let relay = Self { address: listener.local_addr().unwrap(), shared: Arc::default() };
        relay.retarget(target);
        let shared = Arc::clone(&relay.shared);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                if shared.lock().is_stopped {
                    break;
                }
                shared.join(client);
            }
        });
        relay
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Sends new connections elsewhere, such as to a server that restarted on another port.
    pub fn retarget(&self, target: impl ToString) {
        self.change(|state| state.target = target.to_string());
    }

    /// Applies to every connection, open or yet to come.
    pub fn set(&self, direction: Direction, flow: Flow) {
        self.change(|state| {
            state.flows[direction as usize] = flow;
            if flow != Flow::Drop {
                state.close(|link| link.has_hole[direction as usize].load(SeqCst));
            }
        });
    }

    pub fn set_both(&self, flow: Flow) {
        self.set(Direction::ToServer, flow);
        self.set(Direction::ToClient, flow);
    }

    /// Closes the open connections, and lets new ones through.
    pub fn disconnect(&self) {
        self.change(|state| state.close(|_| true));
    }

    /// Closes the open connections, and each new one at once, until [`heal`](Self::heal).
    pub fn cut(&self) {
        self.change(|state| state.is_cut = true);
        self.disconnect();
    }

    /// Ends a cut, and opens both directions.
    pub fn heal(&self) {
        self.change(|state| state.is_cut = false);
        self.set_both(Flow::Open);
    }

    /// Delivers the next request that has these bytes in one read, and closes its connection in
    /// place of the reply.
    pub fn lose_reply_to(&self, request: impl Into<Vec<u8>>) {
        self.change(|state| state.doomed_request = Some(request.into()));
    }

    /// How often [`lose_reply_to`](Self::lose_reply_to) has struck.
    pub fn lost_replies(&self) -> usize {
        self.shared.lock().lost_replies
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.shared.lock());
        self.shared.changed.notify_all();
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.cut();
        self.change(|state| state.is_stopped = true);
        // This wakes the listener.
        _ = TcpStream::connect(self.address);
    }
}

impl State {
    fn close(&self, is_chosen: impl Fn(&Link) -> bool) {
        let links = self.links.iter().filter_map(Weak::upgrade);
        links.filter(|link| is_chosen(link)).for_each(|link| link.close());
    }
}

impl Link {
    /// The stream to read and the one to write.
    fn ends(&self, direction: Direction) -> (&TcpStream, &TcpStream) {
        match direction {
            Direction::ToServer => (&self.client, &self.server),
            Direction::ToClient => (&self.server, &self.client),
        }
    }

    fn close(&self) {
        self.is_closed.store(true, SeqCst);
        _ = self.client.shutdown(Shutdown::Both);
        _ = self.server.shutdown(Shutdown::Both);
    }
}

/// Bytes, and when they were read. None at all mark the end of the stream.
type Chunk = (Instant, Vec<u8>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn join(self: &Arc<Self>, client: TcpStream) {
        let mut state = self.lock();
        if state.is_cut {
            return;
        }
        let Ok(server) = TcpStream::connect(&state.target) else { return };
        _ = (client.set_nodelay(true), server.set_nodelay(true));
        let (has_hole, loses_next_reply, is_closed) = Default::default();
        let link = Arc::new(Link { client, server, has_hole, loses_next_reply, is_closed });
        state.links.retain(|link| link.strong_count() > 0);
        state.links.push(Arc::downgrade(&link));
        for direction in [Direction::ToServer, Direction::ToClient] {
            let (chunks, to_deliver) = mpsc::sync_channel(1024);
            let (shared, reading) = (Arc::clone(self), Arc::clone(&link));
            thread::spawn(move || shared.read(&reading, direction, &chunks));
            let (shared, writing) = (Arc::clone(self), Arc::clone(&link));
            thread::spawn(move || shared.deliver(&writing, direction, &to_deliver));
        }
    }

    fn read(&self, link: &Link, direction: Direction, chunks: &mpsc::SyncSender<Chunk>) {
        let mut buffer = vec![0; 64 << 10];
        loop {
            let len = link.ends(direction).0.read(&mut buffer).unwrap_or(0);
            let (bytes, mut state) = (&buffer[..len], self.lock());
            if direction == Direction::ToServer {
                let matches = |text: &mut Vec<u8>| bytes.windows(text.len()).any(|at| at == *text);
                let is_doomed = state.doomed_request.take_if(matches).is_some();
                link.loses_next_reply.fetch_or(is_doomed, SeqCst);
            } else if len > 0 && link.loses_next_reply.load(SeqCst) {
                state.lost_replies += 1;
                return link.close();
            }
            drop(state);
            if chunks.send((Instant::now(), bytes.into())).is_err() || len == 0 {
                return;
            }
        }
    }

    fn deliver(&self, link: &Link, direction: Direction, chunks: &mpsc::Receiver<Chunk>) {
        let mut to = link.ends(direction).1;
        for (read_at, bytes) in chunks {
            if !self.await_turn(link, direction, read_at) {
                continue;
            }
            if bytes.is_empty() {
                _ = to.shutdown(Shutdown::Write);
            } else if to.write_all(&bytes).is_err() {
                return link.close();
            }
        }
    }

    /// Waits until a chunk is due, and tells whether to deliver it.
    fn await_turn(&self, link: &Link, direction: Direction, read_at: Instant) -> bool {
        let mut state = self.lock();
        while !link.is_closed.load(SeqCst) {
            state = match state.flows[direction as usize] {
                Flow::Open => return true,
                Flow::Delay(delay) => match delay.checked_sub(read_at.elapsed()) {
                    Some(left) => self.changed.wait_timeout(state, left).unwrap().0,
                    None => return true,
                },
                Flow::Hold => self.changed.wait(state).unwrap(),
                Flow::Drop => {
                    link.has_hole[direction as usize].store(true, SeqCst);
                    break;
                }
            };
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A relay, and the two ends of a connection through it.
    fn connected() -> (Relay, TcpStream, TcpStream) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Relay::start(listener.local_addr().unwrap());
        let client = TcpStream::connect(relay.address()).unwrap();
        (relay, client, listener.accept().unwrap().0)
    }

    fn next_byte(mut stream: &TcpStream) -> Option<u8> {
        let mut byte = [0];
        stream.read_exact(&mut byte).ok().map(|()| byte[0])
    }

    #[test]
    fn one_direction_is_held_while_the_other_is_delayed() {
        let (relay, mut client, mut server) = connected();
        let (delay, started) = (Duration::from_millis(50), Instant::now());
        relay.set(Direction::ToServer, Flow::Hold);
        relay.set(Direction::ToClient, Flow::Delay(delay));
        client.write_all(b"a").unwrap();
        server.write_all(b"b").unwrap();
        assert_eq!(next_byte(&client), Some(b'b'));
        assert!(started.elapsed() >= delay);
        server.set_nonblocking(true).unwrap();
        assert_eq!(next_byte(&server), None);
        server.set_nonblocking(false).unwrap();
        relay.heal();
        assert_eq!(next_byte(&server), Some(b'a'));
    }

    #[test]
    fn a_lost_reply_follows_a_delivered_request() {
        let (relay, mut client, mut server) = connected();
        relay.lose_reply_to("a");
        client.write_all(b"a").unwrap();
        assert_eq!(next_byte(&server), Some(b'a'));
        server.write_all(b"b").unwrap();
        assert_eq!((next_byte(&client), relay.lost_replies()), (None, 1));
    }

    #[test]
    fn a_cut_closes_old_and_new_connections() {
        let (relay, client, server) = connected();
        relay.cut();
        let late = TcpStream::connect(relay.address()).unwrap();
        assert_eq!([&client, &server, &late].map(next_byte), [None; 3]);
    }
}
