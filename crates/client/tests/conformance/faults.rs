//! Lost replies and broken links, between a client and one server of any kind.

use std::future::{pending, ready};
use std::time::Duration;

use leasehold_client::{Client, Error, Lost, Outcome, Result, blocking, clock};
use leasehold_testkit::{Direction, Flow};
use tokio::time::sleep;

use crate::records::stampede;
use crate::support::*;

#[tokio::test]
async fn a_lost_reply_to_an_acquire_or_a_release_is_retried() {
    let site = Site::under_test();
    let ((relay, client), key) = (site.relayed().await, key());
    let pair = [key.clone(), format!("{key}2")];
    for lock in [client.lock(&key), client.lock(&key).limit(1), client.lock_all(pair)] {
        // This loads the scripts, so that the reply that is lost is that of a real attempt.
        lock.try_acquire().await.unwrap().release().await.unwrap();
        relay.lose_reply_to(&*key);
        let guard = lock.try_acquire().await.unwrap();
        relay.lose_reply_to(&*key);
        guard.release().await.unwrap();
        assert_eq!(time_left(&client, &key).await, None);
    }
    assert_eq!(relay.lost_replies(), 6);
}

#[tokio::test]
async fn lost_replies_do_not_make_work_run_twice() {
    let site = Site::under_test();
    let (relay, client) = site.relayed().await;
    for key in [key(), key()] {
        relay.lose_reply_to(&*key);
        let work = |_| {
            relay.lose_reply_to("receipt");
            ready(Ok::<_, Error>("receipt"))
        };
        assert!(client.once(&key, LONG).run(work).await.unwrap().ran);
        assert!(!client.once(&key, LONG).run(work).await.unwrap().ran);
    }
    assert_eq!(relay.lost_replies(), 4);
}

#[tokio::test]
async fn an_unanswered_acquire_is_unknown_and_is_cleaned_up() {
    let (site, key) = (Site::under_test(), key());
    let ((relay, client), observer) = (site.relayed().await, site.direct().await);
    client.lock(&key).acquire().await.unwrap().release().await.unwrap();
    relay.set(Direction::ToClient, Flow::Drop);
    let lock = client.clone().with_timeout(2 * SECOND).lock(&key).ttl(10 * LONG);
    let is_taken = eventually("it was taken", async || time_left(&observer, &key).await.is_some());
    let (outcome, ()) = tokio::join!(lock.try_acquire(), is_taken);
    assert!(matches!(outcome, Err(Error::OutcomeUnknown(_))), "{outcome:?}");
    relay.heal();
    client.flush().await;
    assert_eq!(time_left(&observer, &key).await, None);
}

#[tokio::test]
async fn a_server_that_is_down_is_unreachable_not_busy() {
    let site = Site::under_test();
    let (relay, client) = site.relayed().await;
    relay.cut();
    let client = client.with_timeout(ms(200));
    // The first call finds out that the connection is gone, and so cannot know its own fate.
    client.inspect(key()).await.unwrap_err();
    let outcome = client.lock(key()).try_acquire().await;
    assert!(matches!(outcome, Err(Error::Unreachable(_))), "{outcome:?}");
    let error = Client::connect(&format!("redis://:secret@{}", relay.address())).await.unwrap_err();
    assert!(matches!(&error, Error::Unreachable(why) if !why.contains("secret")), "{error:?}");
}

#[tokio::test]
async fn a_holder_and_a_waiter_ride_out_a_short_outage() {
    let site = Site::under_test();
    let (relay, client) = site.relayed().await;
    let lock = client.lock(key()).ttl(3 * SECOND);
    let guard = lock.acquire().await.unwrap();
    let outage = async {
        let first = guard.deadline().unwrap();
        sleep(ms(100)).await;
        relay.cut();
        // Past the time at which the first renewal is due.
        sleep(clock::until(first - ms(1500))).await;
        relay.heal();
        assert!(guard.next_deadline(first).await.unwrap() > first);
        guard.release().await.unwrap();
    };
    tokio::join!(outage, lock.acquire()).1.unwrap().release().await.unwrap();
}

