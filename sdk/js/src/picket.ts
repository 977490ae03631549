import { Claims } from "./claims.js";
import { now } from "./clock.js";
import { BusyError, ClosedError, ignore, LostError, StaleTokenError } from "./errors.js";
import type { Lock } from "./lock.js";
import type { Leader, LockOptions, PicketOptions } from "./options.js";
import { resolveSettings } from "./settings.js";
import type { Holder } from "./wire.js";

/** How long one watch of a lock lasts before it is sent again. */
const WATCH_MS = 60_000;

/**
 * A client of one cluster. Make one and share it: its callers exclude each other as separate programs do.
 *
 * It keeps the process alive while it holds or awaits a lock, and not otherwise.
 */
export class Picket implements AsyncDisposable {
  readonly #claims: Claims;
  readonly #learning: NodeJS.Timeout;

  /** Checks the options. The first call connects. */
  constructor(options: PicketOptions = {}) {
    const settings = resolveSettings(options);
    const claims = (this.#claims = new Claims(settings));
    const learn = (): unknown => claims.keepAlive.active && claims.caller.cluster.learnMembers();
    this.#learning = setInterval(learn, Math.min(Math.max(settings.ttlMs / 10, 1000), 10_000)).unref();
  }

  /** Waits for a lock, or for several that are granted together under one token. */
  lock(names: string | readonly string[], options: LockOptions = {}): Promise<Lock> {
    return this.#claims.acquire([names].flat(), options);
  }

  /** Like {@link lock}, but returns null for a busy lock, and does not wait unless `waitMs` says so. */
  async tryLock(names: string | readonly string[], options: LockOptions = {}): Promise<Lock | null> {
    try {
      return await this.lock(names, { ...options, waitMs: options.waitMs ?? 0 });
    } catch (error) {
      if (error instanceof BusyError) return null;
      throw error;
    }
  }

  /**
   * Runs work under a lock, and unlocks afterwards. Throws what the work throws, or else `LostError` if the
   * lock was lost before the work ended.
   */
  async withLock<T>(names: string | readonly string[], work: (lock: Lock) => T | PromiseLike<T>, options: LockOptions = {}): Promise<T> {
    const lock = await this.lock(names, options);
    let result: T;
    try {
      result = await work(lock);
    } catch (error) {
      await lock.unlock().catch(ignore);
      throw error;
    }
    await lock[Symbol.asyncDispose]();
    return result;
  }

  /** Waits to lead an election, and publishes `value` while it does. Unlock to resign. */
  campaign(election: string, value: string, options: Pick<LockOptions, "waitMs" | "signal" | "priority" | "ttlMs" | "label"> = {}): Promise<Lock> {
    return this.lock(election, { ...options, value });
  }

  /** Returns an election's leader, or null if nobody leads. */
  async leader(election: string): Promise<Leader | null> {
    const { reply } = await this.#claims.interruptible(undefined, (wait) => wait.forCall(this.#claims.caller.start("lock", { name: election })));
    return leaderAmong(reply.holders);
  }

  /**
   * Yields an election's leader, or null, and then each change of leader or value. A consumer that falls behind
   * gets the latest. It waits through outages, and ends when the signal aborts or the client closes.
   */
  async *observe(election: string, { signal }: { signal?: AbortSignal } = {}): AsyncGenerator<Leader | null, void> {
    let last: Leader | null | undefined;
    let revision: number | undefined;
    for (;;) {
      try {
        const options = { timeoutMs: Infinity, waitUntil: revision === undefined ? undefined : now() + WATCH_MS };
        const { reply } = await this.#claims.interruptible(signal, (wait) => wait.forCall(this.#claims.caller.start("lock", { name: election, after: revision }, options)));
        const leader = leaderAmong(reply.holders);
        const changed = last === undefined || leader?.token !== last?.token || leader?.value !== last?.value;
        [last, revision] = [leader, reply.revision];
        if (changed) yield leader;
      } catch (error) {
        if (signal?.aborted || error instanceof ClosedError) return;
        if (!(error instanceof LostError)) throw error;
        revision = undefined; // the cluster has changed, and the old one's revisions are void
      }
    }
  }

  /** Reports whether a token holds a lock. The answer can be out of date on arrival; a fence cannot. */
  async validate(lock: string, token: number): Promise<boolean> {
    try {
      await this.#claims.interruptible(undefined, (wait) => wait.forCall(this.#claims.caller.start("validate", { lock, token })));
      return true;
    } catch (error) {
      if (error instanceof StaleTokenError) return false;
      throw error;
    }
  }

  /** Ends every wait, aborts every lock's signal and releases the locks, within 3 s. Stop the work first. */
  close(): Promise<void> {
    clearInterval(this.#learning);
    return this.#claims.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

function leaderAmong(holders: readonly Holder[]): Leader | null {
  const holder = holders.find(({ ended, mode }) => !ended && mode === "exclusive");
  return holder ? { token: holder.token, value: holder.value, label: holder.label } : null;
}
