// Numbers and times, as people read them.

const figures = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const UNKNOWN = "–";

export const count = (number) => number.toLocaleString("en");

export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export const amount = (number) => compact.format(Math.round(number * 10) / 10);

export function span(millis) {
  if (millis === 0) return "0 ms";
  if (millis < 1) return `${figures.format(millis * 1000)} µs`;
  if (millis < 1000) return `${figures.format(millis)} ms`;
  if (millis < 60_000) return `${(millis / 1000).toFixed(1)} s`;
  const whole = (unit, wrap = Infinity) => Math.floor(millis / unit) % wrap;
  if (millis < 3_600_000) return `${whole(60_000)}m ${whole(1000, 60)}s`;
  if (millis < 86_400_000) return `${whole(3_600_000)}h ${whole(60_000, 60)}m`;
  return `${whole(86_400_000)}d ${whole(3_600_000, 24)}h`;
}

export function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 3);
  return `${figures.format(bytes / 1024 ** power)} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

/** Local time, with the date unless it is today. */
export function clock(unixMillis) {
  const date = new Date(unixMillis);
  const time = { hour: "2-digit", minute: "2-digit", second: "2-digit", fractionalSecondDigits: 3 };
  const day = date.toDateString() === new Date().toDateString() ? {} : { month: "short", day: "numeric" };
  return date.toLocaleString("en", { ...day, ...time, hourCycle: "h23" });
}
