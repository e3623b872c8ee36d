use std::time::{Duration, Instant};

use leasehold_client::Client;
use leasehold_server::{Config, Server};
use leasehold_testkit::Relay;

/// Longer than anything should take, on however busy a machine.
pub const LONG: Duration = Duration::from_secs(60);
pub const SECOND: Duration = Duration::from_secs(1);

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn url_under_test() -> Option<String> {
    std::env::var("LEASEHOLD_TEST_URL").ok()
}

pub async fn client() -> Client {
    match url_under_test() {
        Some(url) => Client::connect(&url).await.unwrap(),
        None => Client::embedded().await.unwrap(),
    }
}

/// A key of the test's own. Those made by adding to it are in the same cluster slot.
pub fn key() -> String {
    format!("{{test:{:x}}}", rand::random::<u64>())
}

pub async fn time_left(client: &Client, key: &str) -> Option<Duration> {
    client.inspect(key).await.unwrap().map(|info| info.time_left.expect("it expires"))
}

pub async fn delete(client: &Client, key: &str) {
    client.cache(key, LONG).invalidate().await.unwrap();
}

pub async fn eventually(what: &str, mut is_so: impl AsyncFnMut() -> bool) {
    let started = Instant::now();
    while !is_so().await {
        assert!(started.elapsed() < LONG / 2, "it never happened that {what}");
        tokio::time::sleep(ms(5)).await;
    }
}

/// A server with an address that relays can be put in front of.
pub struct Site {
    pub address: String,
    pub server: Option<Server>,
}

impl Site {
    pub fn under_test() -> Self {
        match url_under_test() {
            Some(url) => Self { address: url.replace("redis://", ""), server: None },
            None => Self::leasehold(|_| {}),
        }
    }

    pub fn leasehold(adjust: impl FnOnce(&mut Config)) -> Self {
        let mut config = Config { port: 0, dir: None, ..Config::default() };
        adjust(&mut config);
        let server = Server::start(config).unwrap();
        let address = server.addresses()[0].split_whitespace().next().unwrap().into();
        Self { address, server: Some(server) }
    }

    pub async fn direct(&self) -> Client {
        Client::connect(&format!("redis://{}", self.address)).await.unwrap()
    }

    pub async fn relayed(&self) -> (Relay, Client) {
        let relay = Relay::start(&self.address);
        let client = Client::connect(&format!("redis://{}", relay.address())).await.unwrap();
        (relay, client)
    }

    pub fn call<T: redis::FromRedisValue>(&self, words: &[&str]) -> T {
        let mut server = redis::Client::open(format!("redis://{}", self.address)).unwrap();
        redis::cmd(words[0]).arg(&words[1..]).query(&mut server).unwrap()
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        if let Some(server) = self.server.take() {
            server.stopper().stop();
            server.wait().unwrap();
        }
    }
}
