import { randomBytes } from "node:crypto";

import type { Caller, CallOptions, Pending } from "./call.js";
import { ignore, LostError } from "./errors.js";
import { Lease } from "./lease.js";
import type { LeaseReply, Timed } from "./wire.js";

const ID_BYTES = 18;
let randomness = Buffer.alloc(0);

/** Returns a random id for a claim or a session (rule 1). */
export function newId(): string {
  if (randomness.length === 0) randomness = randomBytes(ID_BYTES * 256);
  const id = randomness.toString("base64url", 0, ID_BYTES);
  randomness = randomness.subarray(ID_BYTES);
  return id;
}

/** A claim of a session, while it waits or holds. */
export interface SessionClaim {
  readonly granted: boolean;
  lose(error: LostError): void;
}

/** One lease for many claims. */
export class Session {
  readonly claims = new Map<string, SessionClaim>();
  readonly lease: Lease;

  private constructor(
    private readonly caller: Caller,
    readonly id: string,
    opened: Timed<LeaseReply>,
  ) {
    // A lost session is left to expire. Closing it would free its locks before their holders had stopped.
    this.lease = new Lease(opened, (options) => this.#renew(options), (error) => {
      for (const claim of [...this.claims.values()]) claim.lose(error);
    });
  }

  static async open(caller: Caller): Promise<Session> {
    const id = newId();
    const { ttlMs, label } = caller.settings;
    return new Session(caller, id, await caller.start("open_session", { id, ttl_ms: ttlMs, label }).result);
  }

  /** Renews, and compares the cluster's list of claims with the client's (rule 12). */
  #renew(options: CallOptions): Pending<LeaseReply> {
    const heldBefore = [...this.claims].filter(([, claim]) => claim.granted);
    const renewal = this.caller.start("renew_session", { id: this.id }, options);
    renewal.result.then(({ reply }) => {
      const listed = new Set(reply.claims);
      for (const [id, claim] of heldBefore) {
        if (!listed.has(id)) claim.lose(new LostError("it was revoked, or released by somebody else", "revoked"));
      }
      for (const id of listed) {
        if (!this.claims.has(id)) this.caller.start("release", { id }).result.catch(ignore);
      }
    }, ignore);
    return renewal;
  }
}
