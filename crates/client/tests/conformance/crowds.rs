//! More requests at once than a slow link can carry in the time that each of them has.

use leasehold_client::{Client, Error};
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::support::*;

const CROWD: usize = 10_000;

/// Each of its connections sends at most 400 kB a second.
async fn slow_client(site: &Site) -> Client {
    let (listener, target) =
        (TcpListener::bind("127.0.0.1:0").await.unwrap(), site.address.clone());
    let url = format!("redis://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let (mut requests, mut to_client) = client.into_split();
            let (mut replies, mut to_server) =
                TcpStream::connect(&target).await.unwrap().into_split();
            tokio::spawn(async move { copy(&mut replies, &mut to_client).await });
            tokio::spawn(async move {
                let mut buffer = [0; 4000];
                while let Ok(length @ 1..) = requests.read(&mut buffer).await {
                    _ = to_server.write_all(&buffer[..length]).await;
                    sleep(ms(10)).await;
                }
            });
        }
    });
    Client::connect(&url).await.unwrap()
}

#[tokio::test]
async fn waiters_do_not_cost_another_key_its_lease() {
    let site = Site::under_test();
    let client = slow_client(&site).await;
    let hot = client.lock(key());
    let _busy = hot.acquire().await.unwrap();
    let bystander = client.lock(key()).ttl(3 * SECOND).acquire().await.unwrap();
    let wait = |_| {
        let hot = hot.clone();
        async move { hot.acquire_within(3 * SECOND).await.unwrap_err() }
    };
    let errors = (0..CROWD).map(wait).collect::<JoinSet<_>>().join_all().await;
    assert_eq!(errors.into_iter().find(|error| *error != Error::Busy), None);
    bystander.release().await.unwrap();
}

#[tokio::test]
async fn a_burst_is_answered_in_full_and_leaves_nothing_held() {
    let (site, key) = (Site::under_test(), key());
    let client = slow_client(&site).await.with_timeout(2 * SECOND);
    let take = |number| {
        let lock = client.lock(format!("{key}{number}")).ttl(10 * LONG);
        async move { lock.try_acquire().await.unwrap() }
    };
    let guards = (0..CROWD).map(take).collect::<JoinSet<_>>().join_all().await;
    let held = || site.call::<Vec<String>>(&["KEYS", &format!("{key}*")]).len();
    assert_eq!(held(), CROWD);
    drop(guards);
    client.flush().await;
    assert_eq!(held(), 0);
}

#[tokio::test]
async fn a_large_value_does_not_hold_up_a_renewal() {
    let site = Site::under_test();
    let client = slow_client(&site).await;
    let guard = client.lock(key()).ttl(3 * SECOND).acquire().await.unwrap();
    let entry = client.cache(key(), LONG);
    let fill = entry.get_or_fill(|| async { Ok::<_, Error>(vec![0; 4 << 20]) });
    let two_renewals = async {
        for _ in 0..2 {
            guard.next_deadline(guard.deadline().unwrap()).await.unwrap();
        }
    };
    tokio::select! {
        _ = fill => panic!("the value came first"),
        () = two_renewals => {}
    }
}
