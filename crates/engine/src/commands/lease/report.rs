//! LOCK.HISTORY and LOCK.STATS. Neither has any value to show, so neither can leak a token.

use leasehold_resp::Writer;

use super::inspect::{mode_name, write_number, write_text};
use crate::commands::prelude::*;
use crate::host::Authors;
use crate::keyspace::{Histogram, KeyChange, Via, What};
use crate::time::Now;

/// `LOCK.HISTORY key [COUNT n]`
pub(super) fn history(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    const MOST_EVENTS: usize = 10_000;
    let count = count(&args[2..], 100, "LOCK.HISTORY key [COUNT n]")?.min(MOST_EVENTS);
    let (now, out) = (cx.keys.now, &mut *cx.out);
    // The lookups come first, as they record any lapse that is due.
    cx.keys.find(cx.db.fills(), args[1]);
    let slot = cx.keys.find_lease(cx.db, args[1]);
    out.map(8);
    out.bulk("state");
    match slot.get() {
        None => out.null(),
        Some(entry) => {
            out.map(3);
            write_text(out, "mode", mode_name(&slot, cx.db));
            write_number(out, "fence", Some(entry.fence.0));
            write_number(out, "ttl", time_left(entry.deadline, now.server));
        }
    }

    let events = cx.keys.history_of(cx.db, args[1]);
    let (omitted, shown) = events.split_at(events.len().saturating_sub(count));
    let [others_since, locks_since] = cx.keys.history.horizons();
    write_time(out, "now", Some(now.server), now);
    write_time(out, "started", Some(cx.keys.history.began_at), now);
    write_number(out, "restored", Some(cx.keys.history.began_with_keys.into()));
    write_time(out, "locks_since", locks_since, now);
    write_time(out, "others_since", others_since, now);
    write_number(out, "omitted", Some(omitted.len() as u64));
    out.bulk("events");
    out.array(shown.len());
    shown.iter().for_each(|event| write_event(out, event, &cx.host.authors, now));
    Ok(())
}

fn write_event(out: &mut Writer, event: &KeyChange, authors: &Authors, now: Now) {
    let &KeyChange { what, fence, deadline, .. } = event;
    // A lapse is recorded when it is noticed, which can be a little after it happened.
    let at = if matches!(what, What::Lapsed | What::Dropped) { deadline } else { event.at };
    let by_client = (!what.is_servers_own()).then_some(event);
    out.map(9);
    write_time(out, "time", Some(at), now);
    write_text(out, "event", Some(what.name()));
    write_number(out, "fill", Some(event.db.is_fills().into()));
    write_number(out, "fence", (what != What::Flushed).then_some(fence.0));
    write_number(out, "ttl", time_left(deadline, at));
    write_number(out, "had_ttl", Some(event.had_expiry.into()));
    write_text(
        out,
        "command",
        by_client.filter(|it| it.via != Via::Disconnect).map(|it| it.command),
    );
    write_text(out, "via", by_client.and_then(|it| it.via.name()));
    out.bulk("client");
    let Some(author) = by_client.and_then(|it| authors.get(it.author)) else { return out.null() };
    out.map(4);
    write_number(out, "id", Some(author.client_id));
    write_text(out, "address", Some(&author.address));
    write_text(out, "name", Some(&*author.name).filter(|name| !name.is_empty()));
    write_text(out, "user", Some(&author.user));
}

/// `LOCK.STATS [COUNT n]`
pub(super) fn stats(cx: &mut Call<'_>, args: Args<'_>) -> Result {
    let count = count(&args[1..], 10, "LOCK.STATS [COUNT n]")?;
    let (stats, meter, out) = (&mut cx.keys.stats, &mut cx.keys.meter, &mut *cx.out);
    let counters = [
        ("grants", stats.grants),
        ("refusals", stats.refusals),
        ("releases", stats.releases),
        ("lapses", stats.lapses),
        ("breaks", stats.breaks),
        ("waiters", stats.waiters),
    ];
    out.map(counters.len() + 4);
    counters.into_iter().for_each(|(name, value)| write_number(out, name, Some(value)));
    write_histogram(out, "wait", &stats.waits);
    write_histogram(out, "hold", &stats.holds);
    write_histogram(out, "commit", &cx.host.counters.commit_micros);

    let (user, mut keys) =
        (&cx.host.sessions[cx.client].user, stats.contention.hottest_first(cx.keys.now.server));
    meter.charge(work::SETUP + keys.len() as u64 * work::ELEMENT);
    keys.retain(|it| user.may_read(&it.key, meter));
    keys.truncate(count);
    out.bulk("contended");
    out.array(keys.len());
    for contended in keys {
        out.map(3);
        out.bulk("key");
        out.bulk(&contended.key);
        write_number(out, "db", Some(contended.db.0.into()));
        write_number(out, "conflicts", Some(contended.conflicts));
    }
    Ok(())
}

fn write_histogram(out: &mut Writer, name: &str, histogram: &Histogram) {
    out.bulk(name);
    out.map(3);
    write_number(out, "count", Some(histogram.count()));
    write_number(out, "sum", Some(histogram.sum));
    out.bulk("buckets");
    out.array(histogram.cumulative().len());
    for (bound, count) in histogram.cumulative() {
        out.array(2);
        out.integer(bound as i64);
        out.integer(count as i64);
    }
}

fn count(options: Args<'_>, default: usize, usage: &str) -> Result<usize> {
    match options {
        [] => Ok(default),
        [word, count] if word.eq_ignore_ascii_case(b"COUNT") => {
            at_least(1, count, "ERR COUNT must be a whole number from 1")
        }
        _ => Err(Error::new(format!("ERR syntax error. The form is {usage}"))),
    }
}

fn time_left(deadline: ServerTime, at: ServerTime) -> Option<u64> {
    (deadline != ServerTime::NEVER).then(|| deadline.millis_since(at))
}

fn write_time(out: &mut Writer, name: &str, time: Option<ServerTime>, now: Now) {
    write_number(out, name, time.map(|time| now.to_wall(time).0.max(0) as u64));
}
