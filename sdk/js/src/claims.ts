import { Caller } from "./call.js";
import { KeepAlive, now, within } from "./clock.js";
import { BusyError, ClosedError, DeadlockError, describe, ignore, InvalidError, LostError, UnavailableError, UntrustedError } from "./errors.js";
import { termOf } from "./lease.js";
import { HeldLock } from "./lock.js";
import type { LockOptions } from "./options.js";
import { newId, Session } from "./session.js";
import { milliseconds, type Settings } from "./settings.js";
import type { AcquireRequest, Calls, LeaseReply, Timed } from "./wire.js";
import { Wait } from "./wait.js";

/** How long closing, and the release of an abandoned claim, may keep the process alive (rule 17). */
const CLOSE_MS = 3000;

type Terms = Omit<AcquireRequest, "id" | "wait_ms" | "session">;

/** All of a client's claims: it asks for them, keeps track of them, and releases them. */
export class Claims {
  readonly caller: Caller;
  readonly keepAlive = new KeepAlive();
  readonly held = new Set<HeldLock>();
  readonly #waits = new Set<Wait>();
  /** The releases that are not yet confirmed, with their owners. */
  readonly #releases = new Map<Promise<unknown>, string | undefined>();
  #session: Session | undefined;
  #opening: Promise<Session> | undefined;
  #closed: Promise<void> | undefined;

  constructor(private readonly settings: Settings) {
    this.caller = new Caller(settings, (error) => {
      this.#session?.lease.lose(error);
      for (const lock of [...this.held]) lock.lose(error);
    });
  }

  /** Runs work that the caller's signal, and the client's closing, can interrupt. */
  async interruptible<T>(signal: AbortSignal | undefined, work: (wait: Wait) => Promise<T>): Promise<T> {
    signal?.throwIfAborted();
    if (this.#closed) throw new ClosedError("the client is closed");
    const wait = new Wait();
    const abort = (): void => wait.interrupt(signal?.reason);
    signal?.addEventListener("abort", abort);
    this.#waits.add(wait);
    this.keepAlive.enter();
    try {
      return await work(wait);
    } finally {
      this.keepAlive.leave();
      this.#waits.delete(wait);
      signal?.removeEventListener("abort", abort);
    }
  }

  async acquire(names: readonly string[], options: LockOptions): Promise<HeldLock> {
    const terms = this.#termsOf(names, options);
    const waitUntil = now() + (milliseconds("waitMs", options.waitMs) ?? Infinity);
    return this.interruptible(options.signal, async (wait) => {
      // A wait needs a request of its own, and a single try can share one. So try first.
      for (let queue = false; ; ) {
        try {
          return await this.#claim(terms, wait, waitUntil, queue);
        } catch (error) {
          wait.check();
          if (error instanceof BusyError && now() < waitUntil) queue = true;
          else if (!needsNewClaim(error, waitUntil)) throw error;
          else if (now() >= waitUntil + this.settings.timeoutMs) throw new UnavailableError(`no grant arrived in time to be used: ${describe(error)}`);
        }
      }
    });
  }

  #termsOf(locks: readonly string[], options: LockOptions): Terms {
    const { shared, limit, permits, priority, owner, label, value } = options;
    const ttlMs = milliseconds("ttlMs", options.ttlMs);
    const minHoldMs = milliseconds("minHoldMs", options.minHoldMs) || undefined;
    const maxHoldMs = milliseconds("maxHoldMs", options.maxHoldMs);
    const ownLease = (ttlMs ?? minHoldMs ?? maxHoldMs) !== undefined;
    if (ownLease && owner !== undefined) throw new InvalidError("owner cannot go with ttlMs, minHoldMs or maxHoldMs: re-entry needs the client's session");
    return {
      locks, limit, priority, owner, value,
      mode: shared || limit !== undefined ? "shared" : undefined,
      permits: permits === 1 ? undefined : permits, // older nodes do not know the field
      ttl_ms: ownLease ? (ttlMs ?? this.settings.ttlMs) : undefined,
      min_hold_ms: minHoldMs,
      max_hold_ms: maxHoldMs,
      label: label ?? (ownLease ? this.settings.label : undefined),
    };
  }

