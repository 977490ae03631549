import type { Claims } from "./claims.js";
import { ClosedError, ignore, InvalidError, LostError, NumberTakenError, type PicketError, UnavailableError } from "./errors.js";
import { Lease } from "./lease.js";
import type { Session, SessionClaim } from "./session.js";
import { milliseconds } from "./settings.js";
import type { Change, LeaseReply, Timed } from "./wire.js";

/** A lock that was granted. `await using` unlocks it at the end of the block. */
export interface Lock extends AsyncDisposable {
  /** The fencing token. Send it to the resource with every read and write. */
  readonly token: number;
  /** Aborts before the lease can end, with a `LostError`; or at the unlock, with a `ClosedError`. */
  readonly signal: AbortSignal;
  /** Whether the lock can be relied on at this moment. */
  readonly held: boolean;
  /** Releases the lock. Throws `LostError` if the lock was lost first, since the work may then have been unprotected. */
  unlock(): Promise<void>;
  /** Changes the TTL from now on. The lock must have been taken with `ttlMs`. */
  extend(ttlMs: number): Promise<void>;
  /** Changes the text that others can read. Observers see it. */
  setValue(value: string): Promise<void>;
}

export interface Granted {
  id: string;
  names: readonly string[];
  owner: string | undefined;
  token: number;
  /** The lease: a session's, or the latest reply about the claim's own. */
  lease: Session | Timed<LeaseReply>;
}

export class HeldLock implements Lock, SessionClaim {
  readonly granted = true;
  readonly token: number;
  readonly #claims: Claims;
  readonly #grant: Granted;
  readonly #session: Session | undefined;
  readonly #lease: Lease;
  #end: PicketError | undefined;
  #controller: AbortController | undefined;
  #unlocked: Promise<void> | undefined;
  #changes: Promise<void> = Promise.resolve();
  /** The highest number of a change that the cluster has reported, or refused as taken. */
  #seq = 0;

  constructor(claims: Claims, grant: Granted) {
    [this.#claims, this.#grant, this.token] = [claims, grant, grant.token];
    if ("sentAt" in grant.lease) {
      this.#lease = new Lease(grant.lease, (options) => claims.caller.start("renew", { id: grant.id }, options), (error) => this.lose(error));
    } else {
      this.#session = grant.lease;
      this.#lease = grant.lease.lease;
      grant.lease.claims.set(grant.id, this);
    }
    claims.held.add(this);
    claims.keepAlive.enter();
  }

  get held(): boolean {
    return this.#end === undefined && this.#lease.alive;
  }

  get signal(): AbortSignal {
    if (!this.#controller) {
      const { signal } = (this.#controller = new AbortController());
      // No timer runs while the event loop is blocked, so these two read the clock themselves (rule 7).
      Object.defineProperties(signal, {
        aborted: { get: () => !this.held && Reflect.get(AbortSignal.prototype, "aborted", signal) },
        throwIfAborted: { value: () => this.#checkHeld() },
      });
      if (this.#end) this.#controller.abort(this.#end);
    }
    return this.#controller.signal;
  }

  lose(error: LostError): void {
    this.#finish(new LostError(`the lock ${this.#grant.names.join(", ")} was lost: ${error.message}`, error.reason));
  }

  #finish(end: PicketError): void {
    if (this.#end) return;
    this.#end = end;
    if (!this.#session) this.#lease.stop();
    this.#claims.held.delete(this);
    this.#claims.keepAlive.leave();
    this.#controller?.abort(end);
  }

  #checkHeld(): void {
    if (!this.held && this.#end) throw this.#end;
  }

  unlock(): Promise<void> {
    if (!this.#unlocked) {
      // Ending the handle runs the signal's listeners, and one of them may call unlock again.
      let settle!: (outcome: Promise<void>) => void;
      this.#unlocked = new Promise((resolve) => (settle = resolve));
      settle(this.#unlock());
    }
    return this.#unlocked;
  }

  /** The work was protected even if no quorum has confirmed the release yet, so that is no failure of the block. */
  async [Symbol.asyncDispose](): Promise<void> {
    try {
      await this.unlock();
    } catch (error) {
      if (!(error instanceof UnavailableError)) throw error;
    }
  }

  async #unlock(): Promise<void> {
    const wasHeld = this.held;
    // Invariant: the handle ends before its release is sent (rule 15).
    this.#finish(new ClosedError("the lock was unlocked"));
    const release = this.#claims.release(this.#grant.id, this.#session, this.#grant.owner);
    if (wasHeld) return this.#claims.awaitRelease(release);
    release.catch(ignore);
    if (this.#end instanceof LostError) throw this.#end;
    throw new LostError("the client was closed while the lock was held", "released");
  }

  /** Ends the handle because its client is closing, and releases a claim that no session covers. */
  async close(error: ClosedError): Promise<void> {
    this.#finish(error);
    if (!this.#session) await this.#claims.release(this.#grant.id, undefined, undefined);
  }

  async extend(ttlMs: number): Promise<void> {
    if (this.#session) throw new InvalidError("this lock shares the client's session: take it with ttlMs to give it a lease that can be extended");
    return this.#change({ ttl_ms: milliseconds("ttlMs", ttlMs) });
  }

  setValue(value: string): Promise<void> {
    return this.#change({ value });
  }

  /** Changes go one at a time, so that their numbers follow the order of the calls (rule 4). */
  #change(change: Change): Promise<void> {
    const done = this.#claims.keepAlive.during(this.#changes.then(() => this.#sendChange(change)));
    this.#changes = done.catch(ignore);
    return done;
  }

  async #sendChange(change: Change): Promise<void> {
    for (;;) {
      this.#checkHeld();
      // No number is skipped: a change that failed may still arrive, and must not outrank somebody else's newer one.
      const seq = this.#seq + 1;
      try {
        const renewed = await this.#claims.caller.start("renew", { id: this.#grant.id, seq, ...change }, { lane: "alone" }).result;
        if (!this.#session) this.#lease.accept(renewed);
        this.#seq = Math.max(seq, renewed.reply.seq ?? 0);
        if (this.#seq === seq) return this.#checkHeld();
        // A higher number in the reply is somebody else's change. Sending ours again could undo theirs (rule 4).
        if (renewed.repeated) throw new UnavailableError("somebody else changed the lock at the same time, so this change may or may not have taken effect", true);
      } catch (error) {
        if (error instanceof LostError) this.lose(error);
        if (!(error instanceof NumberTakenError)) throw error;
        this.#seq = seq;
      }
    }
  }
}
