//! Each operation as a request: a native command for Leasehold, and a script for Redis. The two
//! reply alike, so nothing outside this file needs to know which it has.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::Duration;

use redis::cluster_routing::Slot;
use redis::{Cmd, ToRedisArgs};
use sha2::{Digest, Sha256};

use crate::clock::millis;
use crate::lease::Terms;
use crate::lock::Mode;
use crate::transport::Request;
use crate::{Error, Result};

/// What a client found at its address. Valkey counts as Redis.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Backend {
    /// One Leasehold server, or a cluster of them.
    Leasehold,
    Redis,
    RedisSentinel,
    RedisCluster,
}

struct Script {
    source: &'static str,
    hash: String,
}

/// A script, after the parts that it needs. Redis defines a part's functions anew on each call.
macro_rules! script {
    ($file:literal) => {
        script!($file, "numbers", "fence", "layouts")
    };
    ($file:literal, $($part:literal),+) => {{
        const SOURCE: &str = concat!(
            $(include_str!(concat!("scripts/parts/", $part, ".lua")),)+
            include_str!(concat!("scripts/", $file))
        );
        static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script {
            source: SOURCE,
            hash: redis::Script::new(SOURCE).get_hash().into(),
        });
        &*SCRIPT
    }};
}

impl Script {
    fn call(&self, counter: Option<&str>, terms: &Terms, rest: impl ToRedisArgs) -> Request {
        let mut call = command("EVALSHA");
        call.arg(&self.hash).arg(terms.keys.len() + usize::from(counter.is_some())).arg(counter);
        call.arg(&*terms.keys).arg(&terms.token).arg(rest);
        Request::Script(call, self.source)
    }
}

/// With room for a usual request, so that building it does not reallocate.
fn command(name: &str) -> Cmd {
    let mut command = Cmd::with_capacity(8, 192);
    command.arg(name);
    command
}

fn native(name: &str, key: &[u8], terms: &Terms, rest: impl ToRedisArgs) -> Cmd {
    let mut call = command(name);
    call.arg(key).arg(&terms.token).arg(rest);
    call
}

fn settle_by_script(terms: &Terms, ttl: Option<u64>) -> Request {
    script!("settle.lua", "when_full", "release_first", "numbers", "layouts").call(None, terms, ttl)
}

fn waiting(wait: Duration) -> Option<(&'static str, u64)> {
    (!wait.is_zero()).then(|| ("WAIT", millis(wait)))
}

impl Backend {
    /// Whether a request can wait on the server. Otherwise the client polls.
    pub(crate) fn has_queues(self) -> bool {
        self == Self::Leasehold
    }

    pub(crate) fn check_together(self, keys: &[Vec<u8>]) -> Result<()> {
        let is_split = |pair: &[Vec<u8>]| Slot::for_key(&pair[0]) != Slot::for_key(&pair[1]);
        if self == Self::RedisCluster && keys.windows(2).any(is_split) {
            let advice = "Redis Cluster can lock keys together only in one slot. Give them a \
                          common hash tag, as in {account}:1 and {account}:2";
            return Err(Error::BadArgument(advice.into()));
        }
        Ok(())
    }

    /// Replies with the fence and perhaps the validity, or with null.
    pub(crate) fn acquire(self, terms: &Terms, mode: Mode, label: &str, wait: Duration) -> Request {
        let ttl = millis(terms.ttl);
        if self != Self::Leasehold {
            let counter = Some(self.fence_counter(terms));
            return match mode {
                Mode::Exclusive => script!("exclusive.lua", "fence").call(counter, terms, ttl),
                Mode::Shared => script!("shared.lua").call(counter, terms, (ttl, 0)),
                Mode::Limit(limit) => script!("shared.lua").call(counter, terms, (ttl, limit)),
            };
        }
        let mut call = match &*terms.keys {
            [key] => native("LOCK.ACQUIRE", key, terms, ttl),
            keys => {
                command("LOCK.MACQUIRE").arg(keys.len()).arg(keys).arg((&terms.token, ttl)).take()
            }
        };
        call.arg(waiting(wait)).arg((!label.is_empty()).then_some(("LABEL", label)));
        match mode {
            Mode::Exclusive => {}
            Mode::Shared => _ = call.arg("SHARED"),
            Mode::Limit(limit) => _ = call.arg(("LIMIT", limit)),
        }
        Request::Command(call)
    }

