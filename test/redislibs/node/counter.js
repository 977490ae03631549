// Counts under redlock on ioredis: see ../doc.go.
import { setTimeout as sleep } from "node:timers/promises";
import Redis from "ioredis";
import Redlock from "redlock";

const { LOCK, LEASE_MS, COUNTER_URL, REDIS_ADDRESS, REDIS_SENTINELS, REDIS_MASTER } = process.env;
const lease = Number(LEASE_MS);

/** @returns {Redis} */
function connect() {
  if (REDIS_ADDRESS) return new Redis(`redis://${REDIS_ADDRESS}`);
  const sentinels = REDIS_SENTINELS.split(",").map((address) => {
    const [host, port] = address.split(":");
    return { host, port: Number(port) };
  });
  return new Redis({ sentinels, name: REDIS_MASTER, failoverDetector: true, sentinelCommandTimeout: 2000 });
}

const redis = connect().on("error", (error) => console.log(String(error)));
const redlock = new Redlock([redis], { retryCount: 30, retryDelay: 100, retryJitter: 50 });

/** @returns {Promise<never>} */
async function work() {
  for (;;) {
    try {
      const lock = await redlock.lock(LOCK, lease / 2);
      try {
        const token = await redis.call("PICKET.TOKEN", LOCK, lock.value);
        await lock.extend(lease);
        await (await fetch(`${COUNTER_URL}?token=${token}`)).text();
      } finally {
        await lock.unlock();
      }
    } catch (error) {
      console.log(String(error));
    }
    await sleep(20 + 60 * Math.random());
  }
}

await Promise.all([work(), work()]);
