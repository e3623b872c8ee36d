// SVG charts. Positions are percentages, so they fit any width without being measured.

import { svg } from "./dom.js";
import { amount, count, span } from "./format.js";

const percent = (fraction) => `${(fraction * 100).toFixed(2)}%`;

/** The least round number that is no less than `value`. */
function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return [1, 2, 3, 4, 6, 8, 10].map((step) => step * power).find((round) => round >= value);
}

function tick(fraction, text) {
  const anchor = { 0: "start", 1: "end" }[fraction] ?? "middle";
  return svg("text", { x: percent(fraction), y: "100%", dy: 16, "text-anchor": anchor }, text);
}

/** Each point has a time `at`, and a rate under each of `names`. The first name is shaded. */
export function lines(points, names) {
  const end = points.at(-1)?.at ?? 0;
  const covered = end - (points[0]?.at ?? 0);
  const window = [30_000, 60_000, 120_000].find((millis) => millis >= covered) ?? 300_000;
  const top = ceiling(Math.max(2, ...points.flatMap((point) => names.map((name) => point[name]))));
  const x = (point) => (1 - (end - point.at) / window).toFixed(4);
  const path = (name) => points.map((point) => `${x(point)},${(1 - point[name] / top).toFixed(4)}`).join(" ");
  const level = (fraction) => [
    svg("line", { x2: "100%", y1: percent(1 - fraction), y2: percent(1 - fraction) }),
    svg("text", { x: -8, y: percent(1 - fraction), dy: 4, "text-anchor": "end" }, amount(top * fraction)),
  ];
  return svg(
    "svg",
    { class: "chart", role: "img", "aria-label": `Rates of ${names.join(", ")}` },
    [0, 0.5, 1].map(level),
    [0, 0.5].map((fraction) => tick(fraction, `${(window * (1 - fraction)) / 1000} s ago`)),
    tick(1, "now"),
    points.length > 0 &&
      svg(
        "svg",
        { viewBox: "0 0 1 1", preserveAspectRatio: "none" },
        svg("polygon", { class: names[0], points: `${x(points[0])},1 ${path(names[0])} 1,1` }),
        names.toReversed().map((name) => svg("polyline", { class: name, points: path(name) })),
      ),
  );
}

/** Each bucket has a `bound` in milliseconds, and a `count` of its own. At least one is not empty. */
export function bars(buckets, label) {
  const FEWEST = 11;
  const first = buckets.findIndex((bucket) => bucket.count > 0);
  const last = buckets.findLastIndex((bucket) => bucket.count > 0);
  const spare = Math.max(0, FEWEST - (last - first + 1));
  const from = Math.max(0, Math.min(first - Math.floor(spare / 2), buckets.length - FEWEST));
  const shown = buckets.slice(from, Math.max(last + 1, from + FEWEST));
  const tallest = Math.max(...shown.map((bucket) => bucket.count));
  const name = ({ bound }) => (bound === Infinity ? "longer" : span(bound));
  const bar = (bucket, at) => {
    // A rare slow case matters, so it must not be too short to see.
    const height = bucket.count && Math.max(bucket.count / tallest, 0.04);
    const across = { x: percent((at + 0.08) / shown.length), width: percent(0.84 / shown.length) };
    const title = svg("title", "", `${count(bucket.count)} in the bucket up to ${name(bucket)}`);
    return svg("rect", { ...across, y: percent(1 - height), height: percent(height), rx: 2 }, title);
  };
  const middle = Math.floor(shown.length / 2);
  return svg(
    "svg",
    { class: "chart", role: "img", "aria-label": label },
    svg("line", { x2: "100%", y1: "100%", y2: "100%" }),
    shown.map(bar),
    tick(0, name(shown[0])),
    tick((middle + 0.5) / shown.length, name(shown[middle])),
    tick(1, name(shown.at(-1))),
  );
}

export const meter = (fraction, kind) =>
  svg(
    "svg",
    { class: `meter ${kind}`, "aria-hidden": true },
    svg("rect", { width: percent(fraction), height: "100%", rx: 2 }),
  );
