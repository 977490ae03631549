// The first page: the locks and the API keys that are busiest.

import { get } from "./api.js";
import { h } from "./dom.js";
import { count, duration } from "./format.js";
import { age, card, empty, href, lockLink, muted, table, text, who } from "./parts.js";

const listed = 20;

// Each figure has its heading, its name in by=, its field in a row, and its format.
const figures = [
  ["Waiters", "waiters", "waiters", count],
  ["Waiting time", "wait_time", "wait_time_ms", duration],
  ["Grants", "grants", "grants", count],
  ["Refusals", "refusals", "refusals", count],
];

export const topPage = {
  tab: "top",
  controls: ["prefix", "key-filter"],
  title: () => "Contention",
  load: ({ by, prefix, key }, signal) => get("top", { by, prefix, key, limit: listed }, signal),
  draw: (top, { query, now }) => [
    card("Busiest locks",
      top.locks.length === 0 ? nothingBusy(query) : ranking(top, query, top.locks, "Lock", lockLink, { "Held by": (row) => holder(row, now) }),
      h("footer", coverage(top))),
    top.keys.length > 0 && card("Busiest keys",
      ranking(top, query, top.keys, "Key", (key) => h("a.name", { href: topLink(query, { key }), title: "Show only this key" }, text(key))),
      query.key && h("footer", h("a", { href: topLink(query, { key: "" }) }, "Show all keys"))),
  ],
};

const topLink = ({ by, prefix, key }, change) => href("top", { by, prefix, key, ...change });

// ranking is a table whose headings sort it. The node does the sorting, since
// another order has other rows.
function ranking(top, query, rows, subject, name, more = {}) {
  const cell = (row, [, by, field, format]) => {
    if (row[field] === 0) return muted("0");
    return by === top.by ? [h("strong", format(row[field])), h("meter", { value: row[field] / rows[0][field], "aria-hidden": true })] : format(row[field]);
  };
  const element = table(
    [subject, ...figures.map(([heading]) => heading), ...Object.keys(more)],
    rows.map((row) => ({
      key: row.name,
      cells: [name(row.name), ...figures.map((figure) => cell(row, figure)), ...Object.values(more).map((content) => content(row))],
    })));
  element.classList.add("ranking");
  figures.forEach(([heading, by], i) => {
    const th = element.tHead.rows[0].cells[i + 1];
    th.replaceChildren(h("a", { href: topLink(query, { by }) }, heading));
    if (by === top.by) th.setAttribute("aria-sort", "descending");
  });
  return element;
}

const holder = (row, now) => row.holder && [who(row.holder), muted(" for ", age(row.holder.since, now))];

function coverage(top) {
  return [
    `Waiters are of now, and the other figures of the last ${duration(top.window_ms)}. `,
    top.window_ms - top.refusals_window_ms > 1000 && `Refusals are of the ${duration(top.refusals_window_ms)} since this leader took over. `,
    top.approximate && "Too many locks are in use to count each one, so figures may be too low.",
  ];
}

function nothingBusy({ prefix, key }) {
  return empty(
    h("h3", "Nothing is contended"),
    h("p", "No lock", prefix && [" that starts with “", text(prefix), "”"], " was granted, waited for or refused",
      key && [" with the key “", text(key), "”"], " in the last minutes. ", h("a", { href: href("locks", { prefix }) }, "See the locks that are held"), "."));
}
