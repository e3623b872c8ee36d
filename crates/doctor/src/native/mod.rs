//! Typed readers for Leasehold's inspection commands, on RESP2 or RESP3. Durations are in
//! milliseconds, and times in Unix milliseconds. docs/leases.md describes each field.

mod cluster;
mod explain;
mod history;
mod locks;
mod stats;

use redis::{ErrorKind, FromRedisValue, RedisError, RedisResult, Value};

pub use self::cluster::{Cluster, Member};
pub use self::history::{Client, Event, History, State};
pub use self::locks::{Holder, Listing, Lock, Query, Waiter};
pub use self::stats::{Contended, Histogram, Stats};
use crate::Text;

/// A map in a reply.
struct Fields<'a>(&'a Value);

impl<'a> Fields<'a> {
    /// A field that is absent reads as null.
    fn value(&self, name: &str) -> RedisResult<&'a Value> {
        let is_named =
            |key: &Value| matches!(key, Value::BulkString(key) if key == name.as_bytes());
        let mut pairs = self.0.as_map_iter().ok_or_else(|| unexpected("a map"))?;
        Ok(pairs.find(|(key, _)| is_named(key)).map_or(&Value::Nil, |(_, value)| value))
    }

    fn get<T: FromRedisValue>(&self, name: &str) -> RedisResult<T> {
        Ok(T::from_redis_value_ref(self.value(name)?)?)
    }

    fn text(&self, name: &str) -> RedisResult<Option<Text>> {
        Ok(self.get::<Option<Vec<u8>>>(name)?.map(Text))
    }

    /// One of the server's own words, which is made safe all the same.
    fn word(&self, name: &str) -> RedisResult<Option<String>> {
        Ok(self.text(name)?.map(|word| word.to_string()))
    }

    fn map<T>(&self, name: &str, read: Reader<T>) -> RedisResult<Option<T>> {
        unless_null(self.value(name)?, read)
    }

    fn maps<T>(&self, name: &str, read: Reader<T>) -> RedisResult<Vec<T>> {
        let items = self.value(name)?.as_sequence().ok_or_else(|| unexpected("a list"))?;
        items.iter().map(|item| read(&Fields(item))).collect()
    }
}

type Reader<T> = fn(&Fields<'_>) -> RedisResult<T>;

fn unless_null<T>(value: &Value, read: Reader<T>) -> RedisResult<Option<T>> {
    (*value != Value::Nil).then(|| read(&Fields(value))).transpose()
}

fn unexpected(wanted: &str) -> RedisError {
    (ErrorKind::UnexpectedReturnType, "unexpected reply", format!("expected {wanted}")).into()
}
