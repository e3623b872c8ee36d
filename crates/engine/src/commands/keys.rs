//! Commands on keys of any type, and on whole databases.

use leasehold_resp::Writer;

use super::prelude::*;
use crate::glob::Glob;

const DANGEROUS: Flags = Flags::DANGEROUS;

#[rustfmt::skip]
pub(super) static FAMILY: Family = Family { group: "generic", category: Some("keyspace"), title: "Keys", commands: &[
    command("del", -2, del).flags(&[WRITE]).all_keys(Access::REMOVE)
        .summary("Deletes keys."),
    command("unlink", -2, del).flags(&[WRITE, FAST]).all_keys(Access::REMOVE)
        .summary("The same as DEL."),
    command("exists", -2, exists).flags(&[READ_ONLY, FAST]).all_keys(Access::PEEK)
        .summary("Counts the keys that exist."),
    command("touch", -2, exists).flags(&[READ_ONLY, FAST]).all_keys(Access::PEEK)
        .summary("The same as EXISTS, since access times are not kept."),
    command("type", 2, type_of).flags(&[READ_ONLY, FAST]).key(Access::PEEK)
        .summary("Returns a key's type."),
    command("rename", 3, rename).flags(&[WRITE]).key(Access::TAKE).key(Access::OVERWRITE)
        .summary("Renames a key, replacing any other of that name."),
    command("renamenx", 3, renamenx).flags(&[WRITE, FAST]).key(Access::TAKE).key(Access::CREATE)
        .summary("Renames a key if the new name is free."),
    command("copy", -3, copy).flags(&[WRITE, GROWS]).key(Access::READ).key(Access::OVERWRITE)
        .summary("Copies a key, with DB or REPLACE."),
    command("move", 3, move_key).flags(&[WRITE, FAST]).key(Access::READ_UPDATE)
        .summary("Moves a key to another database."),
    command("keys", 2, keys).flags(&[READ_ONLY, COSTLY, DANGEROUS])
        .summary("Returns every key that matches a pattern."),
    command("scan", -2, scan).flags(&[READ_ONLY, COSTLY])
        .summary("Returns keys a page at a time, with MATCH, COUNT or TYPE."),
    command("randomkey", 1, randomkey).flags(&[READ_ONLY])
        .summary("Returns a key at random."),
    command("dbsize", 1, dbsize).flags(&[READ_ONLY, FAST])
        .summary("Counts the keys in the database."),
    command("flushdb", -1, |cx, args| flush(cx, args, [cx.db])).flags(&[WRITE, COSTLY, DANGEROUS])
        .summary("Deletes every key in the database."),
    command("flushall", -1, |cx, args| flush(cx, args, DbId::all())).flags(&[WRITE, COSTLY, DANGEROUS])
        .summary("Deletes every key in every database."),
]};

fn del(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    cx.out.count(args[1..].iter().filter(|key| cx.keys.find(cx.db, key).delete()).count());
    Ok(())
}

fn exists(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    cx.out.count(args[1..].iter().filter(|key| cx.keys.find(cx.db, key).exists()).count());
    Ok(())
}

fn type_of(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    cx.out.status(cx.keys.find(cx.db, args[1]).type_name().unwrap_or("none"));
    Ok(())
}

const SAME_OBJECT: Error = Error::fixed("ERR source and destination objects are the same");

fn rename(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let transfer = Transfer { db: cx.db, key: args[2], replace: true, events: RENAMED };
    transfer.carry(cx, args[1])?.ok_or(Error::NO_SUCH_KEY)?;
    cx.out.ok();
    Ok(())
}

fn renamenx(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let transfer = Transfer { db: cx.db, key: args[2], replace: false, events: RENAMED };
    let renamed = transfer.carry(cx, args[1])?.ok_or(Error::NO_SUCH_KEY)?;
    cx.out.integer(renamed);
    Ok(())
}

/// `COPY source destination [DB number] [REPLACE]`
fn copy(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let mut transfer = Transfer { db: cx.db, key: args[2], replace: false, events: COPIED };
    let mut rest = &args[3..];
    while let Some(word) = rest.split_off_first() {
        match &*keyword(word) {
            b"REPLACE" => transfer.replace = true,
            b"DB" => transfer.db = database(operand(&mut rest)?)?,
            _ => return Err(Error::SYNTAX),
        }
    }
    transfer.carry_elsewhere(cx, args[1])
}

fn move_key(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let db = database(args[2])?;
    Transfer { db, key: args[1], replace: false, events: MOVED }.carry_elsewhere(cx, args[1])
}

/// Where RENAME, COPY or MOVE puts a key, and how.
struct Transfer<'a> {
    db: DbId,
    key: &'a [u8],
    replace: bool,
    events: Events,
}

/// What is announced for the source, unless it stays, and for the destination.
type Events = (Option<KeyEvent>, KeyEvent);

const RENAMED: Events = (Some(KeyEvent::generic("rename_from")), KeyEvent::generic("rename_to"));
const MOVED: Events = (Some(KeyEvent::generic("move_from")), KeyEvent::generic("move_to"));
const COPIED: Events = (None, KeyEvent::generic("copy_to"));

