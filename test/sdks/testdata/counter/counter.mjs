// One of the workers of TestSlowFourLanguagesShareOneCounter, which describes them.
import { once } from "node:events";

import pg from "pg";
import { LostError, Picket, postgresFence, StaleTokenError } from "picketlock";

const picket = new Picket({ ttlMs: 3000 });
const db = new pg.Client(process.env.DATABASE_URL);
await db.connect();
for (let order; order !== "stop"; ) {
  try {
    await picket.withLock("counter", async ({ token }) => {
      await db.query("BEGIN");
      await postgresFence.read(db, "counter", token);
      const [{ value, command }] = (await db.query("SELECT value, command FROM counter")).rows;
      await db.query("COMMIT");
      order = command;
      if (order === "pause Node") {
        console.log("paused");
        await once(process.stdin, "data");
        process.stdin.destroy();
      }
      await db.query("BEGIN");
      await postgresFence.write(db, "counter", token);
      await db.query("UPDATE counter SET value = $1", [value + 1]);
      await db.query("COMMIT");
      console.log("incremented");
    });
  } catch (error) {
    if (error instanceof StaleTokenError) console.log("refused");
    else if (!(error instanceof LostError)) throw error;
  }
}
await db.end();
await picket.close();
