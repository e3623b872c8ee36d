// Held locks, queues, a key's timeline and the doctor's findings.

import { meter } from "./charts.js";
import { empty, html, keyLink, show } from "./dom.js";
import { UNKNOWN, clock, count, plural, span } from "./format.js";

export function showLocks({ held, is_complete, queues }, { db, pattern }) {
  const none = pattern ? "No lock matches." : "No lock is held.";
  show("held", held.length > 0 ? table(held, db) : empty(is_complete ? none : "None found so far."));
  show("held-note", !is_complete && `Showing ${count(held.length)}, and there may be more. Type a key or a pattern to narrow it down.`);
  show("queues", queues.length > 0 ? html("ul", "queues", queues.map((lock) => queue(lock, db))) : empty("Nobody is waiting."));
}

function table(locks, db) {
  const headings = ["Key", "Holder", "Age", "Time left"].map((name) => html("th", { scope: "col" }, name));
  const body = locks.map((lock) => html("tbody", "", rows(lock, db)));
  return html("table", "locks", html("thead", "", html("tr", "", headings)), body);
}

function rows(lock, db) {
  const first = html("td", "", html("div", "named", keyLink(lock.key, db), tags(lock)));
  const cells = lock.holders.map(holderCells);
  const hidden = lock.holder_count - lock.holders.length;
  if (hidden > 0) cells.push(html("td", { class: "quiet", colspan: 3 }, `and ${count(hidden)} more`));
  if (cells.length === 0) cells.push(html("td", { class: "quiet", colspan: 3 }, UNKNOWN));
  return cells.map((rest, at) => html("tr", "", at === 0 ? first : html("td", ""), rest));
}

function tags({ mode, limit, holder_count, waiter_count }) {
  return [
    mode !== "exclusive" && html("span", "tag", limit ? `${count(holder_count)} of ${count(limit)}` : mode),
    waiter_count > 0 && html("span", "tag waiting", `${count(waiter_count)} waiting`),
  ];
}

function holderCells({ label, client, age, ttl }) {
  const [name, ...rest] = [label, ...describe(client)].filter(Boolean);
  const title = [name, ...rest].join(" · ");
  const left = ttl === null ? html("span", "tag danger", "no expiry") : span(ttl);
  return [
    html("td", { class: "holder", title }, name ? html("bdi", "", name) : UNKNOWN, " ", html("span", "quiet", rest.join(" · "))),
    html("td", "age", age === null ? UNKNOWN : span(age)),
    html("td", "left", left, ttl !== null && age !== null && meter(ttl / Math.max(ttl + age, 1), "grants")),
  ];
}

const describe = (client) =>
  client ? [client.name, client.address, client.user !== "default" && `user ${client.user}`].filter(Boolean) : [];

const queue = (lock, db) =>
  html(
    "li",
    "",
    html("div", "named", keyLink(lock.key, db), html("span", "tag waiting", `${count(lock.waiter_count)} waiting`)),
    waiters(lock),
  );

function waiters({ waiters, waiter_count }) {
  const waiter = ({ label, waited }) => html("li", "", html("bdi", "", label ?? "no label"), html("span", "quiet", span(waited)));
  const hidden = waiter_count - waiters.length;
  return html("ol", "waiters", waiters.map(waiter), hidden > 0 && html("li", "quiet", `and ${count(hidden)} more`));
}

export function showTimeline({ key, lock, explanation, caveats, events }, { db }) {
  show("drawer-key", key.text);
  show(
    "timeline",
    html("p", "explanation", explanation),
    lock?.holders.length > 0 && [html("h3", "", "Holders"), table([lock], db)],
    lock?.waiter_count > 0 && [html("h3", "", "Queue"), waiters(lock)],
    events.length > 0 && [html("h3", "", "Timeline, newest first"), html("ol", "events", events.map(step))],
    caveats.map((caveat) => html("p", "note", caveat)),
  );
}

function step({ time, event, change, means, ttl, had_ttl, client }) {
  const lostExpiry = had_ttl && ttl === null && ["overwritten", "persisted"].includes(event);
  return html(
    "li",
    lostExpiry ? "broken" : event,
    html("time", { class: "quiet", datetime: new Date(time).toISOString() }, clock(time)),
    html("div", "", html("b", "", change), html("div", "quiet", [means, ...describe(client)].filter(Boolean).join(" · "))),
  );
}

export function showFindings({ watched, commands, attempts, findings, omitted }) {
  show("doctor-note", `${plural(commands, "command")} and ${plural(attempts, "attempt")} to lock in ${span(watched)}`);
  const none = attempts > 0 ? "Nothing unsafe so far." : "Nobody has tried to take a lock yet.";
  show("findings", findings.length > 0 ? findings.map(finding) : empty(none), omitted > 0 && empty(`And ${count(omitted)} more.`));
}

const finding = ({ problem, subject, count: times, clients, explanation, fix }) =>
  html(
    "article",
    "",
    html("h3", "named", html("span", "tag danger", problem), html("span", { class: "key", title: subject }, subject)),
    html("p", "", explanation),
    html("p", "", html("b", "", "Fix: "), fix),
    html("p", "quiet", `Seen ${plural(times, "time")}`, clients.length > 0 && `, from ${clients.join(", ")}`),
  );
