//! Cache fill and run-once keys, on any back end.

use std::future::{pending, ready};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use leasehold_client::{CacheEntry, Error, Lost, Outcome, Result};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::support::*;

/// Reads the entry, and loads `value` if it is told to.
async fn get_or(entry: &CacheEntry, value: &str) -> Result<String> {
    entry.get_or_fill(|| ready(Ok(value))).await.map(|bytes| String::from_utf8(bytes).unwrap())
}

/// Starts ten callers at once, and returns how many of them loaded the value.
pub async fn stampede(entry: &CacheEntry) -> usize {
    let (loads, mut callers) = (Arc::new(AtomicUsize::new(0)), JoinSet::new());
    for _ in 0..10 {
        let (entry, loads) = (entry.clone(), Arc::clone(&loads));
        let load = async move || {
            loads.fetch_add(1, SeqCst);
            sleep(ms(50)).await;
            Ok::<_, Error>(*b"\0\xff")
        };
        callers.spawn(async move { assert_eq!(entry.get_or_fill(load).await.unwrap(), b"\0\xff") });
    }
    callers.join_all().await;
    loads.load(SeqCst)
}

#[tokio::test]
async fn one_caller_in_a_stampede_loads() {
    let entry = client().await.cache(key(), LONG);
    assert_eq!((stampede(&entry).await, stampede(&entry).await), (1, 0));
}

#[tokio::test]
async fn a_stale_value_is_served_while_one_caller_reloads() {
    let (client, key) = (client().await, key());
    get_or(&client.cache(&key, ms(1)).stale(LONG), "old").await.unwrap();
    sleep(ms(5)).await;
    let entry = client.cache(&key, LONG);
    let failed = entry.get_or_fill(|| ready(Err::<&str, _>(Error::Mismatch))).await;
    assert_eq!(failed, Err(Error::Mismatch));
    client.flush().await;
    let reload = async || {
        assert_eq!(get_or(&entry, "a second load").await?, "old");
        Ok::<_, Error>("new")
    };
    assert_eq!(entry.get_or_fill(reload).await.unwrap(), b"new");
    assert_eq!(get_or(&entry, "a third load").await.unwrap(), "new");
}

#[tokio::test]
async fn an_entry_goes_when_its_stale_time_is_up_and_an_empty_value_is_a_value() {
    let (client, key) = (client().await, key());
    get_or(&client.cache(&key, ms(1)).stale(ms(1)), "old").await.unwrap();
    sleep(ms(10)).await;
    assert_eq!(time_left(&client, &key).await, None);
    assert_eq!(get_or(&client.cache(&key, LONG), "").await.unwrap(), "");
    assert_eq!(get_or(&client.cache(&key, LONG), "again").await.unwrap(), "");
}

#[tokio::test]
async fn a_value_loaded_before_an_invalidation_is_not_stored() {
    let entry = client().await.cache(key(), LONG);
    let outdated = async || entry.invalidate().await.map(|()| "outdated");
    assert_eq!(entry.get_or_fill(outdated).await.unwrap(), b"outdated");
    assert_eq!(get_or(&entry, "current").await.unwrap(), "current");
}

#[tokio::test]
async fn a_load_that_outlasts_its_lease_is_renewed() {
    let entry = client().await.cache(key(), LONG).lease(2 * SECOND).wait(ms(2200));
    let slow = async || {
        assert_eq!(get_or(&entry, "a second load").await, Err(Error::Busy));
        Ok::<_, Error>("slow")
    };
    entry.get_or_fill(slow).await.unwrap();
    assert_eq!(get_or(&entry, "a third load").await.unwrap(), "slow");
}

#[tokio::test]
async fn one_waiter_takes_over_from_a_cancelled_loader() {
    let entry = client().await.cache(key(), LONG).lease(10 * LONG);
    let (loading, is_loading) = oneshot::channel();
    let stuck = entry.get_or_fill(|| {
        loading.send(()).unwrap();
        pending::<Result<Vec<u8>>>()
    });
    tokio::select! {
        _ = stuck => unreachable!(),
        _ = is_loading => {}
    }
    assert_eq!(stampede(&entry).await, 1);
}

#[tokio::test]
async fn a_duplicate_is_told_busy_or_waits_for_the_first_result() {
    let once = client().await.once(key(), LONG).fingerprint("body");
    let (impatient, mut duplicate) = (once.clone().wait(Duration::ZERO), JoinSet::new());
    let second_run = |_| ready(Ok::<_, Error>("second"));
    let work = async |_| {
        assert_eq!(impatient.run(second_run).await, Err(Error::Busy));
        let once = once.clone();
        duplicate.spawn(async move { once.run(second_run).await });
        sleep(ms(50)).await;
        Ok::<_, Error>("first")
    };
    assert_eq!(once.run(work).await, Ok(Outcome { result: "first".into(), ran: true }));
    assert_eq!(duplicate.join_all().await, [Ok(Outcome { result: "first".into(), ran: false })]);
    assert_eq!(once.fingerprint("another body").run(second_run).await, Err(Error::Mismatch));
}

#[tokio::test]
async fn failed_work_and_a_lapsed_result_are_run_again_under_a_higher_fence() {
    let (once, mut fences) = (client().await.once(key(), ms(1)).lease(10 * LONG), Vec::new());
    for result in [Err(Error::Mismatch), Ok("first"), Ok("second")] {
        let work = |fence| {
            fences.push(fence);
            ready(result.clone())
        };
        assert_eq!(once.run(work).await.map(|outcome| outcome.ran), result.map(|_| true));
        sleep(ms(5)).await;
    }
    assert!(fences.is_sorted_by(|earlier, later| earlier < later));
}

#[tokio::test]
async fn work_that_lost_its_lease_is_cancelled_or_refused() {
    let (client, key) = (client().await, key());
    for takes in [LONG, Duration::ZERO] {
        let work = async |_| {
            delete(&client, &key).await;
            sleep(takes).await;
            Ok::<_, Error>("late")
        };
        let outcome = client.once(&key, LONG).lease(3 * SECOND).run(work).await;
        assert_eq!(outcome, Err(Lost::TakenOver.into()));
        assert_eq!(time_left(&client, &key).await, None);
    }
}

#[tokio::test]
async fn a_key_of_another_kind_is_a_bad_argument_and_is_left_alone() {
    let (client, key) = (client().await, key());
    let reader = client.lock(&key).shared().acquire().await.unwrap();
    assert!(matches!(get_or(&client.cache(&key, LONG), "x").await, Err(Error::BadArgument(_))));
    let once = client.once(&key, LONG).run(|_| ready(Ok::<_, Error>("x"))).await;
    assert!(matches!(once, Err(Error::BadArgument(_))));
    client.flush().await;
    reader.release().await.unwrap();
}
