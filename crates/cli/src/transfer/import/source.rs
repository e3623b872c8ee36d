//! Reads keys from the server that is being left, in requests of bounded size.

use anyhow::{Context, Result, bail, ensure};
use redis::{Cmd, InfoDict, Value, cmd, pipe};

use super::key::{Contents, Key, Kind, Lifetime, Outcome, Skip};
use super::link::Link;
use crate::remote::Remote;

const KEYS_PER_SCAN: usize = 1000;

/// What an element is taken to weigh at least, as compact layouts understate it.
const ELEMENT_BYTES: u64 = 64;

/// Some names or elements, and the cursor for the rest if there are any.
type Page = (Option<u64>, Vec<Vec<u8>>);

pub struct Source {
    pub link: Link,
    max_value: u64,
    /// True until the server turns out not to know HPTTL, which came with Redis 7.4 and Valkey 9.
    has_field_ttls: bool,
}

impl Source {
    pub fn open(remote: &Remote, max_value: u64) -> Result<Self> {
        let mut link = Link::open(remote, "the source")?;
        let info: InfoDict = link.call(&cmd("INFO"))?;
        let says = |field, value: &str| info.get::<String>(field).is_some_and(|it| it == value);
        ensure!(
            !says("cluster_enabled", "1"),
            "the source is a node of a Redis Cluster, and has only some of its keys. \
             Importing from a cluster is not supported"
        );
        ensure!(
            !says("redis_mode", "sentinel") && !says("server_mode", "sentinel"),
            "the source is a Sentinel. Give the address of its primary"
        );
        ensure!(
            !says("role", "slave"),
            "the source is a replica, which may lack the latest locks and renewals. \
             Give the address of its primary"
        );
        Ok(Self { link, max_value, has_field_ttls: true })
    }

    /// Each database that has keys, with how many.
    pub fn databases(&mut self) -> Result<Vec<(i64, u64)>> {
        let info: String = self.link.call(cmd("INFO").arg("keyspace"))?;
        let parse = |line: &str| {
            let (number, counts) = line.split_once(":keys=")?;
            Some((number.parse().ok()?, counts.split(',').next()?.parse().ok()?))
        };
        let lines = info.lines().filter_map(|line| line.strip_prefix("db"));
        lines.map(|line| parse(line).context("cannot read the source's INFO keyspace")).collect()
    }

    pub fn scan(&mut self, cursor: u64) -> Result<Page> {
        let (next, names): (u64, _) =
            self.link.call(cmd("SCAN").arg(cursor).arg("COUNT").arg(KEYS_PER_SCAN))?;
        Ok(((next != 0).then_some(next), names))
    }

