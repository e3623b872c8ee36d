//! What only Leasehold has: queues, labels and nodes that stand in for each other. Also URLs.

use std::io::{Read, Write};
use std::net::TcpListener;

use leasehold_client::{Client, Error};
use leasehold_server::{Password, TlsFiles};
use leasehold_testkit::{Flow, Relay};
use tokio::task::JoinSet;

use crate::support::*;

async fn await_waiters(client: &Client, key: &str, count: usize) {
    let is_so = async || client.inspect(key).await.unwrap().unwrap().waiters == Some(count);
    eventually("the queue had that length", is_so).await;
}

#[tokio::test]
async fn waiters_are_served_in_order_and_a_cancelled_one_leaves() {
    let client = Client::embedded().await.unwrap();
    let guard = client.lock("key").label("billing").acquire().await.unwrap();
    let (mut waiters, mut handles) = (JoinSet::new(), Vec::new());
    for place in 0..4 {
        let lock = client.lock("key").ttl(10 * LONG);
        handles.push(waiters.spawn(async move { (lock.acquire().await.unwrap().fence(), place) }));
        await_waiters(&client, "key", place + 1).await;
    }
    let info = client.inspect("key").await.unwrap().unwrap();
    assert_eq!(info.holders[0].label.as_deref(), Some("billing"));
    assert_eq!(info.holders[0].fence, guard.fence());

    handles[0].abort();
    await_waiters(&client, "key", 3).await;
    drop(guard);
    let mut served = Vec::new();
    while let Some(waiter) = waiters.join_next().await {
        served.extend(waiter.ok());
    }
    served.sort_unstable();
    assert_eq!(served.iter().map(|(_, place)| *place).collect::<Vec<_>>(), [1, 2, 3]);
}

#[tokio::test]
async fn more_waiters_than_connections_are_all_served() {
    let client = Client::embedded().await.unwrap();
    let (guard, mut waiters) = (client.lock("key").acquire().await.unwrap(), JoinSet::new());
    for _ in 0..300 {
        let lock = client.lock("key").shared();
        waiters.spawn(async move { lock.acquire().await.unwrap() });
    }
    await_waiters(&client, "key", 256).await;
    drop(guard);
    assert_eq!(waiters.join_all().await.len(), 300);
}

#[tokio::test]
async fn a_holder_and_a_waiter_move_on_from_a_dead_or_frozen_node() {
    let site = Site::leasehold(|_| {});
    for fail in [Relay::cut, |relay: &Relay| relay.set_both(Flow::Hold)] {
        let (nodes, key) = ([Relay::start(&site.address), Relay::start(&site.address)], key());
        let urls = format!("redis://{}, redis://{}", nodes[0].address(), nodes[1].address());
        let client = Client::connect(&urls).await.unwrap();
        let lock = client.lock(&key).ttl(3 * SECOND);
        let guard = lock.acquire().await.unwrap();
        let failover = async {
            await_waiters(&client, &key, 1).await;
            fail(&nodes[0]);
            guard.next_deadline(guard.deadline().unwrap()).await.unwrap();
            guard.release().await.unwrap();
        };
        tokio::join!(failover, lock.acquire()).1.unwrap().release().await.unwrap();
    }
}

#[tokio::test]
async fn a_node_without_a_leader_is_passed_over() {
    let (site, leaderless) = (Site::leasehold(|_| {}), TcpListener::bind("127.0.0.1:0").unwrap());
    let urls = format!("redis://{},redis://{}", leaderless.local_addr().unwrap(), site.address);
    let node = std::thread::spawn(move || {
        let (mut stream, mut buffer) = (leaderless.accept().unwrap().0, [0; 1024]);
        for reply in ["*0\r\n-ERR wrong number of arguments\r\n", "-CLUSTERDOWN no leader\r\n"] {
            assert!(stream.read(&mut buffer).unwrap() > 0);
            stream.write_all(reply.as_bytes()).unwrap();
        }
    });
    let client = Client::connect(&urls).await.unwrap();
    client.lock("key").try_acquire().await.unwrap().release().await.unwrap();
    node.join().unwrap();
}

#[tokio::test]
async fn an_acquire_that_arrives_after_the_release_is_undone() {
    let site = Site::leasehold(|_| {});
    let stalled = Relay::start(&site.address);
    let urls = format!("redis://{},redis://{}", stalled.address(), site.address);
    let client = Client::connect(&urls).await.unwrap();
    stalled.set_both(Flow::Hold);
    client.lock("key").ttl(10 * LONG).try_acquire().await.unwrap().release().await.unwrap();
    stalled.heal();
    client.flush().await;
    tokio::time::sleep(ms(100)).await;
    assert_eq!(time_left(&client, "key").await, None);
}

/// The address of something that greets one client as a standalone Redis does.
fn standalone_redis() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        let mut stream = listener.accept().unwrap().0;
        assert!(stream.read(&mut [0; 1024]).unwrap() > 0);
        stream.write_all(b"*0\r\n-ERR unknown command\r\n").unwrap();
        _ = stream.read(&mut [0]);
    });
    address
}

