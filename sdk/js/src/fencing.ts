import { isUtf8 } from "node:buffer";

import { ignore, InvalidError, StaleTokenError } from "./errors.js";

/** One connection of `pg` or of `mysql2/promise`. A pool is not one. */
export interface SqlConnection {
  query(sql: string, values?: (string | number)[]): Promise<unknown>;
}

/**
 * Fences data in a SQL database, in the table that Picket's other clients use.
 *
 * Call `read` or `write` first in a transaction. The fence's row then stays locked until the transaction ends, which
 * makes the check and the work one step. On any error the transaction is rolled back.
 */
export interface Fence {
  /** The statement that creates the table `picket_fences` if it is absent. */
  readonly schema: string;
  /** Throws `StaleTokenError` if a higher token has written. Commit before you use what you read. */
  read(connection: SqlConnection, lock: string, token: number): Promise<void>;
  /** Throws `StaleTokenError` if a higher token has read or written. */
  write(connection: SqlConnection, lock: string, token: number): Promise<void>;
}

/** The drivers give a BIGINT as a string or a number. Every token fits a number exactly. */
interface Row {
  seen: string | number;
  written: string | number;
}

/** Locks and raises each row of a lock's fence, and returns the rows. A stale token changes none. */
type Raise = (connection: SqlConnection, lock: string, seen: number, written: number) => Promise<Row[]>;

function fence(schema: string, raise: Raise): Fence {
  const check = async (connection: SqlConnection, lock: string, token: number, writes: boolean): Promise<void> => {
    try {
      validate(lock, token);
      const rows = await raise(connection, lock, token, writes ? token : 0);
      const limit = Math.max(...rows.map((row) => Number(writes ? row.seen : row.written)));
      if (!Number.isFinite(limit)) throw new InvalidError("the connection gave no row of picket_fences: it must return rows as objects");
      if (token < limit) throw new StaleTokenError(`token ${token} may not ${writes ? "write" : "read"} under ${lock}, where ${limit} has been; take the lock again`);
    } catch (error) {
      await connection.query("ROLLBACK").catch(ignore);
      throw error;
    }
  };
  return {
    schema,
    read: (connection, lock, token) => check(connection, lock, token, false),
    write: (connection, lock, token) => check(connection, lock, token, true),
  };
}

/** Applies the cluster's own rules. A token that is too large would raise the fence past every real one for ever. */
function validate(lock: string, token: number): void {
  if (!Number.isSafeInteger(token) || token < 1) throw new InvalidError(`a token is a whole number from 1 to 2^53-1, not ${JSON.stringify(token)}`);
  if (lock === "" || lock !== lock.trim() || /\p{Cc}|\p{Cs}/u.test(lock) || Buffer.byteLength(lock) > 512) {
    throw new InvalidError("a lock's name has 1 to 512 bytes, no control character, and no white space at either end");
  }
}

// With synchronous_commit off, a crash could undo a raise whose read has been used.
const POSTGRES_RAISE = `INSERT INTO picket_fences AS f (name, seen, written) SELECT $1, $2, $3
FROM set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), true)
ON CONFLICT (name) DO UPDATE SET
  written = CASE WHEN excluded.written >= f.seen THEN excluded.written ELSE f.written END,
  seen = GREATEST(f.seen, excluded.seen)
RETURNING seen, written`;

/** The fence for PostgreSQL, through `pg`. */
export const postgresFence: Fence = fence(
  `CREATE TABLE IF NOT EXISTS picket_fences (
  name TEXT COLLATE "C" PRIMARY KEY, seen BIGINT NOT NULL, written BIGINT NOT NULL)`,
  async (connection, lock, seen, written) => {
    // PostgreSQL refuses this outside a transaction, where a fence would guard nothing.
    await connection.query("SAVEPOINT picket_fence; RELEASE SAVEPOINT picket_fence");
    return ((await connection.query(POSTGRES_RAISE, [lock, seen, written])) as { rows: Row[] }).rows;
  },
);

// The name is sent in hex, which no connection's character set changes.
const MYSQL_RAISE = `INSERT INTO picket_fences (name, seen, written) VALUES (UNHEX(?), ?, ?)
ON DUPLICATE KEY UPDATE written = IF(? >= seen, ?, written), seen = GREATEST(seen, CAST(? AS SIGNED))`;
// Without FOR UPDATE, an upsert that changed nothing leaves the transaction's old snapshot in view.
const MYSQL_SELECT = "SELECT seen, written FROM picket_fences WHERE name = UNHEX(?) FOR UPDATE";
const MYSQL_IN_TRANSACTION = 1;

/** The fence for MySQL and MariaDB, through `mysql2/promise`. Read the fenced data `FOR UPDATE`. */
export const mysqlFence: Fence = fence(
  `CREATE TABLE IF NOT EXISTS picket_fences (
  name VARBINARY(512) PRIMARY KEY, seen BIGINT NOT NULL, written BIGINT NOT NULL) ENGINE=InnoDB`,
  async (connection, lock, seen, written) => {
    const rows: Row[] = [];
    for (const name of mysqlSpellings(lock)) {
      const [{ serverStatus }] = (await connection.query(MYSQL_RAISE, [name, seen, written, written, written, seen])) as [{ serverStatus: number }];
      if (!(serverStatus & MYSQL_IN_TRANSACTION)) throw new InvalidError("a fence guards nothing outside a transaction: begin one first");
      rows.push(...((await connection.query(MYSQL_SELECT, [name])) as [Row[]])[0]);
    }
    return rows;
  },
);

// Where MySQL's latin1, which is Windows-1252, differs from ISO 8859-1: the bytes 0x80 to 0x9F.
const LATIN1_FROM_0X80 = "€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8dŽ\x8f\x90‘’“”•–—˜™š›œ\x9džŸ";

/** A program that binds the name as text over a latin1 connection stores other bytes. A token must pass both rows. */
function mysqlSpellings(lock: string): string[] {
  const codes = Array.from(lock, (character) => (LATIN1_FROM_0X80.includes(character) ? 0x80 + LATIN1_FROM_0X80.indexOf(character) : character.charCodeAt(0)));
  const hasOwnLatin1 = codes.every((code) => code <= 0xff) && !isUtf8(Buffer.from(codes));
  return (hasOwnLatin1 ? [Buffer.from(lock), Buffer.from(codes)] : [Buffer.from(lock)]).map((bytes) => bytes.toString("hex"));
}
