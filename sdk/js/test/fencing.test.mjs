// test/sdks/js_test.go runs these with POSTGRES_URL and MYSQL_URL set to real servers.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";

import mysql from "mysql2/promise";
import pg from "pg";
import { InvalidError, mysqlFence, postgresFence, StaleTokenError } from "picketlock";

const databases = {
  postgres: {
    fence: postgresFence,
    async connect() {
      const client = new pg.Client(process.env.POSTGRES_URL);
      await client.connect();
      return client;
    },
  },
  mysql: { fence: mysqlFence, connect: (options) => mysql.createConnection({ uri: process.env.MYSQL_URL, ...options }) },
};

async function open(t, { fence, connect }, options) {
  const connection = await connect(options);
  t.after(() => connection.end());
  await connection.query(fence.schema);
  const access = async (kind, lock, token) => {
    await connection.query("BEGIN");
    await fence[kind](connection, lock, token);
    await connection.query("COMMIT");
  };
  return { connection, access };
}

for (const [name, database] of Object.entries(databases)) {
  test(`${name}: a write passes no later reader or writer, and a read no later writer`, async (t) => {
    const [{ access }, lock] = [await open(t, database), `'; --?$1 ${randomUUID()}`];
    const top = Number.MAX_SAFE_INTEGER;
    await access("write", lock, top - 3);
    await access("write", lock, top - 3);
    await assert.rejects(access("read", lock, top - 4), StaleTokenError);
    await access("read", lock, top);
    await access("read", lock, top - 1);
    await assert.rejects(access("write", lock, top - 1), StaleTokenError);
    await access("write", lock, top);
    await access("write", lock.toUpperCase(), 1);
  });

  test(`${name}: a refusal rolls the transaction back`, async (t) => {
    const [{ connection, access }, lock, other] = [await open(t, database), randomUUID(), randomUUID()];
    await access("write", lock, 5);
    await connection.query("BEGIN");
    await database.fence.write(connection, other, 9);
    await assert.rejects(database.fence.write(connection, lock, 4), StaleTokenError);
    await connection.query("COMMIT");
    await access("write", other, 1);
  });

  test(`${name}: bad input, and use outside a transaction, are refused`, async (t) => {
    const { connection, access } = await open(t, database);
    for (const [lock, token] of [["a", 0], ["a", 2 ** 53], ["a", 1.5], ["a", "7"], ["", 1], ["a\n", 1], ["\ud800", 1], ["x".repeat(513), 1]]) {
      await assert.rejects(access("write", lock, token), InvalidError);
    }
    await assert.rejects(database.fence.write(connection, randomUUID(), 1), /transaction/);
  });

  // The Go test that starts these has written token 200.
  test(`${name}: the fence is the one that Go uses`, async (t) => {
    const { access } = await open(t, database);
    await assert.rejects(access("write", "café €", 150), StaleTokenError);
    await access("write", "café €", 300);
  });
}

test("mysql: a row stored in latin1 still fences", async (t) => {
  const { connection, access } = await open(t, databases.mysql, { charset: "latin1" });
  await connection.query("INSERT INTO picket_fences VALUES (CAST(CONVERT(_utf8mb4 x'C3A9E282AC' USING latin1) AS BINARY), 200, 200)");
  await assert.rejects(access("write", "é€", 150), StaleTokenError);
});

test("postgres: the fence's transaction is durable", async (t) => {
  const { connection } = await open(t, databases.postgres);
  await connection.query("SET synchronous_commit = off; COMMIT; BEGIN");
  await postgresFence.read(connection, randomUUID(), 1);
  assert.deepEqual((await connection.query("SHOW synchronous_commit")).rows, [{ synchronous_commit: "on" }]);
});
