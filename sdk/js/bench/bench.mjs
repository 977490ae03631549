// Compares this client with redlock. bench/internal/clients runs it, and describes its input.
import { randomUUID } from "node:crypto";
import { createInterface } from "node:readline";

import Redis from "ioredis";
import { Picket } from "picketlock";
import Redlock from "redlock";

const TTL_MS = 30_000;
const picket = new Picket({ endpoints: process.env.BENCH_PICKET, ttlMs: TTL_MS });
const redlock = new Redlock(process.env.BENCH_REDLOCK.split(",").map((address) => new Redis(address)), { retryCount: -1 });
const libraries = {
  Picket: (name) => picket.lock(name),
  redlock: (name) => redlock.lock(name, TTL_MS),
};

for await (const line of createInterface({ input: process.stdin })) {
  const [, library, callers, locks, ms] = line.split(" ");
  const prefix = randomUUID();
  const end = performance.now() + Number(ms);
  let cycles = 0;
  const loop = async (_, caller) => {
    while (performance.now() < end) {
      const lock = await libraries[library](`${prefix}/${caller % locks}`);
      await lock.unlock();
      if (performance.now() < end) cycles++;
    }
  };
  await Promise.all(Array.from({ length: Number(callers) }, loop));
  console.log((cycles * 1000) / ms);
}
