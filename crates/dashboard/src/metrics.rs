//! `/metrics`. Every node reports on itself, and only the leader on keys and locks, so that a sum
//! over a cluster's nodes counts nothing twice. No key is ever a label.

use std::fmt;

use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use leasehold_doctor::native::{Cluster, Histogram, Stats};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge};
use prometheus_client::registry::Registry;
use redis::RedisResult;

use crate::backend::{Info, Login, is_leader};
use crate::failure::Result;
use crate::link::Link;
use crate::routes::Shared;

/// A metric, the field of INFO that it repeats, its type and its help.
#[rustfmt::skip]
const FROM_INFO: [(&str, &str, MetricType, &str); 13] = [
    ("uptime_seconds", "uptime_in_seconds", Gauge, "Time since this node started."),
    ("clients", "connected_clients", Gauge, "Open connections."),
    ("max_clients", "maxclients", Gauge, "The most connections allowed."),
    ("memory_bytes", "used_memory", Gauge, "Memory that keys and values take."),
    ("max_memory_bytes", "maxmemory", Gauge, "The cap on that memory."),
    ("commands", "total_commands_processed", Counter, "Commands run."),
    ("received_bytes", "total_net_input_bytes", Counter, "Bytes from clients."),
    ("sent_bytes", "total_net_output_bytes", Counter, "Bytes to clients."),
    ("rejected_connections", "rejected_connections", Counter, "Connections past max-clients."),
    ("evicted_clients", "evicted_clients", Counter, "Connections closed for their memory."),
    ("evicted_keys", "evicted_keys", Counter, "Cache entries evicted."),
    ("log_records", "log_records", Counter, "Records logged."),
    ("snapshots", "snapshots", Counter, "Snapshots taken."),
];

#[derive(Debug)]
struct Sample {
    info: Info,
    cluster: Option<Cluster>,
    /// Only a leader or a standalone server has them.
    stats: Option<Stats>,
}

pub async fn scrape(site: Shared, login: Login) -> Result<impl IntoResponse> {
    let is_cluster = site.backend.is_cluster();
    let sample = site.backend.query(login, move |link| Ok(Sample::take(link, is_cluster)?)).await?;
    let (mut registry, mut body) = (Registry::with_prefix("leasehold"), String::new());
    registry.register_collector(Box::new(sample));
    text::encode(&mut body, &registry).expect("a string takes any text");
    Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], body))
}

impl Sample {
    fn take(mut link: Link, is_cluster: bool) -> RedisResult<Self> {
        let info = Info::read(&mut link)?;
        let cluster = is_cluster.then(|| Cluster::read(&mut link)).transpose()?;
        let stats = is_leader(&mut link)?.then(|| Stats::read(&mut link, 1)).transpose()?;
        // If it stood down just then, they are its successor's.
        let stats = if is_leader(&mut link)? { stats } else { None };
        Ok(Self { info, cluster, stats })
    }
}

impl Collector for Sample {
    fn encode(&self, encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let mut out = Output(encoder);
        out.0
            .encode_descriptor("build", "The server's version.", None, MetricType::Info)?
            .encode_info(&[("version", env!("CARGO_PKG_VERSION"))])?;
        for (name, field, kind, help) in FROM_INFO {
            self.info.number(field).map_or(Ok(()), |value| out.number(name, kind, value, help))?;
        }
        out.number(
            "leader",
            Gauge,
            self.stats.is_some().into(),
            "1 if this node leads, or stands alone.",
        )?;
        if let Some(Cluster { term, leader, members, node }) = &self.cluster {
            let reachable = members.iter().filter(|it| it.reachable).count();
            let record = members.iter().find(|it| it.id == *node).map_or(0, |it| it.record);
            out.number(
                "cluster_has_leader",
                Gauge,
                leader.is_some().into(),
                "1 if this node knows a leader.",
            )?;
            out.number("cluster_term", Gauge, *term, "The Raft term.")?;
            out.number("cluster_members", Gauge, members.len() as u64, "Nodes in the cluster.")?;
            out.number("cluster_reachable_members", Gauge, reachable as u64, "Those that answer.")?;
            out.number(
                "cluster_applied_record",
                Gauge,
                record,
                "The last record that this node applied.",
            )?;
        }
        let Some(stats) = &self.stats else { return Ok(()) };
        let keys = self.info.databases().iter().map(|(_, keys)| keys).sum();
        out.number("keys", Gauge, keys, "Keys in all databases.")?;
        out.number("lock_waiters", Gauge, stats.waiters, "Requests in a queue.")?;
        out.number("lock_grants", Counter, stats.grants, "Locks taken.")?;
        out.number("lock_refusals", Counter, stats.refusals, "Attempts turned away.")?;
        out.number("lock_releases", Counter, stats.releases, "Locks that a client ended.")?;
        out.number("lock_lapses", Counter, stats.lapses, "Locks that ran out.")?;
        out.number("lock_breaks", Counter, stats.breaks, "Locks that LOCK.BREAK removed.")?;
        out.histogram("lock_wait_seconds", &stats.wait, 1e3, "Time in a queue.")?;
        out.histogram("lock_hold_seconds", &stats.hold, 1e3, "Time from a grant to its end.")?;
        stats.commit.iter().try_for_each(|it| {
            out.histogram("commit_seconds", it, 1e6, "Time to make a record durable.")
        })
    }
}

struct Output<'a>(DescriptorEncoder<'a>);

impl Output<'_> {
    fn number(&mut self, name: &str, kind: MetricType, value: u64, help: &str) -> fmt::Result {
        let mut metric = self.0.encode_descriptor(name, help, None, kind)?;
        match kind {
            Counter => metric.encode_counter::<NoLabelSet, _, u64>(&value, None),
            _ => metric.encode_gauge(&value),
        }
    }

    fn histogram(
        &mut self,
        name: &str,
        times: &Histogram,
        per_second: f64,
        help: &str,
    ) -> fmt::Result {
        // The encoder wants each bucket's own count, where the server's are running totals.
        let totals = times.buckets.iter().map(|&(bound, total)| (bound as f64 / per_second, total));
        let buckets: Vec<_> = totals
            .chain([(f64::INFINITY, times.count)])
            .scan(0, |below, (bound, total)| Some((bound, total - std::mem::replace(below, total))))
            .collect();
        let mut metric = self.0.encode_descriptor(name, help, None, MetricType::Histogram)?;
        metric.encode_histogram::<NoLabelSet>(
            times.sum as f64 / per_second,
            times.count,
            &buckets,
            None,
        )
    }
}
