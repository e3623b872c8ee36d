//! Starting and stopping a server.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::Instant;

use anyhow::{Result, ensure};
use leasehold_engine::{Engine, Settings};
use leasehold_node::{Node, Recovery, Seq, Startup};
use leasehold_script::Sandbox;
use leasehold_wal::{Directory, Options};
use mio::{Poll, Waker};

use crate::event_loop::{EventLoop, WAKER};
use crate::listener::Listener;
use crate::storage::{self, Threads};
use crate::{Config, machine};

/// Luau's compiler and our reply writer recurse, each up to a fixed depth.
const STACK_BYTES: usize = 32 << 20;

/// A running server.
pub struct Server {
    addresses: Vec<String>,
    stopper: Stopper,
    thread: JoinHandle<Result<()>>,
}

/// Asks a server to stop cleanly, from any thread.
#[derive(Clone)]
pub struct Stopper {
    stop: Arc<AtomicBool>,
    waker: Arc<Waker>,
}

impl Stopper {
    pub fn stop(&self) {
        self.stop.store(true, Ordering::Relaxed);
        self.waker.wake().expect("waking the event loop");
    }
}

impl Server {
    /// Binds, recovers, and returns once the server is answering. A client that connects during
    /// recovery waits for its first reply.
    pub fn start(config: Config) -> Result<Self> {
        let (listeners, port) = listen(&config)?;
        let addresses = listeners.iter().map(Listener::to_string).collect();
        let settings = config.engine_settings(port)?;
        let poll = Poll::new()?;
        let waker = Arc::new(Waker::new(poll.registry(), WAKER)?);
        let stopper = Stopper { stop: Arc::default(), waker };

        let (Stopper { stop, waker }, (ready, is_ready)) =
            (stopper.clone(), std::sync::mpsc::channel());
        // The node is built on its own thread, because a Lua state cannot move between threads.
        let serve = move || {
            let (node, storage) = open_node(&config, settings, &waker)?;
            let event_loop = EventLoop::new(poll, listeners, node, storage, stop)?;
            _ = ready.send(());
            event_loop.run()
        };
        let thread =
            std::thread::Builder::new().name("loop".into()).stack_size(STACK_BYTES).spawn(serve)?;
        let server = Self { addresses, stopper, thread };
        match is_ready.recv() {
            Ok(()) => Ok(server),
            Err(_) => Err(server.wait().expect_err("it stopped before it was ready")),
        }
    }

    /// Each `address:port` that it listens on, and then its Unix socket.
    pub fn addresses(&self) -> &[String] {
        &self.addresses
    }

    pub fn stopper(&self) -> Stopper {
        self.stopper.clone()
    }

    /// Waits until the server stops. An error is a failed disk, with nothing acknowledged lost.
    pub fn wait(self) -> Result<()> {
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

fn listen(config: &Config) -> Result<(Vec<Listener>, u16)> {
    ensure!(!config.bind.is_empty(), "bind is empty. Give it an address such as 127.0.0.1");
    let (mut listeners, mut port) = (Vec::new(), config.port);
    for host in &config.bind {
        let listener = Listener::tcp(host, port)?;
        if let Listener::Tcp(_, address) = &listener {
            port = address.port();
            if !address.ip().is_loopback() {
                tracing::warn!("anyone who can reach {address} can take or break any lock");
            }
        }
        listeners.push(listener);
    }
    listeners.extend(config.unix_socket.as_deref().map(Listener::unix).transpose()?);
    Ok((listeners, port))
}

fn open_node(
    config: &Config,
    settings: Settings,
    waker: &Arc<Waker>,
) -> Result<(Node, Option<Threads>)> {
    let scripts = Box::new(Sandbox::new(settings.max_script_memory));
    let mut recovery = Recovery::new(Engine::new(settings, scripts));
    let (mut last, mut threads) = (Seq(0), None);
    if let Some(dir) = &config.dir {
        let (started, [seed]) = (Instant::now(), machine::random()?);
        let recovered = storage::recover(Directory::open(dir)?, Options::new(seed), &mut recovery)?;
        last = Seq(recovered.last);
        threads = Some(Threads::spawn(recovered, waker)?);
        tracing::info!(
            "opened {} at record {} in {:.0?}",
            dir.display(),
            last.0,
            started.elapsed()
        );
    } else {
        tracing::warn!("keeping nothing on disk: every lock is lost when this process ends");
    }
    let (boot, now) = (machine::boot_id()?, machine::read_clocks());
    Ok((recovery.finish(Startup { last, boot, now, clock_skew: config.clock_skew }), threads))
}
