// test/sdks/js_test.go runs these with PICKET_ENDPOINTS set to a real cluster.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";

import { InvalidError, Picket, UnavailableError } from "picketlock";

const node = process.env.PICKET_ENDPOINTS.split(",")[0];

function connect(t, options) {
  const picket = new Picket({ ttlMs: 60_000, timeoutMs: 60_000, ...options });
  t.after(() => picket.close());
  return picket;
}

/** Starts a proxy, and returns its URL. `handle` gets a body and a function that forwards it. Null cuts the connection. */
async function startProxy(t, handle) {
  const server = createServer(async (request, response) => {
    const body = await text(request).catch(() => "");
    const forward = async () => (await fetch(node + request.url, { method: request.method, body: body || undefined })).text();
    const reply = await handle(body, forward);
    if (reply === null) response.destroy();
    else response.end(reply);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

async function runScript(code, env) {
  const script = `import { Picket } from "picketlock"; ${code}`;
  const { stdout } = await promisify(execFile)(process.execPath, ["--input-type=module", "-e", script], { env: { ...process.env, ...env } });
  return stdout.trim();
}

test("an argument that JSON cannot carry fails its own call", async (t) => {
  const picket = connect(t);
  await assert.rejects(picket.validate("a", 5n), InvalidError); // before the cluster is known
  await assert.rejects(picket.lock(randomUUID(), { priority: 1n }), InvalidError);
});

test("a malformed HTTPS_PROXY fails the call, and its password is not shown", async () => {
  const proxy = "http://me:secret@127.0.0.1:port";
  const output = await runScript(`await new Picket({ endpoints: "https://127.0.0.1:1", timeoutMs: 2000 }).tryLock("a").catch((error) => console.log(error.message))`, {
    HTTPS_PROXY: proxy, https_proxy: proxy, NO_PROXY: "", no_proxy: "", npm_config_https_proxy: "", npm_config_no_proxy: "",
  });
  assert.match(output, /HTTPS_PROXY/);
  assert.doesNotMatch(output, /secret/);
});

test("another service's JSON is not taken for a node's status", async (t) => {
  for (const status of [{ cluster: "two\nlines" }, { cluster: { name: "a" } }, { cluster: "a", members: 3 }, { cluster: "a", members: [null] }]) {
    const endpoints = await startProxy(t, () => JSON.stringify(status));
    await assert.rejects(connect(t, { endpoints, timeoutMs: 300 }).tryLock("a"), UnavailableError);
  }
});

test("an abort listener may unlock too", async (t) => {
  const lock = await connect(t).lock(randomUUID());
  const unlocks = [];
  lock.signal.addEventListener("abort", () => unlocks.push(lock.unlock()));
  await lock.unlock();
  assert.deepEqual(await Promise.all(unlocks), [undefined]);
});

test("a change whose reply was lost does not overwrite a later one", async (t) => {
  let cut = false;
  const endpoints = await startProxy(t, async (body, forward) => {
    const reply = await forward();
    if (cut || !body.includes('"mine"')) return reply;
    cut = true;
    await fetch(`${node}/v1/renew`, { method: "POST", body: JSON.stringify({ id: JSON.parse(body).calls[0].renew.id, value: "later" }) });
    return null;
  });
  const [picket, name] = [connect(t, { endpoints }), randomUUID()];
  const lock = await picket.lock(name);
  await assert.rejects(lock.setValue("mine"), { name: "UnavailableError", outcomeUnknown: true });
  assert.equal((await picket.leader(name)).value, "later");
  await picket.close();
});

test("tryLock gives up if every grant arrives after its lease has ended", { timeout: 60_000 }, async (t) => {
  const endpoints = await startProxy(t, async (body, forward) => {
    const reply = await forward();
    if (/"(acquire|renew)"/.test(body)) await sleep(600);
    return reply;
  });
  const picket = connect(t, { endpoints, timeoutMs: 2000 });
  await assert.rejects(picket.tryLock(randomUUID(), { ttlMs: 500 }), UnavailableError);
  await picket.close();
});

test("a change keeps the process alive even if its lock is lost meanwhile", async (t) => {
  const endpoints = await startProxy(t, (body, forward) => (body.includes('"seq"') ? null : forward()));
  const script = `const lock = await new Picket({ timeoutMs: 4000 }).lock("${randomUUID()}", { maxHoldMs: 3000 });
    await lock.setValue("x").catch(() => console.log("settled"));`;
  assert.equal(await runScript(script, { PICKET_ENDPOINTS: endpoints }), "settled");
});
