// The figures, the charts and the cluster. The server keeps totals, and the page their history.

import { bars, lines, meter } from "./charts.js";
import { byId, empty, html, keyLink, show } from "./dom.js";
import { UNKNOWN, amount, count, plural, size, span } from "./format.js";

const RATES = ["grants", "releases", "refusals", "lapses", "breaks"];
const KEPT_MILLIS = 300_000;
const TIMES = [
  { name: "wait", title: "Wait", millisPerUnit: 1, none: "Nobody has waited in a queue." },
  { name: "hold", title: "Hold", millisPerUnit: 1, none: "No lock has ended." },
  { name: "commit", title: "Commit", millisPerUnit: 0.001, none: "Nothing has been written to disk." },
];

let samples = [];

export function showOverview({ version, cluster, stats, contended, server }) {
  const place = cluster ? `node ${cluster.node}, term ${cluster.term}` : null;
  const storage = server && (server.is_durable ? "durable" : "in memory");
  show("identity", [`v${version}`, place, storage].filter(Boolean).join(" · "));
  byId("nodes").hidden = !cluster;
  show("nodes", cluster?.members.map((member) => node(member, cluster)));
  if (!stats) throw new Error("This node knows no leader, so no lock can be taken through it.");

  remember({ at: Date.now(), stats, leader: cluster?.leader });
  const points = samples.slice(1).map((sample, at) => rates(samples[at], sample));
  const rate = (name) => (points.length > 0 ? amount(points.at(-1)[name]) : UNKNOWN);
  const keys = server?.databases.reduce((sum, [, keys]) => sum + keys, 0);
  show(
    "tiles",
    tile("Grants / s", rate("grants"), `${count(stats.grants)} in all`),
    tile("Refusals / s", rate("refusals"), `${count(stats.refusals)} in all`),
    tile("Lapses / s", rate("lapses"), `${count(stats.lapses)} in all`),
    tile("Waiting", count(stats.waiters), server ? `of ${plural(server.clients, "client")}` : "in queues"),
    server && tile("Keys", count(keys), `in ${plural(server.databases.length, "database")}`),
    server && tile("Memory", size(server.memory), `of ${size(server.max_memory)}`),
  );
  show("legend", RATES.map((name) => html("li", name, name, " ", html("b", "", rate(name)))));
  show("rates", lines(points, RATES));
  show("times", TIMES.map((kind) => times(kind, stats[kind.name])));
  show("contended", contended.length > 0 ? ranking(contended) : empty("No key has been found taken lately."));
}

/** Totals start again with a new leader or a restart, and then cannot be compared with earlier ones. */
function remember(sample) {
  const last = samples.at(-1);
  const follows = last?.leader === sample.leader && RATES.every((name) => last?.stats[name] <= sample.stats[name]);
  const isRecent = ({ at }) => at < sample.at && sample.at - at <= KEPT_MILLIS;
  samples = [...(follows ? samples.filter(isRecent) : []), sample];
}

function rates(before, { at, stats }) {
  const rate = (name) => [name, ((stats[name] - before.stats[name]) * 1000) / (at - before.at)];
  return { at, ...Object.fromEntries(RATES.map(rate)) };
}

const tile = (name, value, note) =>
  html("div", "", html("dt", "", name), html("dd", "figure", value), html("dd", "quiet", note));

function node({ id, role, reachable, record, client_address, peer_address }, cluster) {
  const state = reachable ? role : "unreachable";
  return html(
    "div",
    `node ${state}`,
    html("b", "", `Node ${id}`, id === cluster.node && html("span", "quiet", " this one")),
    html("span", "tag", state),
    html("span", "quiet", client_address ?? `peer ${peer_address}`),
    html("span", "quiet", `record ${count(record)}`),
  );
}

/** The last minute, once the page has seen that much of it and it has any times. Otherwise all. */
function times({ name, title, millisPerUnit, none }, all) {
  const heading = html("h2", "", `${title} time`);
  if (!all?.count) return html("section", "card", html("header", "", heading), empty(none));
  const since = samples.at(-1).at - 60_000;
  const earlier = samples.findLast(({ at }) => at <= since && at > since - 5000)?.stats[name];
  const base = earlier?.count < all.count ? earlier : null;
  const total = all.count - (base?.count ?? 0);
  const running = all.buckets.map(([bound, within], at) => ({
    bound: bound * millisPerUnit,
    within: within - (base?.buckets[at][1] ?? 0),
  }));
  running.push({ bound: Infinity, within: total });
  const buckets = running.map(({ bound, within }, at) => ({ bound, count: within - (running[at - 1]?.within ?? 0) }));
  const percentile = (share) => {
    const { bound } = running.find(({ within }) => within >= (total * share) / 100);
    const text = bound === Infinity ? `> ${span(running.at(-2).bound)}` : `≤ ${span(bound)}`;
    return html("span", "", `p${share} `, html("b", "", text));
  };
  return html(
    "section",
    `card ${name}`,
    html("header", "", heading, html("span", "quiet", `${count(total)} ${base ? "in the last minute" : "in all"}`)),
    html("p", "percentiles", [50, 90, 99].map(percentile)),
    html("div", "bars", bars(buckets, `${title} times`)),
  );
}

function ranking(contended) {
  const row = ({ key, db, conflicts }) =>
    html(
      "li",
      "",
      keyLink(key, db),
      html("span", "quiet", db > 0 && `db ${db} · `, count(conflicts)),
      meter(conflicts / Math.max(contended[0].conflicts, 1), "refusals"),
    );
  return html("ol", "ranking", contended.map(row));
}