    /// Renews for `ttl`, or releases without one. Replies with a 1 or a 0, or with one for each key.
    pub(crate) fn settle(self, terms: &Terms, ttl: Option<Duration>) -> Request {
        let (name, ttl) =
            (if ttl.is_some() { "LOCK.RENEW" } else { "LOCK.RELEASE" }, ttl.map(millis));
        match (self, &*terms.keys) {
            (Self::Leasehold, [key]) => Request::Command(native(name, key, terms, ttl)),
            (Self::Leasehold, keys) => {
                let mut batch = redis::pipe();
                keys.iter().for_each(|key| _ = batch.add_command(native(name, key, terms, ttl)));
                Request::Batch(batch)
            }
            (_, [_]) if terms.is_plain && ttl.is_none() => {
                Request::Unlock(terms.clone(), |terms| settle_by_script(terms, None))
            }
            _ => settle_by_script(terms, ttl),
        }
    }

    pub(crate) fn cache_get(self, terms: &Terms, wait: Duration) -> Request {
        let lease = millis(terms.ttl);
        if self != Self::Leasehold {
            return script!("cache_get.lua").call(None, terms, lease);
        }
        Request::Command(native("CACHE.GET", &terms.keys[0], terms, (lease, waiting(wait))))
    }

    pub(crate) fn cache_fill(self, terms: &Terms, value: &[u8], times: [Duration; 2]) -> Request {
        let [fresh, stale] = times.map(millis);
        if self != Self::Leasehold {
            return script!("cache_fill.lua").call(None, terms, (value, fresh, stale));
        }
        Request::Command(native(
            "CACHE.FILL",
            &terms.keys[0],
            terms,
            (value, fresh, "STALE", stale),
        ))
    }

    pub(crate) fn once_begin(self, terms: &Terms, fingerprint: &[u8], wait: Duration) -> Request {
        let lease = millis(terms.ttl);
        if self != Self::Leasehold {
            let (counter, digest) = (Some(self.fence_counter(terms)), Sha256::digest(fingerprint));
            return script!("once_begin.lua").call(counter, terms, (lease, &digest[..]));
        }
        let rest = (lease, "FINGERPRINT", fingerprint, waiting(wait));
        Request::Command(native("ONCE.BEGIN", &terms.keys[0], terms, rest))
    }

    pub(crate) fn once_finish(self, terms: &Terms, result: &[u8], keep: Duration) -> Request {
        if self != Self::Leasehold {
            return script!("once_finish.lua").call(None, terms, (result, millis(keep)));
        }
        Request::Command(native("ONCE.FINISH", &terms.keys[0], terms, (result, millis(keep))))
    }

    /// Replies with a description or null, or else with the key's `PTTL`.
    pub(crate) fn inspect(self, key: &[u8]) -> Request {
        let name = if self == Self::Leasehold { "LOCK.INFO" } else { "PTTL" };
        Request::Command(command(name).arg(key).take())
    }

    /// A counter for each lock would never be cleaned up. A script in a cluster can reach only one
    /// slot, so there each slot has a counter.
    fn fence_counter(self, terms: &Terms) -> &'static str {
        static BY_SLOT: LazyLock<HashMap<Slot, String>> = LazyLock::new(|| {
            let (mut counters, mut tag) = (HashMap::new(), 0u32);
            while counters.len() < 16_384 {
                let slot = Slot::for_key(tag.to_string());
                counters.entry(slot).or_insert_with(|| format!("leasehold:fence:{{{tag}}}"));
                tag += 1;
            }
            counters
        });
        match self {
            Self::RedisCluster => &BY_SLOT[&Slot::for_key(&terms.keys[0])],
            _ => "leasehold:fence",
        }
    }
}
