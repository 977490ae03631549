// The list of sessions, and the page of one session.

import { get } from "./api.js";
import { h } from "./dom.js";
import { count, duration } from "./format.js";
import { age, badge, card, cutShort, empty, href, lockLinks, pager, table, text, token, who } from "./parts.js";

const pageSize = 50;
const listedClaims = 500;

export const sessionsPage = {
  tab: "sessions",
  controls: [],
  title: () => "Sessions",
  load: ({ after }, signal) => get("sessions", { after, limit: pageSize }, signal),
  draw: ({ sessions, next }, { query, now }) => card("Open now",
    sessions.length > 0 ? sessionTable(sessions, now) : empty(
      h("h3", "No session is open"),
      h("p", "A session is one lease shared by many claims. The Go client opens one; a claim with its own TTL needs none.")),
    pager("sessions", query, next)),
};

export const sessionPage = {
  tab: "sessions",
  controls: [],
  title: () => "Session",
  load: ({ id }, signal) => get(`sessions/${encodeURIComponent(id)}`, {}, signal),
  draw: (session, { now }) => [card("Lease", sessionTable([session], now)), claimList(session)],
};

function sessionTable(sessions, now) {
  return table(["Session", "Key", "Claims", "Open for", "TTL", "Lease left"], sessions.map((session) => ({
    key: session.id,
    cells: [
      h("a", { href: href("session", { id: session.id }) }, who({ label: session.label })),
      session.key && text(session.key),
      count(session.claim_count),
      age(session.since, now),
      duration(session.ttl_ms),
      [h("meter", { value: session.lease_ms / session.ttl_ms, low: 0.33, optimum: 1, "aria-hidden": true }), duration(session.lease_ms)],
    ],
  })));
}

function claimList({ claims = [], claim_count: total }) {
  if (total === 0) return card("Claims", empty("This session holds nothing and waits for nothing."));
  const rows = claims.slice(0, listedClaims).map((claim) => ({
    key: claim.id,
    cells: [lockLinks(claim.locks), who(claim), claim.mode,
      claim.token ? badge("ok", "holding") : badge("plain", "waiting"), claim.token && token(claim.token)],
  }));
  return card("Claims", table(["Lock", "Who", "Mode", "State", "Token"], rows), cutShort(rows.length, total));
}
