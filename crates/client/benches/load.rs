//! The load behind `bench/run library`. The arguments are `library|rslock|guards URL SECONDS`.

use std::time::{Duration, Instant};

use leasehold_client::{Client, Guard};
use tokio::task::JoinSet;

const TASKS: usize = 64;
const TTL: Duration = Duration::from_secs(10);
const GUARDS: usize = 100_000;
const GUARD_TASKS: usize = 1000;

#[derive(Clone)]
enum Locks {
    Library(Client),
    Rslock(rslock::LockManager),
}

impl Locks {
    async fn take_and_release(&self, key: &str) {
        match self {
            Self::Library(client) => {
                client.lock(key).ttl(TTL).try_acquire().await.unwrap().release().await.unwrap();
            }
            Self::Rslock(manager) => manager.lock(key, TTL).await.unwrap().release().await,
        }
    }
}

/// Prints the cycles per second of tasks that each have a key to themselves.
async fn cycle(locks: Locks, time: Duration) {
    locks.take_and_release("warm-up").await;
    let (started, mut tasks) = (Instant::now(), JoinSet::new());
    for task in 0..TASKS {
        let (locks, key, mut cycles) = (locks.clone(), format!("lock:{task}"), 0u64);
        tasks.spawn(async move {
            while started.elapsed() < time {
                locks.take_and_release(&key).await;
                cycles += 1;
            }
            cycles
        });
    }
    let cycles: u64 = tasks.join_all().await.into_iter().sum();
    println!("{}", cycles as f64 / started.elapsed().as_secs_f64());
}

/// Prints how many guards were lost, and the most of its lease that any used up, in percent.
async fn hold(client: Client, time: Duration) {
    let mut tasks = JoinSet::new();
    for task in 0..GUARD_TASKS {
        let client = client.clone();
        tasks.spawn(async move {
            let mut guards = Vec::new();
            for number in (task..GUARDS).step_by(GUARD_TASKS) {
                let lock = client.lock(format!("lock:{number}")).ttl(TTL);
                guards.push(lock.try_acquire().await.unwrap());
            }
            guards
        });
    }
    let guards: Vec<_> = tasks.join_all().await.into_iter().flatten().collect();
    let (started, mut least_left) = (Instant::now(), TTL);
    while started.elapsed() < TTL + time {
        least_left = guards.iter().map(Guard::remaining).fold(least_left, Duration::min);
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    // A guard has time left only if the server has confirmed each of its renewals.
    let lost = guards.iter().map(Guard::deadline).filter(Result::is_err).count();
    guards.into_iter().for_each(|guard| _ = guard.detach());
    println!("{lost} {}", 100.0 * (1.0 - least_left.div_duration_f64(TTL)));
}

#[tokio::main]
async fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [workload, url, seconds] = &arguments[..] else {
        return eprintln!("this needs a server: use `bench/run library`");
    };
    let time = Duration::from_secs_f64(seconds.parse().expect("a number of seconds"));
    let connect = async || Client::connect(url).await.unwrap();
    match &**workload {
        "library" => cycle(Locks::Library(connect().await), time).await,
        "rslock" => cycle(Locks::Rslock(rslock::LockManager::new(vec![&**url])), time).await,
        "guards" => hold(connect().await, time).await,
        other => panic!("no such workload: {other}"),
    }
}
