import type { Holder, Refusal } from "./wire.js";

/** The base of every error of this package. */
export class PicketError extends Error {
  override name = this.constructor.name;
}

/** The lock was not granted within the wait. */
export class BusyError extends PicketError {
  constructor(
    message: string,
    /** The first ten holders. There may be none, if other waiters are ahead. */
    readonly holders: readonly Holder[],
  ) {
    super(message);
  }
}

/** The owner's wait could never end. */
export class DeadlockError extends PicketError {}

/** The lock ended before it was unlocked, so the work may have been unprotected. */
export class LostError extends PicketError {
  constructor(
    message: string,
    /** Such as `expired`, `revoked` or `max_hold`. */
    readonly reason: string,
  ) {
    super(message);
  }
}

/** The API key is missing, wrong, or not allowed to do this. */
export class DeniedError extends PicketError {}

/** An argument breaks a rule. */
export class InvalidError extends PicketError {}

/** No quorum was in reach in time, the cluster stayed overloaded, or no endpoint could be trusted. */
export class UnavailableError extends PicketError {
  constructor(
    message: string,
    /** Whether the call may have taken effect. */
    readonly outcomeUnknown = false,
  ) {
    super(message);
  }
}

/** The client was closed, or the lock was unlocked. */
export class ClosedError extends PicketError {}

/** A later holder of the lock has already used the resource. */
export class StaleTokenError extends PicketError {}

/** Every endpoint's certificate is untrusted. Even a wait with no limit ends with this (rule 40). */
export class UntrustedError extends UnavailableError {}

/** Somebody else has used a change's number. */
export class NumberTakenError extends InvalidError {}

/** Returns the error for a refusal that a repeat would not change, or else undefined. */
export function finalError({ code, message, field, reason, holders }: Refusal): PicketError | undefined {
  switch (code) {
    case "unavailable":
    case "overloaded":
    case "outcome_unknown":
      return undefined;
    case "busy":
      return new BusyError(message, holders ?? []);
    case "deadlock":
      return new DeadlockError(message);
    case "ended":
      return new LostError(message, reason ?? "unknown");
    case "stale_token":
      return new StaleTokenError(message);
    case "unauthenticated":
    case "forbidden":
      return new DeniedError(message);
    default:
      return code === "id_reused" && field === "seq" ? new NumberTakenError(message) : new InvalidError(message);
  }
}

/** Returns an error's text. A failure to reach any of a name's addresses has none of its own. */
export function describe(error: unknown): string {
  if (error instanceof AggregateError) return error.errors.map(describe).join("; ");
  return error instanceof Error ? error.message : String(error);
}

/** Catches the failure of work that nobody awaits. */
export function ignore(): void {}
