//! The settings of Redis or Valkey that can lose a lock.

use std::collections::HashMap;

use redis::{ConnectionLike, InfoDict, RedisResult};
use serde::Serialize;

use crate::{Finding, Problem, Text};

#[derive(Debug, Clone, Default, Serialize)]
pub struct Checkup {
    /// Its product and version.
    pub server: Text,
    pub findings: Vec<Finding>,
    /// What could not be checked, and why.
    pub unchecked: Vec<String>,
}

/// Leasehold has none of these settings, and gets no findings.
pub fn check_settings(connection: &mut dyn ConnectionLike) -> RedisResult<Checkup> {
    let mut checkup = Checkup::default();
    let info: InfoDict = match redis::cmd("INFO").query(connection) {
        Err(error) if error.code().is_some() => {
            checkup.server = "the server".into();
            checkup.unchecked.push("Its settings, since it refuses INFO.".into());
            return Ok(checkup);
        }
        other => other?,
    };
    let field = |name: &str| info.get::<String>(name).unwrap_or_default();
    let product = ["Leasehold", "Valkey", "Redis"]
        .into_iter()
        .map(|name| (name, field(&format!("{}_version", name.to_lowercase()))))
        .find(|(_, version)| !version.is_empty());
    let (product, version) = product.unwrap_or_else(|| ("the", "server".into()));
    checkup.server = Text::from(&format!("{product} {version}"));
    if product == "Leasehold" {
        return Ok(checkup);
    }

    let mut found = |problem, setting: String| {
        checkup.findings.push(Finding::new(problem, Text::from(&setting), 1));
    };
    if field("aof_enabled") == "0" {
        found(Problem::NotDurable, "appendonly no".into());
    } else {
        // Hosted servers often hide CONFIG.
        for (name, safe) in [("appendfsync", "always"), ("no-appendfsync-on-rewrite", "no")] {
            let reply = redis::cmd("CONFIG").arg("GET").arg(name).query(connection);
            match reply.ok().and_then(|mut it: HashMap<String, String>| it.remove(name)) {
                Some(value) if value == safe => {}
                Some(value) => found(Problem::NotDurable, format!("{name} {value}")),
                None => {
                    checkup.unchecked.push(format!("{name}, since CONFIG GET does not give it."))
                }
            }
        }
    }
    let policy = field("maxmemory_policy");
    if !["", "noeviction"].contains(&&*policy) && field("maxmemory") != "0" {
        found(Problem::Evictable, format!("maxmemory-policy {policy}"));
    }
    if field("role") == "slave" {
        found(Problem::AsyncReplication, "role replica".into());
    } else if let Some(replicas @ 1..) = info.get("connected_slaves") {
        found(Problem::AsyncReplication, crate::plural(replicas, "replica"));
    }
    if field("cluster_enabled") == "1" {
        checkup.unchecked.push("The cluster's other nodes. Watch each primary in turn.".into());
    }
    Ok(checkup)
}
