//! Workers contend for leases through clock steps, disconnects, lost replies and power cuts.
//!
//! The checks use only what workers are told, and true time, which neither side's clock affects.

use std::collections::BTreeMap;

use fastrand::Rng;
use leasehold_engine::{ClientKey, Peer};
use leasehold_testkit::{Machine, request};
use leasehold_wal::fake::FakeDisk;

use crate::process::Process;

const WORKERS: usize = 12;
const LIVES_PER_SEED: u32 = 5;

/// Something to contend for.
#[derive(Debug)]
struct Resource {
    command: &'static str,
    keys: &'static [&'static str],
    options: &'static str,
    /// How many may hold it with these same options.
    limit: usize,
}

#[rustfmt::skip]
static RESOURCES: [Resource; 9] = [
    Resource { command: "LOCK.ACQUIRE", keys: &["a"], options: "", limit: 1 },
    Resource { command: "LOCK.ACQUIRE", keys: &["b"], options: "EPHEMERAL", limit: 1 },
    Resource { command: "LOCK.ACQUIRE", keys: &["b"], options: "SHARED", limit: usize::MAX },
    Resource { command: "LOCK.MACQUIRE 2", keys: &["a", "b"], options: "", limit: 1 },
    Resource { command: "LOCK.MACQUIRE 2", keys: &["b", "a"], options: "", limit: 1 },
    Resource { command: "LOCK.ACQUIRE", keys: &["pool"], options: "LIMIT 2", limit: 2 },
    Resource { command: "LOCK.ACQUIRE", keys: &["pool"], options: "LIMIT 2", limit: 2 },
    Resource { command: "ONCE.BEGIN", keys: &["job"], options: "", limit: 1 },
    Resource { command: "CACHE.GET", keys: &["page"], options: "", limit: 1 },
];

impl Resource {
    fn meets(&self, other: &Self) -> bool {
        self.keys.iter().any(|key| other.keys.contains(key))
    }
}

/// A fault put between the workers and the server, to show that the checks can fail.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Bug {
    GateOpensEarly,
    ClockRunsFast,
    TimersNeverFire,
    RequestsOvertake,
    FencesWrap,
    Rewrite(&'static str, &'static str),
}

/// One worker's try at a resource, under one token. Times are true microseconds.
#[derive(Debug, Clone)]
struct Attempt {
    resource: &'static Resource,
    token: u64,
    /// The highest fence that anyone had been given for the resource when this began.
    floor: u64,
    /// Until when the worker may act as the holder.
    held_until: u64,
    is_granted: bool,
    times_asked: u32,
    sent: Option<Sent>,
}

#[derive(Debug, Clone, Copy)]
struct Sent {
    at: u64,
    what: Request,
}

#[derive(Debug, Clone, Copy)]
enum Request {
    Acquire { ttl: u64, wait: u64 },
    Renew { ttl: u64, was_held: bool },
    Release { was_held: bool },
}

#[derive(Default)]
struct Tally {
    grants: u32,
    hand_overs: u32,
    retries: u32,
}

struct World {
    rng: Rng,
    bug: Option<Bug>,
    disk: FakeDisk,
    machine: Machine,
    now: u64,
    attempts: [Option<Attempt>; WORKERS],
    clients: Vec<ClientKey>,
    highest_fences: BTreeMap<&'static str, u64>,
    /// The request that `RequestsOvertake` is holding back.
    delayed: Option<(ClientKey, String)>,
}

type Check = Result<(), String>;

fn require(is_so: bool, fault: &str, detail: impl std::fmt::Debug) -> Check {
    if is_so { Ok(()) } else { Err(format!("{fault}: {detail:?}")) }
}

impl World {
    fn run(seed: u64, bug: Option<Bug>, tally: &mut Tally) -> Check {
        let (rng, disk) = (Rng::with_seed(seed), FakeDisk::new(seed));
        let (machine, now, attempts, clients, highest_fences, delayed) = Default::default();
        let mut world =
            Self { rng, bug, disk, machine, now, attempts, clients, highest_fences, delayed };
        (0..LIVES_PER_SEED).try_for_each(|_| world.live(tally))
    }

    fn live(&mut self, tally: &mut Tally) -> Check {
        self.disk.fail_after(self.rng.u64(..600));
        if let Some(mut process) = Process::recover(&self.disk, &self.machine, &mut self.rng)? {
            self.clients = (0..WORKERS).map(|_| self.connect(&mut process)).collect();
            process.commits_early = self.bug == Some(Bug::GateOpensEarly);
            for _ in 0..20_000 {
                if process.step_storage(&mut self.rng).is_err() {
                    break;
                }
                self.step(&mut process, tally)?;
            }
        }
        (0..WORKERS).for_each(|worker| self.lose_connection(worker));
        self.now += 1000 * Process::die(&self.disk, &mut self.machine, &mut self.rng, 100);
        Ok(())
    }