    /// Finds each key's type and size, without reading its value.
    pub fn inspect<'a>(&mut self, names: &'a [impl AsRef<[u8]>]) -> Result<Vec<Outcome<Key<'a>>>> {
        let mut types = pipe();
        for name in names {
            types.cmd("TYPE").arg(name.as_ref());
        }
        let (mut keys, mut sizes) = (Vec::new(), pipe());
        for (name, reply) in names.iter().map(AsRef::as_ref).zip(self.link.exchange(&types)?) {
            let kind = self.link.decode::<String>(reply)?.and_then(|kind| Kind::named(&kind));
            if let Ok(kind) = kind {
                sizes.cmd(kind.length_command()).arg(name);
                if kind != Kind::String {
                    sizes.cmd("MEMORY").arg("USAGE").arg(name);
                }
            }
            keys.push(kind.map(|kind| (name, kind)));
        }
        let mut replies = self.link.exchange(&sizes)?.into_iter();
        let measured = keys.into_iter().map(|key| match key {
            Ok((name, kind)) => self.measure(name, kind, &mut replies),
            Err(skip) => Ok(Err(skip)),
        });
        measured.collect()
    }

    fn measure<'a>(
        &self,
        name: &'a [u8],
        kind: Kind,
        replies: &mut impl Iterator<Item = Value>,
    ) -> Result<Outcome<Key<'a>>> {
        let length = self.link.decode::<u64>(replies.next().unwrap_or_default())?;
        if kind == Kind::String {
            return Ok(length.and_then(|bytes| {
                let key = Key { name, kind, elements: 1, bytes };
                if bytes <= self.max_value { Ok(key) } else { Err(Skip::TooLarge) }
            }));
        }
        // Not every server has MEMORY USAGE.
        let used = if let Some(Value::Int(bytes)) = replies.next() { bytes as u64 } else { 0 };
        Ok(length.map(|elements| Key {
            name,
            kind,
            elements,
            bytes: used.max(elements * ELEMENT_BYTES),
        }))
    }

    /// Reads small keys in one transaction, so that each value has the TTL that belongs to it.
    pub fn read_whole(&mut self, keys: &[Key]) -> Result<Vec<Outcome<Contents>>> {
        let mut reads = pipe();
        reads.cmd("MULTI");
        for key in keys {
            reads.add_command(whole_read(key)).cmd("PTTL").arg(key.name);
        }
        let mut replies = self.link.exchange(reads.cmd("EXEC"))?;
        let Some(Value::Array(results)) = replies.pop() else {
            let refusal = self.link.decode::<()>(Value::Array(replies))?.err();
            bail!("the source refused a transaction: {}", refusal.unwrap_or(Skip::Changed));
        };

        let (mut results, mut all) = (results.into_iter(), Vec::new());
        for key in keys {
            let words = self.words(key, results.next().unwrap_or_default())?;
            let pttl = self.link.decode(results.next().unwrap_or_default())?;
            let lifetime = pttl.and_then(Lifetime::from_pttl);
            all.push(lifetime.and_then(|lifetime| match words? {
                words if words.is_empty() => Err(Skip::Gone),
                words => Ok(Contents { words, lifetime }),
            }));
        }

        let hashes: Vec<_> = (0..keys.len())
            .filter(|at| keys[*at].kind == Kind::Hash)
            .filter_map(|at| Some((at, field_ttls(&keys[at], &all[at].as_ref().ok()?.words))))
            .collect();
        let (places, queries): (Vec<_>, Vec<_>) = hashes.into_iter().unzip();
        for (at, checked) in places.into_iter().zip(self.check_field_ttls(queries)?) {
            if let Err(skip) = checked {
                all[at] = Err(skip);
            }
        }
        Ok(all)
    }

    /// Watches a key, and then inspects it.
    pub fn watch<'a>(&mut self, name: &'a [u8]) -> Result<Outcome<Key<'a>>> {
        self.link.call::<()>(cmd("WATCH").arg(name))?;
        let names = [name];
        let found = self.inspect(&names)?.remove(0);
        Ok(found.map(|Key { kind, elements, bytes, .. }| Key { name, kind, elements, bytes }))
    }

    pub fn unwatch(&mut self) -> Result<()> {
        self.link.call(&cmd("UNWATCH"))
    }

    pub fn read_piece(&mut self, key: &Key, cursor: u64) -> Result<Outcome<Page>> {
        let mut read = pipe();
        let end = cursor.saturating_add(key.piece());
        match key.kind {
            Kind::Hash => read.cmd("HSCAN").arg(key.name).arg((cursor, "COUNT", key.piece())),
            Kind::Set => read.cmd("SSCAN").arg(key.name).arg((cursor, "COUNT", key.piece())),
            _ => read.add_command(range_read(key, cursor as i64, end as i64 - 1)),
        };
        let reply = self.link.exchange(&read)?.remove(0);
        let (next, elements) = match key.kind {
            Kind::Hash | Kind::Set => match self.link.decode::<(u64, Value)>(reply)? {
                Ok((next, elements)) => ((next != 0).then_some(next), elements),
                Err(skip) => return Ok(Err(skip)),
            },
            _ => ((end < key.elements).then_some(end), reply),
        };
        let words = self.words(key, elements)?;
        if let Ok(words @ [_, ..]) = words.as_deref()
            && key.kind == Kind::Hash
            && let Some(Err(skip)) = self.check_field_ttls(vec![field_ttls(key, words)])?.pop()
        {
            return Ok(Err(skip));
        }
        Ok(words.map(|words| (next, words)))
    }

    /// Ends the watch.
    pub fn lifetime_if_unchanged(&mut self, name: &[u8]) -> Result<Outcome<Lifetime>> {
        let replies = self.link.exchange(pipe().cmd("MULTI").cmd("PTTL").arg(name).cmd("EXEC"))?;
        let result = self.link.decode::<((), (), Option<(i64,)>)>(Value::Array(replies))?;
        Ok(result.and_then(|(.., pttl)| Lifetime::from_pttl(pttl.ok_or(Skip::Changed)?.0)))
    }

    /// Turns a reply into the arguments that write it back.
    fn words(&self, key: &Key, reply: Value) -> Result<Outcome<Vec<Vec<u8>>>> {
        if let Value::ServerError(_) = reply {
            return self.link.decode(reply);
        }
        let mut words = Vec::new();
        flatten(reply, &mut words)?;
        if key.kind == Kind::SortedSet {
            words.as_chunks_mut::<2>().0.iter_mut().for_each(|pair| pair.reverse());
        }
        let fits = words.iter().all(|word| word.len() as u64 <= self.max_value);
        Ok(if fits { Ok(words) } else { Err(Skip::TooLarge) })
    }

    /// A field that was copied without its TTL would never expire, so its hash is left behind.
    fn check_field_ttls(&mut self, queries: Vec<Cmd>) -> Result<Vec<Outcome>> {
        let (mut checks, mut outcomes) = (pipe(), Vec::new());
        for query in queries.into_iter().filter(|_| self.has_field_ttls) {
            checks.add_command(query);
        }
        for reply in self.link.exchange(&checks)? {
            outcomes.push(match self.link.decode::<Vec<i64>>(reply)? {
                Ok(ttls) if ttls.iter().any(|ttl| *ttl >= 0) => Err(Skip::FieldTtl),
                // A field has gone since it was read, and may have had a TTL.
                Ok(ttls) if ttls.is_empty() || ttls.contains(&-2) => Err(Skip::Changed),
                Ok(_) => Ok(()),
                Err(Skip::Refused(why)) if why.starts_with("unknown command") => {
                    self.has_field_ttls = false;
                    Ok(())
                }
                Err(skip) => Err(skip),
            });
        }
        Ok(outcomes)
    }
}

