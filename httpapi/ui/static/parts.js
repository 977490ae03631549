// The pieces that the pages share.

import { h } from "./dom.js";
import { count, duration, moment, visible } from "./format.js";

export function href(page, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  return given.size ? `#${page}?${given}` : `#${page}`;
}

// text shows a string that a user chose.
export const text = (string) => h("bdi", visible(string));

export const muted = (...children) => h("span.muted", ...children);

export const badge = (tone, words) => h(`span.badge.${tone}`, words);

export const lockLink = (name) => h("a.name", { href: href("lock", { name }) }, text(name));

export function lockLinks(names) {
  const shown = names.slice(0, 3).map((name, i) => [i > 0 && ", ", lockLink(name)]);
  return [shown, names.length > 3 && muted(` and ${count(names.length - 3)} more`)];
}

// who names a holder, a waiter or a session.
export function who({ label, owner, key }) {
  return [label ? text(label) : muted("no label"), owner && muted(" as ", text(owner)),
    key && [" ", h("a.badge.plain", { href: href("top", { key }), title: "The API key: show its activity" }, text(key))]];
}

export function mode({ mode, limit, permits }) {
  if (permits) return `shared, ${count(permits)} of ${count(limit)} permits`;
  return limit ? `shared, limit ${count(limit)}` : mode;
}

export const token = (value) => h("code", String(value));

export const age = (since, now) => h("time", { title: `Since ${moment(since)}` }, duration(now - Date.parse(since)));

export const card = (heading, ...children) =>
  h("section.card", { "data-key": heading, "aria-label": heading }, h("h2", heading), children);

export const empty = (...children) => h("div.empty", ...children);

// table takes rows of {key, cells, tone}. Each cell carries its heading, which
// a narrow screen shows beside it.
export function table(headings, rows) {
  const cell = (content, i) => h("td", { "data-heading": headings[i] }, content && h("div", content));
  const row = ({ key, cells, tone }) => h(tone ? `tr.${tone}` : "tr", { "data-key": key }, cells.map(cell));
  return h("table",
    h("thead", h("tr", headings.map((heading) => h("th", { scope: "col" }, heading)))),
    h("tbody", rows.map(row)));
}

// pager links to the first and the next page of a list.
export function pager(page, { prefix, after }, next) {
  return (after || next) && h("footer",
    after && h("a", { href: href(page, { prefix }), "data-key": "first" }, "First page"),
    next && h("a", { href: href(page, { prefix, after: next }), rel: "next", "data-key": "next" }, "Next page"));
}

export function cutShort(shown, total) {
  return total > shown && h("footer", `The first ${count(shown)} of ${count(total)}.`);
}
