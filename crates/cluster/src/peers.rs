//! Calling other nodes, over links that are kept for the next call.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures_util::FutureExt;
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};

use crate::link::{self, invalid, within};
use crate::types::{Identity, Seat};
use crate::wire::{Call, Envelope, Greeting, Reply};
use crate::{Config, Duplex, NodeId, Platform};

const IDLE_LINKS_PER_PEER: usize = 4;

pub(crate) type Link = BufReader<Box<dyn Duplex>>;

pub(crate) struct Peers {
    pub config: Config,
    pub platform: Arc<dyn Platform>,
    /// An election must not have to wait for handshakes.
    idle: Mutex<BTreeMap<String, Vec<Link>>>,
}

/// One node to call.
#[derive(Clone)]
pub struct Peer {
    peers: Arc<Peers>,
    pub(crate) id: NodeId,
    identity: Option<Identity>,
    pub(crate) address: String,
}

impl Peers {
    pub fn new(config: Config, platform: Arc<dyn Platform>) -> Self {
        Self { config, platform, idle: Mutex::default() }
    }

    pub fn member(self: &Arc<Self>, id: NodeId, seat: &Seat) -> Peer {
        Peer { identity: Some(seat.identity), ..self.stranger(id, &seat.address) }
    }

    /// One that can only be greeted. This node's own list outranks `address`.
    pub fn stranger(self: &Arc<Self>, id: NodeId, address: &str) -> Peer {
        let address = self.config.peers.get(&id).map_or(address, String::as_str).into();
        Peer { peers: Arc::clone(self), id, identity: None, address }
    }

    fn idle(&self) -> MutexGuard<'_, BTreeMap<String, Vec<Link>>> {
        self.idle.lock().expect("a panic aborts")
    }
}

impl Peer {
    pub(crate) fn patience(&self) -> Duration {
        self.peers.config.patience()
    }

    pub(crate) fn envelope(&self, call: Call) -> Envelope {
        Envelope { to: self.id, identity: self.identity, call }
    }

    pub(crate) async fn link(&self) -> io::Result<Link> {
        let take_idle = || self.peers.idle().get_mut(&self.address).and_then(Vec::pop);
        while let Some(mut link) = take_idle() {
            // An idle link has nothing to read, unless its other end has closed.
            if link.fill_buf().now_or_never().is_none() {
                return Ok(link);
            }
        }
        self.dial().await.map(BufReader::new)
    }

    /// Takes back a link on which every call has been answered.
    pub(crate) fn keep(&self, link: Link) {
        let mut idle = self.peers.idle();
        let links = idle.entry(self.address.clone()).or_default();
        links.extend((links.len() < IDLE_LINKS_PER_PEER).then_some(link));
    }

    /// After a failure the idle links are likely dead too.
    pub(crate) fn forget_links(&self) {
        self.peers.idle().remove(&self.address);
    }

    pub(crate) async fn call(&self, call: Call) -> io::Result<Reply> {
        let exchange = async {
            let mut link = self.link().await?;
            link::send(&mut link, &self.envelope(call), &[], self.patience()).await?;
            let reply = self.reply(&mut link, self.patience()).await?;
            self.keep(link);
            Ok(reply)
        };
        exchange.await.inspect_err(|_| self.forget_links())
    }

    pub(crate) async fn greet(&self) -> io::Result<Greeting> {
        match self.call(Call::Greet).await? {
            Reply::Greeting(greeting) => Ok(greeting),
            _ => Err(unexpected()),
        }
    }

    /// Opens a link for a call that takes one to itself.
    pub(crate) async fn dedicate(&self, call: Call) -> io::Result<Box<dyn Duplex>> {
        let mut link = self.dial().await?;
        link::send(&mut link, &self.envelope(call), &[], self.patience()).await?;
        match self.reply(&mut link, self.patience()).await? {
            Reply::Ready => Ok(link),
            _ => Err(unexpected()),
        }
    }

    pub(crate) async fn reply(
        &self,
        link: &mut (impl AsyncRead + Unpin),
        wait: Duration,
    ) -> io::Result<Reply> {
        match within(wait, link::receive(link, self.patience())).await?.0 {
            Reply::Refused(reason) => Err(invalid(reason)),
            reply => Ok(reply),
        }
    }

    async fn dial(&self) -> io::Result<Box<dyn Duplex>> {
        let Peers { config, platform, .. } = &*self.peers;
        let dial = async {
            let mut link = platform.dial(&self.address).await?;
            link::open(&mut link, &config.secret, platform.random()).await.map(|()| link)
        };
        within(self.patience(), dial).await
    }
}

pub(crate) fn unexpected() -> io::Error {
    invalid("it answered another call")
}
