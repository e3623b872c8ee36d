//! Locks, on any back end.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use leasehold_client::{Backend, Error, Lost};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::support::*;

#[tokio::test]
async fn the_back_end_is_recognised() {
    let expected = std::env::var("LEASEHOLD_TEST_BACKEND").unwrap_or("Leasehold".into());
    assert_eq!(format!("{:?}", client().await.backend()), expected);
}

#[tokio::test]
async fn contenders_take_turns_under_rising_fences() {
    let (lock, last_fence) = (client().await.lock(key()), Arc::new(AtomicU64::new(0)));
    let mut contenders = JoinSet::new();
    for _ in 0..8 {
        let (lock, last_fence) = (lock.clone(), Arc::clone(&last_fence));
        contenders.spawn(async move {
            for _ in 0..10 {
                let guard = lock.acquire().await.unwrap();
                assert!(last_fence.swap(guard.fence(), SeqCst) < guard.fence());
                sleep(ms(1)).await;
                assert_eq!(last_fence.load(SeqCst), guard.fence(), "a second holder came in");
                guard.release().await.unwrap();
            }
        });
    }
    contenders.join_all().await;
}

#[tokio::test]
async fn a_held_lock_is_busy_at_once_or_after_the_wait() {
    let lock = client().await.lock(key());
    let _held = lock.acquire().await.unwrap();
    assert_eq!(lock.try_acquire().await.unwrap_err(), Error::Busy);
    let started = Instant::now();
    assert_eq!(lock.acquire_within(ms(150)).await.unwrap_err(), Error::Busy);
    assert!(started.elapsed() >= ms(150));
}

#[tokio::test]
async fn a_lock_taken_after_a_long_wait_has_a_whole_lease_and_waits_delay_no_renewal() {
    let (client, key) = (client().await, key());
    let first = client.lock(&key).ttl(2 * SECOND).acquire().await.unwrap();
    let lock = client.lock(&key).ttl(SECOND);
    let (held, second) = tokio::join!(first.scope(sleep(3 * SECOND)), lock.acquire());
    held.unwrap();
    let second = second.unwrap();
    assert!(second.remaining() > Duration::ZERO);
    let deadline = second.deadline().unwrap();
    let on_server = time_left(&client, &key).await.unwrap();
    assert!(on_server <= SECOND, "renewals must not add up");
    assert!(deadline <= leasehold_client::clock::now() + on_server);
}

#[tokio::test]
async fn a_slow_holders_release_leaves_the_next_holder_alone() {
    let (client, key) = (client().await, key());
    let slow = client.lock(&key).acquire().await.unwrap();
    let (fence, token) = (slow.fence(), slow.detach());
    client.renew(&key, &token, ms(20)).await.unwrap();
    let next = client.lock(&key).acquire().await.unwrap();
    assert!(next.fence() > fence);
    assert_eq!(client.release(&key, &token).await, Err(Lost::Lapsed.into()));
    assert_eq!(client.renew(&key, &token, LONG).await, Err(Lost::Lapsed.into()));
    next.release().await.unwrap();
}

#[tokio::test]
async fn a_lease_is_renewed_only_while_its_guard_lives_however_soon_that_ends() {
    let (client, keys) = (client().await, [key(), key(), key()]);
    let take = async |key| client.lock(key).ttl(2 * SECOND).acquire().await.unwrap();
    take(&keys[0]).await.detach();
    let (kept, detached_later) = (take(&keys[1]).await, take(&keys[2]).await);
    sleep(ms(100)).await;
    detached_later.detach();
    for key in [&keys[0], &keys[2]] {
        eventually("it lapsed", async || time_left(&client, key).await.is_none()).await;
    }
    sleep(ms(200)).await;
    kept.release().await.unwrap();
}

