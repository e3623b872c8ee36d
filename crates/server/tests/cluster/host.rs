//! A simulated machine: its clocks, its disk's threads, and the runtime that its member runs on.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard};

use fastrand::Rng;
use leasehold_cluster::{BoxFuture, Config, Duplex, Handle, Member, Moment, Platform, Store};
use leasehold_testkit::Machine;
use tokio::sync::{mpsc, oneshot};
use turmoil::net::{TcpListener, TcpStream};

use crate::socket::Socket;

pub const PEER_PORT: u16 = 7379;

pub struct Host(Mutex<Hardware>);

pub struct Hardware {
    pub machine: Machine,
    pub rng: Rng,
    disk_work: Vec<Box<dyn FnOnce() + Send>>,
}

impl Host {
    pub fn new(machine: Machine, rng: Rng) -> Arc<Self> {
        Arc::new(Self(Mutex::new(Hardware { machine, rng, disk_work: Vec::new() })))
    }

    pub fn hardware(&self) -> MutexGuard<'_, Hardware> {
        self.0.lock().unwrap()
    }

    /// Finishes some of the disk's work, in any order.
    pub fn spin_disk(&self) {
        let Hardware { rng, disk_work, .. } = &mut *self.hardware();
        disk_work.extract_if(.., |_| rng.u8(..4) > 0).for_each(|work| work());
    }

    pub fn forget_disk_work(&self) {
        self.hardware().disk_work.clear();
    }
}

impl Platform for Host {
    fn now(&self) -> Moment {
        let Machine { boot, now } = self.hardware().machine;
        Moment { boot: boot.0, boot_micros: now.boot_micros, wall_micros: now.wall_micros }
    }

    fn random(&self) -> u128 {
        self.hardware().rng.u128(..)
    }

    fn offload(&self, work: Box<dyn FnOnce() + Send>) {
        self.hardware().disk_work.push(work);
    }

    fn dial(&self, address: &str) -> BoxFuture<io::Result<Box<dyn Duplex>>> {
        let address = address.to_owned();
        Box::pin(async move { Ok(Box::new(TcpStream::connect(address).await?) as _) })
    }

    /// The loop takes a turn in every step.
    fn wake(&self) {}
}

/// What a member's thread starts with.
pub struct Launch {
    pub config: Config,
    pub store: Store,
    pub host: Arc<Host>,
    pub handle: oneshot::Sender<Handle>,
    pub bridges: mpsc::UnboundedReceiver<(Socket, Box<dyn Duplex>)>,
}

impl Launch {
    pub async fn run(mut self) -> turmoil::Result {
        let listener = TcpListener::bind(("0.0.0.0", PEER_PORT)).await?;
        let (member, handle) = Member::new(self.config, self.store, self.host)?;
        _ = self.handle.send(handle);
        let (links, link_inbox) = mpsc::channel(64);
        tokio::spawn(member.run(link_inbox));
        tokio::spawn(async move {
            while let Some((socket, link)) = self.bridges.recv().await {
                tokio::spawn(socket.bridge(link));
            }
        });
        loop {
            _ = links.send(Box::new(listener.accept().await?.0)).await;
        }
    }
}
