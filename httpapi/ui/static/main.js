// Picks the page that the address names, keeps its data fresh, and draws it.
//
// A page has: tab, the link that it lights; controls, the ids of those that it
// uses; title(query); load(query, signal), which is polled; and draw(data,
// scene). A page with the "range" control also gets a feed of events.

import { get, now, poll } from "./api.js";
import { clusterPage, health, memberViews, summary } from "./cluster.js";
import { byId, h, render } from "./dom.js";
import { Feed } from "./feed.js";
import { lockPage, locksPage } from "./locks.js";
import { askForKey, loginShown, offerLogin } from "./login.js";
import { badge, empty, href, text } from "./parts.js";
import { offerRevoke } from "./revoke.js";
import { sessionPage, sessionsPage } from "./sessions.js";
import { offerTheme } from "./theme.js";
import { timelinePage } from "./timeline.js";
import { topPage } from "./top.js";

const pages = new Map(Object.entries({
  top: topPage, locks: locksPage, lock: lockPage, timeline: timelinePage, sessions: sessionsPage, session: sessionPage, cluster: clusterPage,
}));
// However fast events come, they cause a drawing only this often.
const drawEvery = 500;
// The health banner explains these failures; the page keeps what it last knew.
const passing = new Set(["unreachable", "unavailable", "outcome_unknown", "overloaded"]);

const status = {};
const cluster = {};
let leaderSeen = performance.now();
let clusterId;
let visit; // {page, query, result, feed, now, paused}
let running = new AbortController();
let drawTimer;

function open() {
  const [, name, search] = location.hash.match(/^#?([^?]*)\??(.*)$/);
  const page = pages.get(name) ?? topPage;
  const query = { prefix: "", after: "", name: "", id: "", by: "", key: "", ...Object.fromEntries(new URLSearchParams(search)) };
  const feed = page.controls.includes("range") && (page === lockPage ? new Feed(query.name, true) : new Feed(query.prefix, false, page === timelinePage ? query.key : ""));
  visit = { page, query, feed, result: {}, now: now(), paused: false };

  for (const id of ["prefix", "key-filter", "lost", "range"]) byId(id).hidden = !page.controls.includes(id);
  for (const link of document.querySelectorAll("nav a")) {
    const [tab] = link.hash.slice(1).split("?");
    link.ariaCurrent = tab === page.tab ? "page" : null;
    const { controls } = pages.get(tab);
    if (controls.includes("prefix")) link.href = href(tab, { prefix: query.prefix, key: controls.includes("key-filter") && query.key });
  }
  if (byId("prefix").value.trimStart() !== query.prefix) byId("prefix").value = query.prefix;
  if (byId("key-filter").value.trim() !== query.key) byId("key-filter").value = query.key;
  byId("title").textContent = page.title(query);
  render(byId("notice"));
  run();
}

// run starts the polls afresh. A hidden tab asks for nothing: its stream would
// use up one of the six connections that a browser allows to a node.
function run() {
  running.abort();
  running = new AbortController();
  if (document.hidden || loginShown()) return;
  const { signal } = running;
  const { page, query, result, feed, paused } = visit;
  poll(status, () => get("status", {}, signal), signal, statusChanged);
  poll(cluster, () => get("members", {}, signal), signal, drawSoon);
  if (!paused) {
    poll(result, () => page.load(query, signal), signal, draw);
    if (feed) feed.follow(signal, drawSoon);
  }
  draw();
}

function statusChanged() {
  if (status.error?.code === "unauthenticated") {
    running.abort();
    status.error = cluster.error = visit.result.error = undefined;
    askForKey();
    return;
  }
  if (status.data?.leader) leaderSeen = performance.now();
  const known = clusterId;
  clusterId = status.data?.cluster || known;
  // A cluster that was formed anew numbers its events from 1 again.
  if (known && known !== clusterId) open();
  else if (known) drawSoon();
  else draw();
}

function drawSoon() {
  drawTimer ??= setTimeout(draw, drawEvery);
}

function draw() {
  clearTimeout(drawTimer);
  drawTimer = undefined;
  const { page, query, result, paused } = visit;
  const { tone, headline, advice, stale } = health(status, cluster, performance.now() - leaderSeen);
  const members = memberViews(status, cluster);
  // Time stands still for data that is no longer refreshed.
  if (!paused && !stale && !result.error) visit.now = now();

  document.title = `${stale ? headline : page.title(query)} · Picket`;
  render(byId("health"), badge(tone, headline));
  render(byId("banner"), advice && h(`p.banner.${tone}`, h("strong", `${headline}. `), advice,
    stale && result.data && " What is below may be out of date."));
  render(byId("summary"), status.data && summary(status.data, members));
  render(byId("pause"), paused ? "Resume" : "Pause");
  byId("view").classList.toggle("stale", page === clusterPage ? Boolean(status.error) : Boolean(stale || result.error) && Boolean(result.data));
  render(byId("view"), content(members));
}

function content(members) {
  const { page, query, feed, result: { data, error } } = visit;
  // Only a session's page can ask about something that has ended.
  if (error?.code === "ended") return h("section.card", empty("This session has ended, and its claims with it."));
  if (error && !(data && passing.has(error.code))) return h("section.card", empty(text(error.message)));
  if (!data) return h("section.card", empty("Loading…"));
  const lostOnly = page.controls.includes("lost") && byId("lost").control.checked;
  return page.draw(data, { query, feed, members, lostOnly, now: visit.now, range: Number(byId("range").value) });
}

function offerFilters() {
  let typing;
  const filter = () => {
    clearTimeout(typing);
    typing = setTimeout(() => {
      // No name starts with white space, so a pasted space can only be a slip.
      history.replaceState(null, "", href(visit.page.tab, { by: visit.query.by, prefix: byId("prefix").value.trimStart(), key: byId("key-filter").value.trim() }));
      open();
    }, 200);
  };
  for (const id of ["prefix", "key-filter"]) byId(id).addEventListener("input", filter);
  addEventListener("hashchange", () => clearTimeout(typing));
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input") || byId("prefix").hidden) return;
    event.preventDefault();
    byId("prefix").focus();
  });
}

offerTheme();
offerLogin(run);
offerRevoke();
offerFilters();
byId("range").addEventListener("change", draw);
byId("lost").addEventListener("change", draw);
byId("pause").addEventListener("click", () => {
  visit.paused = !visit.paused;
  run();
});
document.addEventListener("visibilitychange", run);
addEventListener("hashchange", () => {
  open();
  byId("title").focus();
});
open();
