//! INFO. Fields that clients read keep their Redis names.

use std::fmt::{Display, Write as _};

use super::cluster::is_master;
use super::prelude::*;
use crate::host::Topic;

type Section = fn(&Call<'_>, &mut Fields);

const SECTIONS: [(&str, Section); 8] = [
    ("Server", server),
    ("Clients", clients),
    ("Memory", memory),
    ("Persistence", persistence),
    ("Stats", stats),
    ("Replication", replication),
    ("Cluster", |_, fields| fields.add("cluster_enabled", 0)),
    ("Keyspace", keyspace),
];

#[derive(Default)]
struct Fields(String);

impl Fields {
    fn add(&mut self, name: impl Display, value: impl Display) {
        _ = write!(self.0, "{name}:{value}\r\n");
    }

    fn add_size(&mut self, name: &str, bytes: usize) {
        self.add(name, bytes);
        let power = (bytes.max(1).ilog2() / 10).min(4);
        let (amount, unit) = (bytes as f64 / 1024f64.powi(power as i32), b"BKMGT"[power as usize]);
        self.add(format_args!("{name}_human"), format_args!("{amount:.2}{}", char::from(unit)));
    }
}

/// `INFO [section ...]`
pub(super) fn info(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let asked = |name: &str| args[1..].iter().any(|arg| arg.eq_ignore_ascii_case(name.as_bytes()));
    let all = args.len() == 1 || ["default", "all", "everything"].into_iter().any(asked);
    let mut fields = Fields::default();
    for (title, section) in SECTIONS.iter().filter(|(title, _)| all || asked(title)) {
        let gap = if fields.0.is_empty() { "" } else { "\r\n" };
        _ = write!(fields.0, "{gap}# {title}\r\n");
        section(cx, &mut fields);
    }
    cx.out.verbatim(*b"txt", fields.0.as_bytes());
    Ok(())
}

fn server(cx: &Call<'_>, fields: &mut Fields) {
    let identity = &cx.host.settings.identity;
    let (run_id, process_id, port) = match cx.host.sessions[cx.client].gateway.as_deref() {
        Some(dialled) => (&dialled.run_id, dialled.process_id, dialled.port),
        None => (&identity.run_id, identity.process_id, identity.port),
    };
    let uptime = cx.keys.now.server.millis_since(cx.host.started_at) / 1000;
    fields.add("redis_version", crate::REDIS_VERSION);
    fields.add("server_name", "leasehold");
    fields.add("leasehold_version", crate::VERSION);
    fields.add("redis_mode", "standalone");
    fields.add("os", format_args!("{} {}", std::env::consts::OS, std::env::consts::ARCH));
    fields.add("arch_bits", usize::BITS);
    fields.add("process_id", process_id);
    fields.add("run_id", run_id);
    fields.add("tcp_port", port);
    fields.add("server_time_usec", cx.keys.now.wall_micros);
    fields.add("uptime_in_seconds", uptime);
    fields.add("uptime_in_days", uptime / 86_400);
}

fn clients(cx: &Call<'_>, fields: &mut Fields) {
    fields.add("connected_clients", cx.host.sessions.len());
    fields.add("maxclients", cx.host.settings.max_clients);
    fields.add("blocked_clients", cx.host.timeouts.len());
    fields.add("tracking_clients", cx.host.tracking.counts().0);
}

fn memory(cx: &Call<'_>, fields: &mut Fields) {
    fields.add_size("used_memory", cx.keys.memory.used());
    fields.add_size("maxmemory", cx.host.settings.max_memory);
    fields.add("maxmemory_policy", "noeviction");
    fields.add("mem_clients_normal", cx.host.counters.client_memory);
    if let Some((scripts, bytes)) = cx.scripts.as_ref().map(|scripts| scripts.usage()) {
        fields.add_size("used_memory_lua", bytes);
        fields.add("number_of_cached_scripts", scripts);
    }
}

fn persistence(cx: &Call<'_>, fields: &mut Fields) {
    let counters = &cx.host.counters;
    fields.add("loading", 0);
    fields.add("aof_enabled", u8::from(cx.host.settings.durable));
    fields.add("log_records", counters.log_records);
    fields.add("snapshots", counters.snapshots);
    fields.add("snapshot_in_progress", u8::from(counters.snapshot_in_progress));
    fields.add("last_fence", cx.keys.last_fence.0);
}

fn stats(cx: &Call<'_>, fields: &mut Fields) {
    let counters = &cx.host.counters;
    fields.add("total_connections_received", cx.host.sessions.total_connected);
    fields.add("total_commands_processed", cx.host.commands_run);
    fields.add("total_net_input_bytes", counters.bytes_in);
    fields.add("total_net_output_bytes", counters.bytes_out);
    fields.add("rejected_connections", counters.rejected_connections);
    fields.add("expired_keys", cx.keys.lapsed_keys);
    fields.add("pubsub_channels", cx.host.pubsub.of(Topic::Channel).len());
    fields.add("pubsub_patterns", cx.host.pubsub.of(Topic::Pattern).len());
    fields.add("tracking_total_keys", cx.host.tracking.counts().1);
    fields.add("evicted_keys", cx.keys.evicted_keys);
    fields.add("evicted_clients", counters.evicted_clients);
}

fn replication(cx: &Call<'_>, fields: &mut Fields) {
    let (is_master, directory) = (is_master(cx), &cx.host.directory);
    let master = directory.master();
    fields.add("role", if is_master { "master" } else { "slave" });
    if !is_master {
        fields.add("master_host", master.map_or("?", |master| master.host));
        fields.add("master_port", master.map_or(0, |master| master.port));
        fields.add("master_link_status", if directory.is_up() { "up" } else { "down" });
        fields.add("slave_read_only", 0);
    }
    let replicas = directory.replicas().filter(|it| is_master && it.member.is_reachable);
    fields.add("connected_slaves", replicas.clone().count());
    for (at, it) in replicas.enumerate() {
        let (ip, port, offset) = (it.host, it.port, it.member.seq);
        let line = format!("ip={ip},port={port},state=online,offset={offset},lag=0");
        fields.add(format_args!("slave{at}"), line);
    }
    fields.add("master_repl_offset", master.map_or(0, |master| master.member.seq));
}

fn keyspace(cx: &Call<'_>, fields: &mut Fields) {
    for db in DbId::all().filter(|db| cx.keys.len(*db) > 0) {
        let (keys, expires) = (cx.keys.len(db), cx.keys.expiring(db));
        let counts = format!("keys={keys},expires={expires},avg_ttl=0");
        fields.add(format_args!("db{}", db.index()), counts);
    }
}
