//! Writes keys so that none is ever seen in part, or without its TTL.
//!
//! A string takes one SET. A collection is built as a draft under a private name, which expires by
//! itself if the import is killed, and is then renamed into place.

use anyhow::{Result, anyhow};
use redis::{Pipeline, Value, cmd, pipe};

use super::key::{Contents, Key, Kind, Lifetime, Outcome, Skip};
use super::link::Link;
use crate::remote::Remote;

const PUBLISH: &str = include_str!("publish.lua");

/// How long a draft outlives its latest piece.
const DRAFT_MILLIS: u64 = 120_000;

pub struct Destination {
    pub link: Link,
    draft: String,
    replace: bool,
}

impl Destination {
    pub fn open(remote: &Remote, replace: bool) -> Result<Self> {
        let id = getrandom::u64().map_err(|error| anyhow!("no random source: {error}"))?;
        let link = Link::open(remote, "the destination")?;
        Ok(Self { link, draft: format!("leasehold:import:{id:016x}"), replace })
    }

    /// Whether `other` leads to the same data. Unlike an address or a run id, a key that is written
    /// here and looked for there sees through proxies and through a cluster's other nodes.
    pub fn is_behind(&mut self, other: &mut Link) -> Result<bool> {
        if other.select(self.link.named_database.unwrap_or(0))?.is_err() {
            return Ok(false);
        }
        self.link.call::<()>(cmd("SET").arg(&self.draft).arg("").arg("PX").arg(DRAFT_MILLIS))?;
        let seen = other.call(cmd("EXISTS").arg(&self.draft));
        self.discard_draft()?;
        seen
    }

    /// Whether a key of this name is here to stay, so that reading the source's would be wasted.
    pub fn keeps(&mut self, name: &[u8]) -> Result<bool> {
        Ok(!self.replace && self.link.exchange(pipe().cmd("EXISTS").arg(name))? == [Value::Int(1)])
    }

    pub fn write_whole(&mut self, keys: &[(&Key, Contents)]) -> Result<Vec<Outcome>> {
        let (mut writes, mut counts) = (pipe(), Vec::new());
        for (key, Contents { words, lifetime }) in keys {
            let before = writes.len();
            if key.kind == Kind::String {
                writes.cmd("SET").arg(key.name).arg(words);
                writes.arg(lifetime.0.map(|millis| ("PX", millis)));
                writes.arg((!self.replace).then_some("NX"));
            } else {
                let elements = (words.len() / key.kind.words_per_element()) as u64;
                writes.cmd("MULTI").cmd(key.kind.write_command()).arg(&self.draft).arg(words);
                self.publish(&mut writes, &Key { elements, ..**key }, *lifetime);
            }
            counts.push(writes.len() - before);
        }
        let mut replies = self.link.exchange(&writes)?.into_iter();
        counts.into_iter().map(|count| self.verdict(replies.by_ref().take(count))).collect()
    }

    pub fn extend_draft(&mut self, key: &Key, words: &[Vec<u8>]) -> Result<Outcome> {
        if words.is_empty() {
            return Ok(Ok(()));
        }
        let mut writes = pipe();
        writes.cmd("MULTI").cmd(key.kind.write_command()).arg(&self.draft).arg(words);
        writes.cmd("PEXPIRE").arg(&self.draft).arg(DRAFT_MILLIS).cmd("EXEC");
        let replies = self.link.exchange(&writes)?;
        self.link.decode(Value::Array(replies))
    }

    pub fn publish_draft(&mut self, key: &Key, lifetime: Lifetime) -> Result<Outcome> {
        let mut writes = pipe();
        self.publish(writes.cmd("MULTI"), key, lifetime);
        let replies = self.link.exchange(&writes)?;
        self.verdict(replies.into_iter())
    }

    pub fn discard_draft(&mut self) -> Result<()> {
        self.link.call(cmd("DEL").arg(&self.draft))
    }

    /// Ends an open transaction, which leaves no draft however the script fares.
    fn publish(&self, writes: &mut Pipeline, key: &Key, Lifetime(millis): Lifetime) {
        writes.cmd("EVAL").arg(PUBLISH).arg(2).arg(&self.draft).arg(key.name);
        writes.arg(key.kind.length_command()).arg(key.elements);
        writes.arg(millis.map(|millis| millis.to_string()).unwrap_or_default());
        writes.arg(if self.replace { "RENAME" } else { "RENAMENX" });
        writes.cmd("DEL").arg(&self.draft).cmd("EXEC");
    }

    /// Reads the replies to one SET, or to one transaction that publishes a draft.
    fn verdict(&self, replies: impl Iterator<Item = Value>) -> Result<Outcome> {
        let replies = self.link.decode::<Vec<Value>>(Value::Array(replies.collect()))?;
        Ok(replies.and_then(|replies| match &replies[..] {
            [Value::Nil] => Err(Skip::Exists),
            [.., Value::Array(results)] if matches!(results[..], [.., Value::Int(0), _]) => {
                Err(Skip::Exists)
            }
            _ => Ok(()),
        }))
    }
}
