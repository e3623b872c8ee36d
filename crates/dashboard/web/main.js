// Asks the server for what is on show, and for nothing while the page is paused or hidden.

import { byId, html, show } from "./dom.js";
import { showFindings, showLocks, showTimeline } from "./locks.js";
import { showOverview } from "./overview.js";

const REFRESH_MILLIS = 1000;
const TYPING_MILLIS = 200;
/** After a costly search the page rests this many times as long as the search took. */
const REST_FACTOR = 10;

let isPaused = false;
let isExamining = false;
let isConnected = false;

async function get(name, parameters, signal) {
  // Unlike a relative address, this leaves out any password that the page's own has in it.
  const url = new URL(`api/${name}?${new URLSearchParams(parameters)}`, location.origin + location.pathname);
  const response = await fetch(url, { signal, headers: { "X-Requested-With": "dashboard" } }).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/** Keeps a part of the page fresh while `ask` gives parameters. Returns a function to ask anew. */
function follow(name, ask, draw, { restFactor = 0, onOutcome } = {}) {
  let timer, request;
  const problem = byId(`${name}-problem`);
  async function refresh() {
    clearTimeout(timer);
    request?.abort();
    const { signal } = (request = new AbortController());
    const [parameters, started] = [ask(), performance.now()];
    if (!parameters) return;
    let failure = null;
    try {
      draw(await get(name, parameters, signal), parameters);
    } catch (error) {
      failure = error.message;
    }
    if (signal.aborted) return;
    problem.hidden = failure === null;
    show(problem.id, failure);
    onOutcome?.(failure === null);
    const rest = failure === null ? (performance.now() - started) * restFactor : 0;
    timer = setTimeout(resume, Math.max(REFRESH_MILLIS, rest));
  }
  function resume() {
    if (isPaused || document.hidden) timer = setTimeout(resume, TYPING_MILLIS);
    else refresh();
  }
  refresh();
  return refresh;
}

function showStatus() {
  const status = isPaused ? "Paused" : isConnected ? "Live" : "Unavailable";
  document.body.dataset.status = status;
  show("status", status);
  show("pause", isPaused ? "Resume" : "Pause");
}

const chosenDb = () => byId("db").value || "0";

function showDatabases(databases) {
  const chosen = chosenDb();
  const numbers = [...new Set([0, Number(chosen), ...databases.map(([db]) => db)])].sort((a, b) => a - b);
  show("db", numbers.map((db) => html("option", { value: String(db) }, `db ${db}`)));
  Object.assign(byId("db"), { value: chosen, hidden: numbers.length === 1 });
}

/** Text with no wildcard matches anywhere in a key. */
function search() {
  const text = byId("pattern").value;
  if (text === "") return { db: chosenDb() };
  return { db: chosenDb(), pattern: /[*?[\\]/.test(text) ? text : `*${text}*` };
}

function openKey() {
  const place = new URLSearchParams(location.hash.slice(1));
  return place.has("id") ? { db: place.get("db") ?? 0, id: place.get("id") } : null;
}

function showDrawer() {
  ["drawer-key", "timeline"].forEach((id) => show(id));
  if (openKey()) byId("drawer").showModal();
  else byId("drawer").close();
}

function showDoctor() {
  show("examine", isExamining ? "Stop" : "Examine traffic");
  if (!isExamining) show("doctor-note", "Names unsafe locking in live traffic. It slows a busy server while it runs.");
}

function drawOverview(overview) {
  showDatabases(overview.server?.databases ?? []);
  showOverview(overview);
}

function noteOutcome(succeeded) {
  isConnected = succeeded;
  showStatus();
}

follow("overview", () => ({}), drawOverview, { onOutcome: noteOutcome });
const refreshLocks = follow("locks", search, showLocks, { restFactor: REST_FACTOR });
const refreshKey = follow("key", openKey, showTimeline, { restFactor: REST_FACTOR });
const refreshFindings = follow("findings", () => isExamining && {}, showFindings);
showDrawer();
showDoctor();

let typing;
byId("search").addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(refreshLocks, TYPING_MILLIS);
});
byId("search").addEventListener("submit", (event) => {
  event.preventDefault();
  const id = encodeURIComponent(byId("pattern").value.toWellFormed());
  if (id === "") byId("pattern").focus();
  else location.hash = new URLSearchParams({ db: chosenDb(), id });
});
addEventListener("hashchange", () => {
  showDrawer();
  refreshKey();
});
byId("close").addEventListener("click", () => byId("drawer").close());
byId("drawer").addEventListener("close", () => {
  // The event comes late, and by then another key may be open.
  if (!byId("drawer").open) history.replaceState(null, "", location.href.split("#")[0]);
});
byId("pause").addEventListener("click", () => {
  isPaused = !isPaused;
  showStatus();
});
byId("examine").addEventListener("click", () => {
  isExamining = !isExamining;
  showDoctor();
  refreshFindings();
});
