//! Who holds a lock.

use std::collections::HashMap;
use std::time::Duration;

use redis::{FromRedisValue, Value, from_redis_value};

use crate::{Client, Result};

/// What the server knows of a held lock. Redis knows only the time left.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct LockInfo {
    /// Until the last lease ends, or `None` if the key never expires.
    pub time_left: Option<Duration>,
    /// In order of fence. It is empty on Redis.
    pub holders: Vec<Holder>,
    /// The length of the queue, where there is one.
    pub waiters: Option<usize>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Holder {
    pub label: Option<String>,
    pub fence: u64,
    /// `None` if a Redis command took the lock.
    pub age: Option<Duration>,
    pub time_left: Option<Duration>,
}

type Fields = HashMap<String, Value>;

fn take<T: FromRedisValue>(fields: &mut Fields, name: &str) -> Result<T> {
    Ok(from_redis_value(fields.remove(name).unwrap_or(Value::Nil))?)
}

fn read_holder(mut fields: Fields) -> Result<Holder> {
    let label: Option<Vec<u8>> = take(&mut fields, "label")?;
    Ok(Holder {
        label: label.map(|bytes| String::from_utf8_lossy(&bytes).into()),
        fence: take(&mut fields, "fence")?,
        age: take::<Option<_>>(&mut fields, "age")?.map(Duration::from_millis),
        time_left: take::<Option<_>>(&mut fields, "ttl")?.map(Duration::from_millis),
    })
}

impl Client {
    /// Describes a lock, or gives `None` if it is free.
    #[tracing::instrument(level = "debug", skip_all)]
    pub async fn inspect(&self, key: impl AsRef<[u8]>) -> Result<Option<LockInfo>> {
        let request = self.backend().inspect(key.as_ref());
        Ok(match self.shared.transport.send(&request, self.limits()).await?.value {
            Value::Nil | Value::Int(-2) => None,
            Value::Int(millis) => {
                let time_left = u64::try_from(millis).ok().map(Duration::from_millis);
                Some(LockInfo { time_left, holders: Vec::new(), waiters: None })
            }
            description => {
                let mut fields = from_redis_value(description)?;
                let holders = take::<Vec<Fields>>(&mut fields, "holders")?.into_iter();
                let holders = holders.map(read_holder).collect::<Result<Vec<_>>>()?;
                let time_left = holders.iter().filter_map(|holder| holder.time_left).max();
                let waiters = Some(take::<Vec<Value>>(&mut fields, "waiters")?.len());
                Some(LockInfo { time_left, holders, waiters })
            }
        })
    }
}
