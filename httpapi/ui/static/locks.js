// The list of locks, and the page of one lock.

import { apiKey, get } from "./api.js";
import { chart } from "./chart.js";
import { h } from "./dom.js";
import { count, duration, visible } from "./format.js";
import { age, badge, card, cutShort, empty, href, lockLink, mode, muted, pager, table, text, token, who } from "./parts.js";
import { revokeButton } from "./revoke.js";
import { eventList } from "./timeline.js";

const pageSize = 50;
// How many holders, and how many waiters, the list shows for each lock.
const preview = 3;

export const locksPage = {
  tab: "locks",
  controls: ["prefix", "range"],
  title: () => "Locks",
  load: ({ prefix, after }, signal) => get("locks", { prefix, after, limit: pageSize }, signal),
  draw: ({ locks, next }, scene) => [
    (locks.length > 0 || scene.feed.events.length > 0) && chart(scene, locks, 6),
    card("Held now",
      locks.length === 0 ? nothingHeld(scene.query) : table(
        ["Lock", "Holder", "Token", "Held for", "Lease left", "Queue", "Action"],
        locks.flatMap((lock) => lockRows(lock, scene.now))),
      pager("locks", scene.query, next)),
  ],
};

export const lockPage = {
  tab: "locks",
  controls: ["lost", "range"],
  title: ({ name }) => visible(name),
  load: ({ name }, signal) => get("lock", { name }, signal),
  draw: (lock, scene) => [holderList(lock, scene.now), queue(lock, scene.now), chart(scene, [lock], 1), eventList(scene)],
};

function nothingHeld({ prefix, after }) {
  if (after) return empty("There are no more locks.");
  if (prefix) return empty("No lock that starts with “", text(prefix), "” is held. Names are case-sensitive.");
  const key = apiKey.get() ? ` -H "Authorization: Bearer $PICKET_API_KEY"` : "";
  return empty(
    h("h3", "No lock is held"),
    h("p", "Take one for 30 seconds, and watch it appear here:"),
    h("pre", `curl ${new URL("../v1/acquire", location.href)}${key} -d '{"lock":"demo","label":"my first lock"}'`));
}

// holdersOf merges the claims that share a token, as those of a re-entered lock
// do, into one holder with their number as claims. The node lists only a lock's
// first claims, so the last holder may have more: it is then marked partial.
function holdersOf(lock) {
  const holders = [...Map.groupBy(lock.holders, (claim) => claim.token).values()].map((claims) => {
    const strongest = claims.find((claim) => claim.mode === "exclusive") ?? claims[0];
    const values = [...new Set(claims.map((claim) => claim.value).filter(Boolean))];
    return { ...strongest, since: claims.map((claim) => claim.since).reduce(earlier), values, claims: claims.length };
  });
  const last = holders.at(-1);
  const unlisted = lock.holder_count - lock.holders.length;
  // An exclusive holder is the only one, so all the claims are its own.
  if (last?.mode === "exclusive") last.claims += unlisted;
  else if (last?.owner && unlisted > 0) last.partial = true;
  return holders;
}

const earlier = (a, b) => (Date.parse(b) < Date.parse(a) ? b : a);

const claimsOf = (holders) => holders.reduce((sum, holder) => sum + holder.claims, 0);

function holderName(holder) {
  const times = `held ${holder.partial ? "at least " : ""}${count(holder.claims)} times`;
  return [who(holder), holder.claims > 1 && [" ", badge("plain", times)]];
}

// lockRows gives a row to each holder. The first also has the name and queue.
function lockRows(lock, now) {
  const holders = holdersOf(lock).slice(0, preview);
  if (holders.length === 0) {
    return { key: `0 ${lock.name}`, cells: [lockLink(lock.name), muted("nobody"), "", "", "", queuePreview(lock), ""] };
  }
  return holders.map((holder, i) => ({
    key: `${holder.token} ${lock.name}`,
    tone: i > 0 && "more",
    cells: [
      i === 0 && lockLink(lock.name),
      [holderName(holder), holder.mode === "shared" && [" ", badge("plain", mode(holder))],
        i === holders.length - 1 && more(lock, lock.holder_count - claimsOf(holders))],
      token(holder.token), age(holder.since, now), lease(holder),
      i === 0 && queuePreview(lock),
      revokeButton(lock.name, holder),
    ],
  }));
}

function queuePreview(lock) {
  return lock.waiter_count > 0 &&
    [h("ol.queue", lock.waiters.slice(0, preview).map((waiter) => h("li", who(waiter)))), more(lock, lock.waiter_count - preview)];
}

function more({ name }, rest) {
  return rest > 0 && h("a.rest", { href: href("lock", { name }) }, `and ${count(rest)} more`);
}

function lease(holder) {
  if (holder.no_expiry) return badge("plain", "no expiry");
  return [h("time", duration(holder.lease_ms)), holder.ended && [" ", badge("plain", "minimum hold")]];
}

function holderList(lock, now) {
  if (lock.holder_count === 0) return card("Holders", empty("Nobody holds this lock."));
  const holders = holdersOf(lock);
  const rows = holders.map((holder) => ({
    key: holder.token,
    cells: [holderName(holder), mode(holder), token(holder.token), age(holder.since, now), lease(holder),
      holder.values.length > 0 && holder.values.map((value, i) => [i > 0 && " ", h("code.value", text(value))]), revokeButton(lock.name, holder)],
  }));
  return card("Holders",
    table(["Holder", "Mode", "Token", "Held for", "Lease left", "Value", "Action"], rows), cutShort(claimsOf(holders), lock.holder_count));
}

function queue(lock, now) {
  if (lock.waiter_count === 0) return card("Queue", empty("Nobody waits for it."));
  const rows = lock.waiters.map((waiter, i) => ({
    key: i,
    cells: [count(i + 1), who(waiter), mode(waiter), count(waiter.priority), age(waiter.since, now), duration(waiter.wait_ms)],
  }));
  return card("Queue",
    table(["Place", "Waiter", "Mode", "Priority", "Waiting for", "Gives up in"], rows), cutShort(rows.length, lock.waiter_count));
}
