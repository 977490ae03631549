/** The settings of a client. Times are in milliseconds. */
export interface PicketOptions {
  /** Nodes or proxies, as `HOST`, `HOST:PORT` or URLs. Default: `PICKET_ENDPOINTS`, or `127.0.0.1:7400`. */
  endpoints?: string | readonly string[];
  /** The session's lease: how long locks outlast this process's crash. Default: 10,000. */
  ttlMs?: number;
  /** How long a call tries while no quorum is in reach. A wait with no limit ignores it. Default: 15,000. */
  timeoutMs?: number;
  /** Shown to whoever finds a lock taken. Default: the script, host and process id. */
  label?: string;
  /** The id of the only cluster to use. Default: `PICKET_CLUSTER`, or the id that most endpoints name. */
  cluster?: string;
  /** The API key. Default: `PICKET_API_KEY`. */
  apiKey?: string;
  /** A file with the API key, read again when it changes. Default: `PICKET_API_KEY_FILE`. */
  apiKeyFile?: string;
  /** A PEM file of authorities, read again when it changes. It turns on TLS. Default: `PICKET_CA_FILE`. */
  caFile?: string;
  /** Told of a stray endpoint, a bad file or a change of cluster. Default: `process.emitWarning`. */
  onWarning?: (message: string) => void;
}

/** How to take a lock. Times are in milliseconds. */
export interface LockOptions {
  /** How long to queue before a `BusyError`. 0 tries once. Default: for ever. */
  waitMs?: number;
  /** Ends the wait, with the signal's reason. It has no effect once the lock is granted. */
  signal?: AbortSignal;
  /** Takes a read lock. */
  shared?: boolean;
  /** Makes the lock a semaphore with this many permits. */
  limit?: number;
  /** How many of the semaphore's permits to take. Default: 1. */
  permits?: number;
  /** Waiters with a higher priority are served first. Default: 0. */
  priority?: number;
  /** Names one thread of work, which may then re-enter its locks and is told of deadlocks. It cannot be combined with `ttlMs`, `minHoldMs` or `maxHoldMs`. */
  owner?: string;
  /** Gives the lock a lease of its own, which {@link Lock.extend} can change. */
  ttlMs?: number;
  /** Keeps the lock taken for this long after the grant, even once it is unlocked. */
  minHoldMs?: number;
  /** Loses the lock this long after the grant. */
  maxHoldMs?: number;
  /** Tells people who holds the lock and why. */
  label?: string;
  /** Text that others can read while the lock is held. */
  value?: string;
}

/** The winner of an election. */
export interface Leader {
  token: number;
  value: string;
  label: string;
}