#[tokio::test]
async fn in_a_long_outage_the_holder_knows_before_a_rival_is_granted() {
    let (site, key) = (Site::under_test(), key());
    let ((relay, client), rival) = (site.relayed().await, site.direct().await);
    // A slow reply must not move the deadline later.
    relay.set(Direction::ToClient, Flow::Delay(ms(100)));
    let guard = client.lock(&key).ttl(SECOND).acquire().await.unwrap();
    relay.set_both(Flow::Hold);
    let deadline = guard.deadline().unwrap();
    let on_server = time_left(&rival, &key).await.unwrap();
    assert!(deadline < clock::now() + on_server);
    let next = rival.lock(&key);
    tokio::select! {
        biased;
        lost = guard.lost() => assert_eq!(lost, Lost::Lapsed),
        _ = next.acquire() => panic!("the rival came first"),
    }
    relay.heal();
    sleep(ms(100)).await;
    assert_eq!(guard.remaining(), Duration::ZERO, "a late renewal must not revive it");
}

#[tokio::test]
async fn exactly_one_waiter_takes_over_from_a_loader_that_died() {
    let (site, key) = (Site::under_test(), key());
    let (relay, client) = site.relayed().await;
    let (died, has_died) = tokio::sync::oneshot::channel();
    let entry = client.cache(&key, LONG).lease(ms(500));
    let dying = entry.get_or_fill(|| {
        relay.cut();
        died.send(()).unwrap();
        pending::<Result<Vec<u8>>>()
    });
    tokio::select! {
        _ = dying => unreachable!(),
        _ = has_died => {}
    }
    assert_eq!(stampede(&site.direct().await.cache(&key, LONG)).await, 1);
}

#[tokio::test]
async fn set_nx_and_the_library_exclude_each_other() {
    let (site, key) = (Site::under_test(), key());
    let lock = site.direct().await.lock(&key);
    let set_nx = || site.call::<bool>(&["SET", &key, "theirs", "NX", "EX", "60"]);
    let guard = lock.try_acquire().await.unwrap();
    assert!(!set_nx());
    guard.release().await.unwrap();
    assert!(set_nx());
    assert_eq!(lock.try_acquire().await.unwrap_err(), Error::Busy);
}

#[test]
fn a_token_works_on_another_thread_and_connection() {
    let (site, key) = (Site::under_test(), key());
    let connect = || blocking::Client::connect(&format!("redis://{}", site.address)).unwrap();
    let client = connect();
    let token = client.try_acquire(&client.lock(&key)).unwrap().detach();
    std::thread::scope(|threads| {
        threads.spawn(|| {
            let other = connect();
            other.block_on(other.renew(&key, &token, LONG)).unwrap();
            other.block_on(other.release(&key, &token)).unwrap();
        });
    });
    client.try_acquire(&client.lock(&key)).unwrap().release().unwrap();
}

#[test]
fn a_blocking_guard_is_renewed_while_its_thread_is_busy_and_released_at_exit() {
    let (site, key) = (Site::under_test(), key());
    let client = blocking::Client::connect(&format!("redis://{}", site.address)).unwrap();
    let load = || {
        let guard = client.acquire(&client.lock(&key).ttl(2 * SECOND))?;
        std::thread::sleep(ms(2100));
        guard.check()?;
        Ok::<_, Error>(guard.token().to_owned())
    };
    client.get_or_fill(&client.cache(format!("{key}2"), LONG), load).unwrap();
    drop(client);
    assert!(!site.call::<bool>(&["EXISTS", &key]));
}

#[test]
fn blocking_work_runs_once() {
    let (site, key) = (Site::under_test(), key());
    let client = blocking::Client::connect(&format!("redis://{}", site.address)).unwrap();
    let run = |result| client.run_once(&client.once(&key, LONG), |_| Ok::<_, Error>(result));
    assert_eq!(run("first"), Ok(Outcome { result: b"first".into(), ran: true }));
    assert_eq!(run("second"), Ok(Outcome { result: b"first".into(), ran: false }));
}