impl Transfer<'_> {
    fn carry_elsewhere(&self, cx: &mut Call<'_>, source: &[u8]) -> Result {
        if (cx.db, source) == (self.db, self.key) {
            return Err(SAME_OBJECT);
        }
        let carried = self.carry(cx, source)?;
        cx.out.integer(carried == Some(true));
        Ok(())
    }

    /// Tells whether anything was written, or `None` if there is no such source.
    fn carry(&self, cx: &mut Call<'_>, source: &[u8]) -> Result<Option<bool>> {
        let slot = cx.keys.find(cx.db, source);
        let Some(entry) = slot.get() else { return Ok(None) };
        if slot.sharers() > 0 {
            // Its holders' fences could be lower than those that the other name has had.
            return Err(Error::fixed(
                "WRONGTYPE a shared lock or a semaphore cannot be renamed, moved or copied",
            ));
        }
        let (needed, held) =
            (entry.value.footprint(self.key.len(), entry.annex), entry.footprint());
        let target = cx.keys.find(self.db, self.key);
        if (target.exists() && !self.replace) || (cx.db, source) == (self.db, self.key) {
            return Ok(Some(false));
        }
        let (left, arrived) = self.events;
        let freed = target.footprint() + left.map_or(0, |_| held);
        cx.keys.admit(needed.saturating_sub(freed))?;
        cx.keys.meter.check()?;
        cx.keys.carry((cx.db, source), (self.db, self.key), left, arrived);
        Ok(Some(true))
    }
}

fn keys(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    cx.keys.purge(cx.db);
    let mut meter = std::mem::take(&mut cx.keys.meter);
    meter.charge(cx.keys.len(cx.db) as u64 * work::KEY / 4);
    let all = cx.keys.entries(cx.db).map(|entry| entry.key);
    let replied = reply_matching(all, args[1], &mut meter, cx.out);
    cx.keys.meter = meter;
    replied
}

/// Replies with an array of the `names` that match `pattern`.
pub(super) fn reply_matching<'a>(
    names: impl Iterator<Item = &'a [u8]>,
    pattern: &[u8],
    meter: &mut crate::Meter,
    out: &mut Writer,
) -> Result {
    let (mut glob, mut found) = (Glob::new(pattern, meter), Vec::new());
    for name in names {
        if glob.matches(name, meter)? {
            found.push(name);
        }
    }
    out.bulks(&found);
    Ok(())
}

/// The options of SCAN, HSCAN, SSCAN and ZSCAN.
pub(super) struct ScanOptions<'a> {
    pub pattern: &'a [u8],
    pub count: usize,
    pub no_values: bool,
    type_name: Option<&'a [u8]>,
}

impl<'a> ScanOptions<'a> {
    pub(super) fn cursor(arg: &[u8]) -> Result<u64> {
        str::from_utf8(arg)
            .ok()
            .and_then(|text| text.parse().ok())
            .ok_or(Error::fixed("ERR invalid cursor"))
    }

    /// `kind` is that of the collection, or `None` for the keyspace.
    pub(super) fn parse(mut rest: Args<'a>, kind: Option<Kind>) -> Result<Self> {
        /// COUNT is a hint, so a huge one need not hold up other clients.
        const LARGEST_PAGE: i64 = 100_000;
        let mut options = Self { pattern: b"*", count: 10, no_values: false, type_name: None };
        while let Some(word) = rest.split_off_first() {
            match &*keyword(word) {
                b"MATCH" => options.pattern = operand(&mut rest)?,
                b"COUNT" => match integer(operand(&mut rest)?)? {
                    ..1 => return Err(Error::SYNTAX),
                    wanted => options.count = wanted.min(LARGEST_PAGE) as usize,
                },
                b"TYPE" if kind.is_none() => options.type_name = Some(operand(&mut rest)?),
                b"NOVALUES" if kind == Some(Kind::Hash) => options.no_values = true,
                b"NOVALUES" => {
                    return Err(Error::fixed("ERR NOVALUES option can only be used in HSCAN"));
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(options)
    }
}

/// `SCAN cursor [MATCH pattern] [COUNT n] [TYPE type]`
fn scan(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let (cursor, options) = (ScanOptions::cursor(args[1])?, ScanOptions::parse(&args[2..], None)?);
    let has_type =
        |name: &str| options.type_name.is_none_or(|it| it.eq_ignore_ascii_case(name.as_bytes()));
    let (next, page) = cx.keys.scan(cx.db, cursor, options.count, has_type);
    cx.out.array(2);
    cx.out.bulk(itoa::Buffer::new().format(next));
    reply_matching(page.iter().map(|key| &**key), options.pattern, &mut cx.keys.meter, cx.out)
}

fn randomkey(cx: &mut Call<'_>, _: Args<'_>) -> Result {
    cx.out.bulk_or_null(cx.keys.random_key(cx.db));
    Ok(())
}

fn dbsize(cx: &mut Call<'_>, _: Args<'_>) -> Result {
    cx.out.count(cx.keys.len(cx.db));
    Ok(())
}

/// `FLUSHDB [ASYNC | SYNC]`. Either way the keys go at once and their memory soon after.
fn flush(cx: &mut Call<'_>, args: Args<'_>, dbs: impl IntoIterator<Item = DbId>) -> Result {
    if !is_flush_mode(&args[1..]) {
        return Err(Error::SYNTAX);
    }
    dbs.into_iter().for_each(|db| cx.keys.flush(db));
    cx.keys.notices.flushed();
    cx.out.ok();
    Ok(())
}

pub(super) fn is_flush_mode(options: Args<'_>) -> bool {
    match options {
        [] => true,
        [mode] => matches!(&*keyword(mode), b"SYNC" | b"ASYNC"),
        _ => false,
    }
}