    fn step(&mut self, process: &mut Process, tally: &mut Tally) -> Check {
        let micros = self.rng.u64(1..4000);
        self.now += micros;
        self.machine.pass_micros(if self.bug == Some(Bug::ClockRunsFast) {
            micros * 5 / 4
        } else {
            micros
        });
        let worker = self.rng.usize(..WORKERS);
        match self.rng.u8(..100) {
            0 => self.machine.step_wall_clock(self.rng.i64(-1000..1000)),
            1..4 => {
                self.lose_connection(worker);
                process.node.handle_disconnect(self.clients[worker]);
                self.clients[worker] = self.connect(process);
            }
            4..50 => self.act(process, worker),
            _ => {}
        }
        if self.bug != Some(Bug::TimersNeverFire) {
            process.node.handle_turn(|| self.machine.now);
        }
        process.take_log_requests(|_, _| {});

        let mut granted = Vec::new();
        for (client, reply) in process.take_replies() {
            let worker = self.clients.iter().position(|own| *own == client).expect("a worker's");
            granted.extend(self.receive(worker, &reply)?);
        }
        for (attempt, asked_at) in granted {
            tally.grants += 1;
            tally.hand_overs += u32::from(self.now - asked_at > 50_000);
            tally.retries += u32::from(attempt.times_asked > 1);
            self.check_grant(&attempt, asked_at)?;
        }
        if process.is_settled() && self.delayed.is_none() {
            self.check_waiters(process)
        } else {
            Ok(())
        }
    }

    fn connect(&self, process: &mut Process) -> ClientKey {
        process.node.handle_connect(Peer::default(), self.machine.now).unwrap()
    }

    /// Any reply is lost. The worker will ask again with the same token.
    fn lose_connection(&mut self, worker: usize) {
        self.delayed.take_if(|(client, _)| *client == self.clients[worker]);
        self.attempts[worker].take_if(|attempt| {
            let was_releasing =
                matches!(attempt.sent.take(), Some(Sent { what: Request::Release { .. }, .. }));
            was_releasing || attempt.resource.options == "EPHEMERAL"
        });
    }

    fn act(&mut self, process: &mut Process, worker: usize) {
        let (rng, now) = (&mut self.rng, self.now);
        let attempt = self.attempts[worker].get_or_insert_with(|| {
            let resource = &RESOURCES[rng.usize(..RESOURCES.len())];
            let floor = *self.highest_fences.entry(resource.keys[0]).or_default();
            Attempt {
                resource,
                token: now,
                floor,
                held_until: 0,
                is_granted: false,
                times_asked: 0,
                sent: None,
            }
        });
        let (Resource { command, keys, options, .. }, token) = (attempt.resource, attempt.token);
        let (ttl, was_held) = (rng.u64(20..300), now < attempt.held_until);
        let (what, mut line) = match rng.u8(..8) {
            _ if attempt.sent.is_some() => return,
            _ if !attempt.is_granted => {
                attempt.times_asked += 1;
                let (wait, keys) = ([0, 30, 400, 10_000][rng.usize(..4)], keys.join(" "));
                (
                    Request::Acquire { ttl, wait },
                    format!("{command} {keys} {token} {ttl} WAIT {wait} {options}"),
                )
            }
            0 if keys.len() == 1 => {
                attempt.held_until = attempt.held_until.min(now + 1000 * ttl);
                (Request::Renew { ttl, was_held }, format!("LOCK.RENEW {} {token} {ttl}", keys[0]))
            }
            1..3 => {
                attempt.held_until = 0;
                (Request::Release { was_held }, format!("LOCK.RELEASE {} {token}", keys[0]))
            }
            _ => return,
        };
        attempt.sent = Some(Sent { at: now, what });

        if let Some(Bug::Rewrite(from, to)) = self.bug {
            line = line.replace(from, to);
        }
        let sending = (self.clients[worker], line);
        if self.bug == Some(Bug::RequestsOvertake)
            && self.delayed.is_none()
            && matches!(what, Request::Acquire { .. })
        {
            self.delayed = Some(sending);
            return;
        }
        for (client, line) in [sending].into_iter().chain(self.delayed.take()) {
            process.node.handle_input(client, &request(&line), || self.machine.now);
        }
    }

