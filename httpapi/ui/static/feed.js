// Follows the history, and keeps a bounded part of it.

import { get, repeat, stream } from "./api.js";

// An event counts once for each of its locks, since each costs a bar to draw.
const keptEvents = 5000;
const keptLosses = 200;

// outcome says how the hold of an "ended" event finished: released, expired or
// revoked. A session that lapsed and a maximum hold count as expiries.
export function outcome(event) {
  const reason = event.session_reason ?? event.reason;
  return reason === "released" || reason === "revoked" ? reason : "expired";
}

export const isLoss = (event) => event.type === "ended" && outcome(event) !== "released";

export class Feed {
  // events are the latest, oldest first, with no gap.
  events = [];
  // losses are kept apart, so that a flood of releases cannot wash them away.
  losses = [];
  #after;

  // With exact, prefix is one lock's whole name. With key, only that API key's events are kept.
  constructor(prefix, exact, key) {
    this.key = key;
    this.prefix = prefix;
    this.exact = exact;
  }

  covers(name) {
    return this.exact ? name === this.prefix : name.startsWith(this.prefix);
  }

  // follow reads on from where it last stopped, until signal aborts.
  follow(signal, changed) {
    repeat(signal, async () => {
      let opened = false;
      try {
        this.#after ??= await this.#start(signal);
        for await (const events of stream({ prefix: this.prefix, after: this.#after }, signal)) {
          if (signal.aborted || events.length === 0) continue;
          opened = true;
          this.#add(events);
          changed();
        }
      } catch (error) {
        // Any other failure also stops the page's polls, which report it.
        if (error.code === "too_old") this.#skip(opened);
      }
    });
  }

  // A filter may match little, so its whole history is read. With none, the
  // older events would only be thrown away.
  async #start(signal) {
    if (this.prefix || this.key) return 0;
    const { revision } = await get("status", {}, signal);
    return Math.max(0, revision - keptEvents);
  }

  // A reader that fell behind starts afresh. One that asked for more than the
  // node keeps takes what there is.
  #skip(fellBehind) {
    this.events = [];
    this.losses = [];
    this.#after = fellBehind ? undefined : 0;
  }

  #add(events) {
    this.#after = events.at(-1).revision;
    for (const event of events) {
      event.at = Date.parse(event.time);
      event.covered = event.locks.filter((name) => this.covers(name));
    }
    const ours = events.filter((event) => event.covered.length > 0 && (!this.key || event.key === this.key));
    this.events = latest(this.events.concat(ours));
    this.losses = latest(this.losses.concat(ours.filter(isLoss)).slice(-keptLosses));
  }
}

function latest(events) {
  let room = keptEvents;
  return events.slice(events.findLastIndex((event) => (room -= event.covered.length) < 0) + 1);
}