#[tokio::test]
async fn a_stolen_lock_cancels_its_scope_and_stays_with_the_thief() {
    let (client, key) = (client().await, key());
    let guard = client.lock(&key).ttl(3 * SECOND).acquire().await.unwrap();
    delete(&client, &key).await;
    let thief = client.lock(&key).try_acquire().await.unwrap();
    assert_eq!(guard.scope(sleep(LONG)).await, Err(Lost::TakenOver.into()));
    client.flush().await;
    thief.release().await.unwrap();
}

#[tokio::test]
async fn a_release_reports_a_loss_that_no_renewal_had_seen() {
    let (client, key) = (client().await, key());
    let guard = client.lock(&key).acquire().await.unwrap();
    delete(&client, &key).await;
    assert_eq!(guard.release().await, Err(Lost::TakenOver.into()));
}

#[tokio::test]
async fn a_holder_that_was_paused_past_its_deadline_has_lapsed() {
    let guard = client().await.lock(key()).ttl(SECOND).acquire().await.unwrap();
    let blocking_work = async { std::thread::sleep(SECOND) };
    assert_eq!(guard.while_held(blocking_work).await, Err(Lost::Lapsed));
    assert_eq!(guard.remaining(), Duration::ZERO);
    assert_eq!(guard.while_held(async { panic!("it ran") }).await, Err::<(), _>(Lost::Lapsed));
}

#[tokio::test]
async fn bad_arguments_are_named_at_once_even_by_a_call_that_would_wait() {
    let (client, key) = (client().await, key());
    let _permit = client.lock(&key).limit(2).acquire().await.unwrap();
    for (lock, cause) in [
        (client.lock(&key).ttl(ms(1)), "the ttl must be from 10ms"),
        (client.lock(&key).ttl(Duration::MAX), "to 100 years"),
        (client.lock(&key).limit(0), "at least 1"),
        (client.lock(&key).limit(3), "LIMIT 3 disagrees with the holders' LIMIT 2"),
        (client.lock(&key).label("x".repeat(1025)), "label"),
        (client.lock(""), "empty"),
        (client.lock_all([""; 0]), "empty"),
        (client.lock_all(["a", "b"]).shared(), "exclusively"),
    ] {
        let error = lock.acquire().await.unwrap_err();
        assert!(matches!(&error, Error::BadArgument(why) if why.contains(cause)), "{error:?}");
    }
    let zero = client.renew(&key, "token", Duration::ZERO).await;
    assert!(matches!(zero, Err(Error::BadArgument(_))));
}

#[tokio::test]
async fn a_fractional_ttl_and_a_binary_key_are_fine() {
    let key = [b"}{\xff\0\r\n", key().as_bytes()].concat();
    let lock = client().await.lock(key).ttl(Duration::from_secs_f64(30.0005));
    lock.try_acquire().await.unwrap().release().await.unwrap();
}

#[tokio::test(flavor = "current_thread")]
async fn dropping_a_guard_on_one_thread_releases_it() {
    let (client, key) = (client().await, key());
    drop(client.lock(&key).ttl(LONG).acquire().await.unwrap());
    client.flush().await;
    assert_eq!(time_left(&client, &key).await, None);
}

#[tokio::test]
async fn an_acquire_cancelled_at_each_await_point_leaves_nothing() {
    let client = client().await;
    for is_contended in [false, true] {
        for polls in 1.. {
            let key = key();
            let lock = client.lock(&key).ttl(10 * LONG);
            let rival = if is_contended { lock.try_acquire().await.ok() } else { None };
            let (mut acquire, mut polled) = (Box::pin(lock.acquire_within(ms(40))), 0);
            let has_finished = std::future::poll_fn(|context| {
                polled += 1;
                match acquire.as_mut().poll(context).map(|_| true) {
                    std::task::Poll::Pending if polled == polls => false.into(),
                    progress => progress,
                }
            })
            .await;
            drop((rival, acquire));
            client.flush().await;
            assert_eq!(time_left(&client, &key).await, None, "after {polls} polls");
            if has_finished {
                assert!(polls > 1);
                break;
            }
        }
    }
}

