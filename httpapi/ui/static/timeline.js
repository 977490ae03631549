// The timeline page, and the list of events that a lock's page shares.

import { get } from "./api.js";
import { chart } from "./chart.js";
import { h } from "./dom.js";
import { isLoss, outcome } from "./feed.js";
import { count, duration, moment } from "./format.js";
import { badge, card, empty, lockLinks, muted, table, text, token, who } from "./parts.js";

const listed = 100;
const lanes = 20;
const tones = { granted: "ok", expired: "bad", revoked: "warn" };
const causes = { max_hold: "reached its maximum hold", session_ended: "its session ended", abandoned: "its caller went away" };

export const timelinePage = {
  tab: "timeline",
  controls: ["prefix", "key-filter", "lost", "range"],
  title: () => "Who held what",
  load: ({ prefix }, signal) => get("locks", { prefix, limit: lanes }, signal),
  draw: ({ locks }, scene) => [chart(scene, heldWith(scene.query.key, locks), lanes), eventList(scene)],
};

// heldWith leaves only the holders that one API key made, if a key is given.
function heldWith(key, locks) {
  if (!key) return locks;
  return locks.map((lock) => ({ ...lock, holders: lock.holders.filter((holder) => holder.key === key) })).filter((lock) => lock.holders.length > 0);
}

export function eventList({ feed, lostOnly }) {
  const events = (lostOnly ? feed.losses : feed.events).slice(-listed).reverse();
  if (events.length === 0) return card("Events", empty("None in the recent history."));
  return card("Events",
    table(["Time", "Event", "Lock", "Who", "Token", "Detail"], events.map((event) => row(event, feed))),
    events.length === listed && h("footer", h("span", `The latest ${listed}. For more, run `, h("code", "picket events"), ".")));
}

function row(event, feed) {
  const word = event.type === "ended" ? outcome(event) : event.type;
  return {
    key: event.revision,
    tone: isLoss(event) && tones[word],
    cells: [
      h("time", { title: event.time }, moment(event.at)),
      badge(tones[word] ?? "plain", word),
      lockLinks(event.locks.toSorted((a, b) => feed.covers(b) - feed.covers(a))),
      who(event),
      event.token && token(event.token),
      detail(event),
    ],
  };
}

function detail(event) {
  const { revocation } = event;
  const facts = [
    event.mode === "shared" && "shared",
    event.permits && `${count(event.permits)} permits`,
    event.type === "updated" && "published a new value",
    event.waited_ms && `waited ${duration(event.waited_ms)}`,
    event.held_ms && `held ${duration(event.held_ms)}`,
    event.min_hold_left_ms && `stays taken for ${duration(event.min_hold_left_ms)}`,
    event.type === "left" && { expired: "its wait ran out", released: "cancelled" }[event.reason],
    causes[event.reason],
    revocation && ["by ", text(revocation.by), revocation.key && [" with key ", text(revocation.key)],
      revocation.reason && [": ", text(revocation.reason)]],
  ].filter(Boolean);
  return facts.length > 0 && muted(facts.map((fact, i) => [i > 0 && " · ", fact]));
}
