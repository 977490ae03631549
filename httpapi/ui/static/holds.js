// Works out, from events, who held each lock from when to when.

import { outcome } from "./feed.js";

// holdsByLock maps a lock's name to its holds: {from, to, kind, label, token,
// mode}. The kind is an outcome, "holding", or "reserved" for a minimum hold
// that outlasts its claim. locks adds holders older than the feed's events.
export function holdsByLock(feed, locks, now) {
  const byLock = new Map();
  const add = (names, { label, token, mode }, kind, from, to) => {
    for (const name of names) {
      if (!byLock.has(name)) byLock.set(name, []);
      byLock.get(name).push({ label, token, mode, kind, from, to });
    }
  };
  const oldest = feed.events[0]?.revision ?? Infinity;
  const events = [...feed.losses.filter((event) => event.revision < oldest), ...feed.events];
  const byToken = Map.groupBy(events.filter((event) => event.token && event.type !== "updated"), (event) => event.token);

  for (const story of byToken.values()) {
    const { granted = [], ended = [], freed = [] } = Object.groupBy(story, (event) => event.type);
    // Re-entry grants one token several times, and that is one hold.
    const from = Math.min(granted[0]?.at ?? Infinity, ...ended.map((end) => end.at - (end.held_ms ?? 0)));
    const end = ended.at(-1);
    if (granted.length > ended.length) {
      add(granted[0].covered, granted[0], "holding", from, now);
    } else if (end) {
      add(end.covered, end, outcome(end), from, end.at);
      if (end.min_hold_left_ms) {
        add(end.covered, end, "reserved", end.at, freed[0]?.at ?? Math.min(now, end.at + end.min_hold_left_ms));
      }
    }
  }
  for (const { name, holders } of locks) {
    for (const [token, [holder]] of Map.groupBy(holders, ({ token }) => token)) {
      if (!byToken.has(token)) add([name], holder, holder.ended ? "reserved" : "holding", Date.parse(holder.since), now);
    }
  }
  return byLock;
}