#[tokio::test]
async fn readers_share_and_exclude_a_writer() {
    let (client, key) = (client().await, key());
    let (read, write) = (client.lock(&key).shared(), client.lock(&key));
    let (first, second) = (read.try_acquire().await.unwrap(), read.try_acquire().await.unwrap());
    assert!(second.fence() > first.fence());
    assert_eq!(client.lock(&key).limit(5).try_acquire().await.unwrap_err(), Error::Busy);
    first.release().await.unwrap();
    assert_eq!(write.try_acquire().await.unwrap_err(), Error::Busy);
    second.release().await.unwrap();
    let _writer = write.try_acquire().await.unwrap();
    assert_eq!(read.try_acquire().await.unwrap_err(), Error::Busy);
}

#[tokio::test]
async fn a_dead_holders_permit_returns_while_the_others_keep_theirs() {
    let (client, key) = (client().await, key());
    let permits = client.lock(&key).limit(2);
    let live = permits.clone().ttl(2 * SECOND).try_acquire().await.unwrap();
    let dead = permits.try_acquire().await.unwrap().detach();
    assert_eq!(permits.try_acquire().await.unwrap_err(), Error::Busy);
    client.renew(&key, &dead, ms(2200)).await.unwrap();
    let successor = permits.acquire().await.unwrap();
    assert_eq!(client.release(&key, &dead).await, Err(Lost::Lapsed.into()));
    assert_eq!(permits.try_acquire().await.unwrap_err(), Error::Busy);
    live.release().await.unwrap();
    successor.release().await.unwrap();
    assert_eq!(time_left(&client, &key).await, None);
}

#[tokio::test]
async fn several_keys_are_taken_all_or_none_and_lost_together() {
    let (client, tag) = (client().await, key());
    let (a, b) = (format!("{tag}a"), format!("{tag}b"));
    let one = client.lock(&b).acquire().await.unwrap();
    assert_eq!(client.lock_all([&a, &b]).try_acquire().await.unwrap_err(), Error::Busy);
    assert_eq!(time_left(&client, &a).await, None);
    one.release().await.unwrap();

    let both = client.lock_all([&b, &a, &b]).ttl(3 * SECOND).try_acquire().await.unwrap();
    assert_eq!(client.lock(&a).try_acquire().await.unwrap_err(), Error::Busy);
    delete(&client, &a).await;
    assert_eq!(both.lost().await, Lost::TakenOver);
    drop(both);
    client.flush().await;
    assert_eq!(time_left(&client, &b).await, None);
}

#[tokio::test]
async fn only_redis_cluster_refuses_keys_in_different_slots() {
    let client = client().await;
    let taken =
        client.lock_all([format!("{{a}}{}", key()), format!("{{b}}{}", key())]).acquire().await;
    match client.backend() {
        Backend::RedisCluster => assert!(matches!(taken, Err(Error::BadArgument(_)))),
        _ => taken.unwrap().release().await.unwrap(),
    }
}

#[tokio::test]
async fn a_delayed_release_keeps_the_lock_for_that_long() {
    let (client, key) = (client().await, key());
    client.lock(&key).acquire().await.unwrap().release_after(10 * LONG).await.unwrap();
    client.flush().await;
    assert!(time_left(&client, &key).await > Some(9 * LONG));
}

#[tokio::test]
async fn a_deposed_leader_stops_and_stands_again() {
    let (client, key) = (client().await, key());
    let mut fences = Vec::new();
    let term = |fence| {
        fences.push(fence);
        let (client, key, is_first) = (&client, &key, fences.len() == 1);
        async move {
            if is_first {
                delete(client, key).await;
                sleep(LONG).await;
            }
            is_first
        }
    };
    assert_eq!(client.lock(&key).ttl(2 * SECOND).lead(term).await, Ok(false));
    assert!(matches!(fences[..], [first, second] if first < second));
}