  /** Makes one claim, under one id. */
  async #claim(terms: Terms, wait: Wait, waitUntil: number, queue: boolean): Promise<HeldLock> {
    const { owner } = terms;
    if (owner !== undefined) {
      // Otherwise this claim could re-enter, or deadlock with, one that its owner has given up (rule 16).
      await wait.for(Promise.allSettled([...this.#releases].flatMap(([release, of]) => (of === owner ? [release] : []))));
    }
    let session: Session | undefined;
    if (terms.ttl_ms === undefined) session = this.#session?.lease.alive ? this.#session : await wait.for(this.#openSession());

    const id = newId();
    const timeoutMs = waitUntil === Infinity ? Infinity : undefined;
    const lane = terms.permits === undefined ? "ordinary" : "alone";
    const call = this.caller.start("acquire", { ...terms, id, session: session?.id, wait_ms: 0 }, { lane, timeoutMs, waitUntil: queue ? waitUntil : undefined });
    session?.claims.set(id, { granted: false, lose: (error) => call.cancel(error) });
    let grant: Timed<Calls["acquire"]["reply"]> | undefined;
    try {
      grant = await wait.forCall(call);
      const lease = session ?? (await this.#freshen(id, grant, wait, timeoutMs));
      wait.check();
      if (session && !session.lease.alive) throw new LostError("the session was lost", "session_ended");
      return new HeldLock(this, { id, names: terms.locks, owner, token: grant.reply.token, lease });
    } catch (error) {
      if (!grant && isRefusal(error) && !wait.interrupted) session?.claims.delete(id);
      else void this.keepAlive.during(within(CLOSE_MS, this.release(id, session, owner))); // rule 14
      // The refusal may be about the session, and only a renewal tells.
      if (error instanceof LostError && session) await wait.for(session.lease.renew());
      throw error;
    }
  }

  /** Renews a grant that has little of its lease left, as after a long wait (rule 10). */
  async #freshen(id: string, grant: Timed<LeaseReply>, wait: Wait, timeoutMs: number | undefined): Promise<Timed<LeaseReply>> {
    const term = termOf(grant);
    if (term.deadline - now() >= (term.ttlMs * 2) / 3) return grant;
    const renewed = await wait.forCall(this.caller.start("renew", { id }, { lane: "renewals", timeoutMs }));
    const { deadline, capped } = termOf(renewed);
    if (deadline <= now()) throw new LostError("the lease ran out before the grant could be used", capped ? "max_hold" : "expired");
    return renewed;
  }

  #openSession(): Promise<Session> {
    this.#opening ??= Session.open(this.caller)
      .then((session) => (this.#session = session))
      .finally(() => (this.#opening = undefined));
    return this.#opening;
  }

  /** Keeps trying until the client closes. A session's claim is given up sooner, once the session must have expired. */
  release(id: string, session: Session | undefined, owner: string | undefined): Promise<unknown> {
    const call = this.caller.start("release", { id }, { timeoutMs: session ? this.settings.timeoutMs + this.settings.ttlMs : Infinity });
    const release = call.result.finally(() => {
      session?.claims.delete(id);
      this.#releases.delete(release);
    });
    this.#releases.set(release, owner);
    return release;
  }

  /** Waits for a release, for as long as any other call may take. */
  async awaitRelease(release: Promise<unknown>): Promise<void> {
    await this.keepAlive.during(within(this.settings.timeoutMs, release));
    if (this.#releases.has(release)) throw new UnavailableError("no quorum confirmed the release, which goes on in the background", true);
    await release;
  }

  close(): Promise<void> {
    return (this.#closed ??= this.keepAlive.during(this.#close()).finally(() => this.keepAlive.close()));
  }

  async #close(): Promise<void> {
    const error = new ClosedError("the client is closed");
    for (const wait of this.#waits) wait.interrupt(error);
    for (const lock of [...this.held]) lock.close(error).catch(ignore);
    await within(CLOSE_MS, this.#releaseAll());
    this.#session?.lease.stop();
    this.caller.close();
  }

  async #releaseAll(): Promise<void> {
    await new Promise(setImmediate); // the interrupted waits start their releases
    const session = this.#session;
    const closing = session && this.caller.start("close_session", { id: session.id }).result;
    await Promise.allSettled([closing, ...this.#releases.keys()]);
  }
}

/** Reports whether the cluster has certainly made no claim. */
function isRefusal(error: unknown): boolean {
  return [BusyError, DeadlockError, InvalidError].some((kind) => error instanceof kind) || (error instanceof UnavailableError && !error.outcomeUnknown);
}

/** Reports whether the caller should queue again, as after the loss of its session (rule 13). */
function needsNewClaim(error: unknown, waitUntil: number): boolean {
  if (error instanceof LostError) return error.reason !== "max_hold";
  return waitUntil === Infinity && error instanceof UnavailableError && !(error instanceof UntrustedError);
}
