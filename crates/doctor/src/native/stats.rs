//! `LOCK.STATS`.

use redis::{ConnectionLike, RedisResult};
use serde::Serialize;

use super::Fields;
use crate::Text;

#[derive(Debug, Clone, Default, Serialize)]
pub struct Stats {
    pub grants: u64,
    pub refusals: u64,
    pub releases: u64,
    pub lapses: u64,
    pub breaks: u64,
    pub waiters: u64,
    pub wait: Histogram,
    pub hold: Histogram,
    /// In microseconds. `None` from a server that does not report it.
    pub commit: Option<Histogram>,
    pub contended: Vec<Contended>,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Histogram {
    pub count: u64,
    pub sum: u64,
    /// Each bound, and how many took no longer.
    pub buckets: Vec<(u64, u64)>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Contended {
    pub key: Text,
    pub db: u64,
    pub conflicts: u64,
}

impl Stats {
    /// With up to `contended` of the most contended keys.
    pub fn read(connection: &mut dyn ConnectionLike, contended: usize) -> RedisResult<Self> {
        let reply = redis::cmd("LOCK.STATS").arg("COUNT").arg(contended).query(connection)?;
        let fields = Fields(&reply);
        Ok(Self {
            grants: fields.get("grants")?,
            refusals: fields.get("refusals")?,
            releases: fields.get("releases")?,
            lapses: fields.get("lapses")?,
            breaks: fields.get("breaks")?,
            waiters: fields.get("waiters")?,
            wait: Histogram::read(&Fields(fields.value("wait")?))?,
            hold: Histogram::read(&Fields(fields.value("hold")?))?,
            commit: fields.map("commit", Histogram::read)?,
            contended: fields.maps("contended", |it| {
                let key = it.text("key")?.unwrap_or_default();
                Ok(Contended { key, db: it.get("db")?, conflicts: it.get("conflicts")? })
            })?,
        })
    }
}

impl Histogram {
    fn read(fields: &Fields<'_>) -> RedisResult<Self> {
        Ok(Self {
            count: fields.get("count")?,
            sum: fields.get("sum")?,
            buckets: fields.get("buckets")?,
        })
    }

    /// The least bound that this percentage is within. `None` if there are no durations, or if
    /// too many are past the last bound.
    pub fn percentile(&self, percent: u64) -> Option<u64> {
        let wanted = self.count.saturating_mul(percent).div_ceil(100).max(1);
        self.buckets.iter().find(|(_, count)| *count >= wanted).map(|(bound, _)| *bound)
    }
}
