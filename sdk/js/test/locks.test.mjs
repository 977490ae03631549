// test/sdks/js_test.go runs these with PICKET_ENDPOINTS set to a real cluster.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";

import { BusyError, ClosedError, InvalidError, LostError, Picket } from "picketlock";

function connect(t, options) {
  const picket = new Picket({ ttlMs: 60_000, timeoutMs: 60_000, ...options });
  t.after(() => picket.close());
  return picket;
}

const node = process.env.PICKET_ENDPOINTS.split(",")[0];

async function untilWaiters(name, count) {
  while ((await (await fetch(`${node}/v1/lock?name=${name}`)).json()).waiter_count !== count) await sleep(10);
}

function block(ms) {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
}

test("withLock returns the work's result, and unlocks whatever the work does", async (t) => {
  const [picket, name] = [connect(t), randomUUID()];
  const signal = await picket.withLock(name, async ({ token, signal }) => {
    assert.equal(await picket.validate(name, token), true);
    assert.equal(await picket.tryLock(name), null);
    return signal;
  });
  assert.ok(signal.reason instanceof ClosedError);
  const failure = new Error("the work failed");
  await assert.rejects(picket.withLock(name, () => Promise.reject(failure)), failure);
  const lock = await picket.tryLock(name);
  await lock[Symbol.asyncDispose]();
  await lock.unlock();
  assert.equal(await picket.validate(name, lock.token), false);
});

test("withLock throws if the lock was revoked during the work", async (t) => {
  const name = randomUUID();
  const revoke = ({ token }) => fetch(`${node}/v1/revoke`, { method: "POST", body: JSON.stringify({ lock: name, token }) });
  await assert.rejects(connect(t).withLock(name, revoke), { name: "LostError", reason: "revoked" });
});

test("a busy lock names its holder", async (t) => {
  const [picket, name] = [connect(t), randomUUID()];
  const { token } = await picket.lock(name, { label: "the holder" });
  await assert.rejects(picket.lock(name, { waitMs: 20.5 }), (error) => {
    assert.ok(error instanceof BusyError);
    assert.deepEqual(error.holders.map((h) => [h.token, h.label]), [[token, "the holder"]]);
    return true;
  });
});

test("a signal ends a wait with its reason, and leaves no claim", async (t) => {
  const [picket, name] = [connect(t), randomUUID()];
  await assert.rejects(picket.lock(name, { signal: AbortSignal.abort("too late") }), (reason) => reason === "too late");
  const controller = new AbortController();
  const holder = await picket.lock(name, { signal: controller.signal });
  const waiter = picket.lock(name, { signal: controller.signal });
  await untilWaiters(name, 1);
  controller.abort();
  await assert.rejects(waiter, { name: "AbortError" });
  await untilWaiters(name, 0);
  assert.equal(holder.held, true);
});

test("a blocked event loop finds the lock lost at once", async (t) => {
  const picket = connect(t);
  const take = () => picket.lock(randomUUID(), { ttlMs: 3000 });
  const [asked, checked, listened] = await Promise.all([take(), take(), take()]);
  const signals = [asked.signal, checked.signal];
  const fired = once(listened.signal, "abort");
  block(3000);
  assert.equal(signals[0].aborted, true);
  assert.throws(() => signals[1].throwIfAborted(), LostError);
  assert.equal(await Promise.race([fired.then(() => "the signal"), sleep(1, "a later timer")]), "the signal");
  await assert.rejects(asked.unlock(), /blocked/);
});

test("a thousand waiters do not hold up the release, and each gets its turn", async (t) => {
  const [picket, name] = [connect(t), randomUUID()];
  const holder = await picket.lock(name);
  const tokens = [];
  const waiters = Array.from({ length: 1000 }, () => picket.withLock(name, ({ token }) => tokens.push(token)));
  await untilWaiters(name, 1000);
  await holder.unlock();
  await Promise.all(waiters);
  assert.deepEqual(tokens, [...new Set(tokens)].sort((a, b) => a - b));
  assert.equal(tokens.length, 1000);
});

test("only a held lock keeps the process alive", async () => {
  const run = async (code) => {
    const script = `import { Picket } from "picketlock"; const picket = new Picket({ timeoutMs: 60000 }); ${code}`;
    return (await promisify(execFile)(process.execPath, ["--input-type=module", "-e", script])).stdout.trim();
  };
  assert.equal(await run(`console.log("unused")`), "unused");
  assert.equal(await run(`await picket.withLock("${randomUUID()}", () => console.log("idle"))`), "idle");
  assert.equal(await run(`const { signal } = await picket.lock("${randomUUID()}", { maxHoldMs: 3000 }); signal.onabort = () => console.log(signal.reason.reason)`), "max_hold");
});

test("an observer ends with its signal", async (t) => {
  const [picket, name, controller] = [connect(t), randomUUID(), new AbortController()];
  const { token } = await picket.campaign(name, "here", { label: "me" });
  const seen = [];
  for await (const leader of picket.observe(name, { signal: controller.signal })) {
    seen.push(leader);
    setImmediate(() => controller.abort());
  }
  assert.deepEqual(seen, [{ token, value: "here", label: "me" }]);
  assert.deepEqual(await picket.leader(name), seen[0]);
});

test("bad options are refused by name", async (t) => {
  for (const [options, message] of [
    [{ endpoints: " , " }, /endpoints is empty/],
    [{ endpoints: "ftp://n1" }, /ftp:\/\/n1/],
    [{ endpoints: "http://user:secret@n1" }, /^an endpoint takes no user or password: set apiKey$/],
    [{ ttlMs: NaN }, /ttlMs/],
    [{ timeoutMs: "5s" }, /timeoutMs/],
    [{ apiKey: "two\nlines" }, /API key/],
    [{ apiKeyFile: randomUUID() }, /ENOENT/],
  ]) {
    assert.throws(() => new Picket(options), { name: "InvalidError", message });
  }
  const picket = connect(t);
  for (const options of [{ waitMs: -1 }, { ttlMs: 1 }, { ttlMs: Infinity }, { limit: 0 }, { limit: NaN }, { priority: 0.5 }, { permits: 2 }, { owner: "me", ttlMs: 5000 }]) {
    await assert.rejects(picket.lock(randomUUID(), options), InvalidError, JSON.stringify(options));
  }
  await assert.rejects(picket.lock(""), InvalidError);
  await assert.rejects((await picket.lock(randomUUID())).extend(5000), /ttlMs/);
  await picket.close();
  await assert.rejects(picket.lock("a"), ClosedError);
});