    /// Returns a grant, with the time at which it was asked for.
    fn receive(&mut self, worker: usize, reply: &str) -> Result<Option<(Attempt, u64)>, String> {
        let mut attempt = self.attempts[worker].take().expect("a reply answers a request");
        let Sent { at, what } = attempt.sent.take().expect("a request has one reply");
        require(!reply.starts_with('-'), "an error", reply)?;
        let ttl = match what {
            Request::Release { was_held } | Request::Renew { was_held, .. } if reply == "0" => {
                return require(!was_held, "a lease ended early", attempt).map(|()| None);
            }
            Request::Release { .. } => return Ok(None),
            Request::Renew { ttl, .. } => {
                self.attempts[worker] = Some(Attempt { held_until: at + 1000 * ttl, ..attempt });
                return Ok(None);
            }
            Request::Acquire { .. } if matches!(reply, "nil" | "[\"busy\", nil]") => {
                return Ok(None);
            }
            Request::Acquire { ttl, .. } => ttl,
        };
        // A lock's reply has a fence and a validity, a run's has a fence, and a fill's has neither.
        let mut numbers =
            reply.split(['[', ']', ',', ' ']).filter_map(|word| word.parse::<u64>().ok());
        let (fence, valid) = (numbers.next(), numbers.next().unwrap_or(ttl));
        (attempt.is_granted, attempt.held_until) = (true, at + 1000 * valid);
        if let Some(fence) = fence {
            self.check_fence(
                &attempt,
                if self.bug == Some(Bug::FencesWrap) { fence % 64 } else { fence },
            )?;
        }
        self.attempts[worker] = Some(attempt.clone());
        Ok(Some((attempt, at)))
    }

    fn check_fence(&mut self, attempt: &Attempt, fence: u64) -> Check {
        // Replies that pass the gate together come in any order, but a sole holder's is the latest.
        let is_latest = attempt.resource.limit == 1 && self.now < attempt.held_until;
        attempt.resource.keys.iter().try_for_each(|key| {
            let highest = self.highest_fences.entry(key).or_default();
            let floor = if is_latest { *highest } else { attempt.floor };
            *highest = fence.max(*highest);
            require(fence > floor, "a fence did not rise", (fence, floor, attempt))
        })
    }

    fn check_grant(&self, granted: &Attempt, asked_at: u64) -> Check {
        let resource = granted.resource;
        let others = || {
            self.attempts
                .iter()
                .flatten()
                .filter(|it| it.token != granted.token && it.resource.meets(resource))
        };
        if self.now < granted.held_until {
            let holders: Vec<_> = others().filter(|other| self.now < other.held_until).collect();
            let may_share =
                |other: &&Attempt| resource.limit > 1 && other.resource.options == resource.options;
            require(holders.iter().all(may_share), "holders overlap", (granted, &holders))?;
            require(holders.len() < resource.limit, "a limit was passed", (granted, &holders))?;
        }
        // One who asks again may have been granted the lease the first time.
        let overtaken = others().find(|other| {
            granted.times_asked == 1 && other.waiting().is_some_and(|(at, _)| at < asked_at)
        });
        require(overtaken.is_none(), "a waiter was overtaken", (granted, overtaken))
    }

    fn check_waiters(&self, process: &Process) -> Check {
        let waiters = || self.attempts.iter().flatten().filter_map(|it| Some((it.waiting()?, it)));
        let late = waiters().find(|((at, wait), _)| self.now > at + 1000 * (wait + 2));
        require(late.is_none(), "a waiter was forgotten", late)?;
        let Some((_, first)) = waiters().min_by_key(|((at, _), _)| *at) else { return Ok(()) };
        let stored = process.node.engine().dump();
        let is_taken = |key| stored.iter().any(|line| line.split(' ').nth(1) == Some(key));
        require(first.resource.keys.iter().copied().any(is_taken), "a waiter was forgotten", first)
    }
}

impl Attempt {
    /// When it asked, and for how many milliseconds it will wait.
    fn waiting(&self) -> Option<(u64, u64)> {
        let Sent { at, what: Request::Acquire { wait, .. } } = self.sent? else { return None };
        Some((at, wait))
    }
}

#[test]
fn leases_are_exclusive_fenced_fair_and_live() {
    let mut tally = Tally::default();
    for seed in 0..crate::seeds() {
        World::run(seed, None, &mut tally).unwrap_or_else(|fault| panic!("seed {seed}: {fault}"));
    }
    for count in [tally.grants, tally.hand_overs, tally.retries] {
        assert!(u64::from(count) > 5 * crate::seeds(), "some kind of grant was hardly tried");
    }
}

#[test]
fn each_check_catches_a_planted_bug() {
    for (bug, fault) in [
        (Bug::GateOpensEarly, "a lease ended early"),
        (Bug::ClockRunsFast, "holders overlap"),
        (Bug::Rewrite("EPHEMERAL", "SHARED"), "holders overlap"),
        (Bug::Rewrite("LIMIT 2", "LIMIT 3"), "a limit was passed"),
        (Bug::FencesWrap, "a fence did not rise"),
        (Bug::RequestsOvertake, "a waiter was overtaken"),
        (Bug::TimersNeverFire, "a waiter was forgotten"),
    ] {
        let run = |seed| World::run(seed, Some(bug), &mut Tally::default()).err();
        let found: Vec<_> = (0..40)
            .filter_map(run)
            .map(|text| text.split(':').next().unwrap().to_owned())
            .collect();
        assert!(found.iter().any(|name| name == fault), "{bug:?} was caught only as {found:?}");
    }
}
