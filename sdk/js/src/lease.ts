import type { CallOptions, Pending } from "./call.js";
import { after, now } from "./clock.js";
import { describe, LostError } from "./errors.js";
import type { LeaseReply, Timed } from "./wire.js";

/** Node cannot read the clock that NTP does not slew, so a tenth of each lease is given up (rule 6). */
const SAFE_SHARE = 0.9;
const MAX_TIMER_MARGIN_MS = 250;
/** Timers stand still during a suspend, so the deadline is checked at least this often. */
const CHECK_MS = 1000;

/** What one reply promises, on this process's clock. */
export function termOf({ reply, sentAt }: Timed<LeaseReply>): { deadline: number; ttlMs: number; capped: boolean } {
  const ttlMs = reply.ttl_ms || Math.max(sentAt + reply.lease_ms - now(), 0);
  const margin = Math.min(ttlMs / 10, reply.lease_ms / 10, MAX_TIMER_MARGIN_MS);
  return {
    // Invariant: a lease counts from before the request was sent, never from the reply (rule 5).
    deadline: sentAt + reply.lease_ms * SAFE_SHARE - margin,
    ttlMs,
    capped: reply.max_hold_left_ms !== undefined && reply.max_hold_left_ms <= reply.lease_ms,
  };
}

/** The lease of a session or of one claim. It renews itself, and says when it can no longer be relied on. */
export class Lease {
  #deadline = -Infinity;
  #capped = false;
  #over = false;
  #lastCause: string | undefined;
  #renewal: Pending<LeaseReply> | undefined;
  #renewTimer: NodeJS.Timeout | undefined;
  #checkTimer: NodeJS.Timeout | undefined;

  constructor(
    first: Timed<LeaseReply>,
    private readonly startRenewal: (options: CallOptions) => Pending<LeaseReply>,
    private readonly onLost: (error: LostError) => void,
  ) {
    this.#extend(first);
    this.#watch();
  }

  /** Reads the clock, and so may find the lease lost (rule 7). */
  get alive(): boolean {
    if (!this.#over && now() >= this.#deadline) {
      const cause = this.#lastCause ?? "this process was paused or its event loop was blocked";
      this.lose(this.#capped ? new LostError("it reached its maximum hold", "max_hold") : new LostError(`its lease was not renewed in time: ${cause}`, "expired"));
    }
    return !this.#over;
  }

  /** Takes up a later reply. One that comes after the deadline revives nothing (rule 8). */
  accept(renewed: Timed<LeaseReply>): void {
    if (this.alive) this.#extend(renewed);
  }

  lose(error: LostError): void {
    if (this.#over) return;
    this.stop();
    this.onLost(error);
  }

  stop(): void {
    this.#over = true;
    clearTimeout(this.#renewTimer);
    clearTimeout(this.#checkTimer);
    this.#renewal?.cancel(undefined);
  }

  #extend(renewed: Timed<LeaseReply>): void {
    const { deadline, ttlMs, capped } = termOf(renewed);
    this.#deadline = Math.max(this.#deadline, deadline);
    this.#capped = capped;
    this.#lastCause = undefined;
    // Renewals cannot put off a maximum hold, but they still find out about a revoke.
    this.#renewIn((capped ? ttlMs : Math.min(ttlMs, this.#deadline - now())) / 3);
  }

  #watch(): void {
    this.#checkTimer = after(Math.min(this.#deadline - now(), CHECK_MS), () => this.alive && this.#watch());
  }

  #renewIn(ms: number): void {
    clearTimeout(this.#renewTimer);
    this.#renewTimer = after(ms, () => void this.renew());
  }

  /** Resolves when a renewal has succeeded or failed. */
  async renew(): Promise<void> {
    if (!this.alive) return;
    const lateMs = (): number => Math.min(Math.max((this.#deadline - now()) / 8, 50), 2000);
    const renewal = (this.#renewal ??= this.startRenewal({ lane: "renewals", timeoutMs: Infinity, lateMs, onFailure: (cause) => (this.#lastCause = cause) }));
    try {
      this.accept(await renewal.result);
    } catch (error) {
      // Only the cluster's word that the lease has ended ends it early (rule 11).
      if (error instanceof LostError) this.lose(error);
      this.#lastCause = describe(error);
      if (!this.#over) this.#renewIn(lateMs());
    } finally {
      if (this.#renewal === renewal) this.#renewal = undefined;
    }
  }
}