fn whole_read(key: &Key) -> Cmd {
    let mut read = match key.kind {
        Kind::String => cmd("GET"),
        Kind::Hash => cmd("HGETALL"),
        Kind::Set => cmd("SMEMBERS"),
        Kind::List | Kind::SortedSet => return range_read(key, 0, -1),
    };
    read.arg(key.name).take()
}

fn range_read(key: &Key, first: i64, last: i64) -> Cmd {
    match key.kind {
        Kind::SortedSet => cmd("ZRANGE").arg(key.name).arg((first, last, "WITHSCORES")).take(),
        _ => cmd("LRANGE").arg(key.name).arg((first, last)).take(),
    }
}

fn field_ttls(key: &Key, words: &[Vec<u8>]) -> Cmd {
    let fields: Vec<&[u8]> = words.iter().step_by(2).map(Vec::as_slice).collect();
    cmd("HPTTL").arg(key.name).arg("FIELDS").arg(fields.len()).arg(fields).take()
}

/// RESP3 nests what RESP2 gives as one list.
fn flatten(reply: Value, words: &mut Vec<Vec<u8>>) -> Result<()> {
    match reply {
        Value::Nil => {}
        Value::BulkString(word) => words.push(word),
        Value::Double(score) => words.push(format!("{score:e}").into_bytes()),
        Value::Array(items) | Value::Set(items) => {
            items.into_iter().try_for_each(|item| flatten(item, words))?;
        }
        Value::Map(pairs) => {
            pairs.into_iter().flat_map(<[_; 2]>::from).try_for_each(|it| flatten(it, words))?;
        }
        _ => bail!("the source sent a value in an unexpected form"),
    }
    Ok(())
}
