// The driver for the conformance suite. test/conformance/README.md has the protocol.
import { createInterface } from "node:readline";

import * as picketlock from "picketlock";

const clients = new Map();
const waits = new Map();
const locks = new Map();
const cancelled = new Error("cancelled");

const write = (line) => process.stdout.write(`${JSON.stringify(line)}\n`);

function failure(error) {
  const kinds = ["Busy", "Deadlock", "Lost", "Denied", "Invalid", "Unavailable", "Closed"];
  const kind = error === cancelled ? "cancelled" : kinds.find((name) => error instanceof picketlock[`${name}Error`])?.toLowerCase();
  return { error: kind ?? "other", message: kind ? error.message : String(error?.stack), outcome_unknown: error?.outcomeUnknown };
}

async function acquire(request, take) {
  const wait = new AbortController();
  waits.set(request.handle, wait);
  const lock = await take(wait.signal);
  locks.set(request.handle, lock);
  lock.signal.addEventListener("abort", () => {
    const { reason } = lock.signal;
    if (reason instanceof picketlock.LostError) write({ event: "lost", handle: request.handle, message: reason.message });
  });
  return { token: lock.token };
}

async function observe(client, { handle, locks: [election] }) {
  for await (const leader of client.observe(election)) write({ event: "leader", handle, ...leader });
}

const operations = {
  connect: (_, r) => {
    const options = { endpoints: r.endpoints, ttlMs: r.ttl_ms, timeoutMs: r.timeout_ms, cluster: r.cluster, apiKey: r.key, apiKeyFile: r.key_file, caFile: r.ca_file };
    clients.set(r.client, new picketlock.Picket(options));
  },
  lock: (client, r) => {
    const { shared, limit, permits, priority, label, value, owner } = r;
    const times = { waitMs: r.wait_ms, ttlMs: r.ttl_ms, minHoldMs: r.min_hold_ms, maxHoldMs: r.max_hold_ms };
    return acquire(r, (signal) => client.lock(r.locks, { signal, shared, limit, permits, priority, label, value, owner, ...times }));
  },
  campaign: (client, r) => acquire(r, (signal) => client.campaign(r.locks[0], r.value, { signal })),
  cancel: (_, r) => waits.get(r.handle).abort(cancelled),
  unlock: (_, r) => locks.get(r.handle).unlock(),
  held: (_, r) => ({ held: locks.get(r.handle).held }),
  extend: (_, r) => locks.get(r.handle).extend(r.ttl_ms),
  set_value: (_, r) => locks.get(r.handle).setValue(r.value),
  observe: (client, r) => void observe(client, r),
  close: (client) => client.close(),
};

createInterface({ input: process.stdin }).on("line", async (line) => {
  const request = JSON.parse(line);
  try {
    write({ n: request.n, ...(await operations[request.op](clients.get(request.client), request)) });
  } catch (error) {
    write({ n: request.n, ...failure(error) });
  }
});
