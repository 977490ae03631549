/**
 * The client for Picket: distributed locks with leases and fencing tokens.
 *
 * The layers, from the top: {@link Picket} takes locks; `claims` turns a request
 * into a grant; `session` and `lease` keep grants alive; `call` repeats one call
 * until it has an answer; `batcher` lets calls share a request; `cluster` chooses
 * an endpoint and checks whose it is; `http` moves bytes. A comment that cites a
 * rule refers to the manual's page of rules for clients.
 *
 * @module
 */

/// <reference lib="esnext.disposable" preserve="true" />

export { Picket } from "./picket.js";
export type { Lock } from "./lock.js";
export type { Leader, LockOptions, PicketOptions } from "./options.js";
export type { Holder } from "./wire.js";
export {
  BusyError,
  ClosedError,
  DeadlockError,
  DeniedError,
  InvalidError,
  LostError,
  PicketError,
  StaleTokenError,
  UnavailableError,
} from "./errors.js";
export { mysqlFence, postgresFence } from "./fencing.js";
export type { Fence, SqlConnection } from "./fencing.js";