#[tokio::test]
async fn a_server_of_another_kind_at_the_same_address_is_refused() {
    let (site, relay) = (Site::leasehold(|_| {}), Relay::start(standalone_redis()));
    let client = Client::connect(&format!("redis://{}", relay.address())).await.unwrap();
    relay.retarget(&site.address);
    relay.disconnect();
    let message = client.lock("key").try_acquire().await.unwrap_err().to_string();
    assert!(message.contains("has changed from Redis to Leasehold"), "{message}");
    client.flush().await;
    assert_eq!(site.call::<u64>(&["DBSIZE"]), 0);
}

#[tokio::test]
async fn a_standalone_redis_is_refused_behind_a_node_that_answers() {
    let site = Site::leasehold(|_| {});
    let urls = format!("redis://{},redis://{}", site.address, standalone_redis());
    let message = Client::connect(&urls).await.unwrap_err().to_string();
    assert!(message.contains("is a standalone Redis"), "{message}");
}

#[tokio::test]
async fn a_lock_survives_a_restart_of_the_server() {
    let dir = tempfile::tempdir().unwrap();
    let start = || Site::leasehold(|config| config.dir = Some(dir.path().into()));
    let site = start();
    let (relay, client) = site.relayed().await;
    let guard = client.lock("key").acquire().await.unwrap();
    drop(site);
    let site = start();
    relay.retarget(&site.address);
    assert_eq!(client.lock("key").try_acquire().await.unwrap_err(), Error::Busy);
    guard.release().await.unwrap();
}

#[tokio::test]
async fn urls_carry_passwords_certificates_and_socket_paths() {
    let dir = tempfile::tempdir().unwrap();
    let [cert, key, socket] = ["cert", "key", "socket"].map(|name| dir.path().join(name));
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    for (path, pem) in [(&cert, identity.cert.pem()), (&key, identity.signing_key.serialize_pem())]
    {
        // As Windows saves it, and indented.
        std::fs::write(path, format!("\u{feff}{}", pem.replace('\n', " \r\n  "))).unwrap();
    }
    let site = Site::leasehold(|config| {
        config.password = Some(Password("se,cret".into()));
        config.unix_socket = Some(socket.clone());
        let client_ca = Some(cert.clone());
        config.tls = Some(TlsFiles { cert: cert.clone(), key: key.clone(), client_ca });
    });
    let flattened = dir.path().join("flattened");
    std::fs::write(&flattened, identity.signing_key.serialize_pem().replace('\n', " ")).unwrap();
    let flattened = format!("rediss://{}?cacert={}", site.address, flattened.display());
    let [cert, key, socket] = [&cert, &key, &socket].map(|path| path.display());
    let tls = format!("rediss://:se%2Ccret@{}/2?cacert={cert}&cert={cert}&key={key}", site.address);
    let _held = Client::connect(&tls).await.unwrap().lock("key").try_acquire().await.unwrap();
    let local = format!("unix://{socket}?db=2&pass=se%2Ccret&protocol=3");
    let local = Client::connect(&local).await.unwrap();
    assert_eq!(local.lock("key").acquire_within(ms(20)).await.unwrap_err(), Error::Busy);
    assert_eq!(local.inspect("key").await.unwrap().unwrap().holders.len(), 1);

    for login in ["", ":se%2Ccret@"] {
        let plain = Client::connect(&format!("redis://{login}{}", site.address)).await;
        assert!(plain.as_ref().unwrap_err().to_string().contains("rediss://"), "{plain:?}");
    }
    for (url, expected) in [
        (format!("unix://{socket}"), "the server refused: it needs a password"),
        (format!("unix://{socket}?pass=cret"), "the server refused: the user name or password"),
        (format!("rediss://:cret@{}", site.address), "the server is unreachable"),
        (format!("unix://{socket}?passwd=cret"), "bad server URL: it has an unknown"),
        ("redis://:se,cret@localhost".into(), "bad server URL: expected"),
        (format!("redis://{}?db=2", site.address), "bad server URL: db, user and pass are"),
        (format!("redis://{}?user=me", site.address), "bad server URL: db, user and pass are"),
        (format!("rediss://{}?pass=cret", site.address), "bad server URL: db, user and pass are"),
        (flattened, "bad server URL: cacert holds no valid PEM"),
        (
            format!("rediss://{}?cacert={key}", site.address),
            "bad server URL: cacert holds no valid",
        ),
        (
            format!("rediss://{}?cert={cert}&key={cert}", site.address),
            "bad server URL: cacert, cert and key need",
        ),
        (" ".into(), "the server URL is empty"),
    ] {
        let message = Client::connect(&url).await.unwrap_err().to_string();
        assert!(message.starts_with(expected) && !message.contains("cret"), "{message}");
    }
}

#[tokio::test]
async fn a_full_server_is_not_taken_for_a_wrong_password() {
    let site = Site::leasehold(|config| {
        (config.password, config.max_clients) = (Some(Password("secret".into())), 1);
    });
    let _occupant = std::net::TcpStream::connect(&site.address).unwrap();
    let error = Client::connect(&format!("redis://:secret@{}", site.address)).await.unwrap_err();
    assert!(error.to_string().starts_with("the server is unreachable"), "{error}");
}
