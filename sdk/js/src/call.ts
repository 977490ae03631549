import { type Attempt, Batcher, type Lane } from "./batcher.js";
import { after, now } from "./clock.js";
import { Cluster } from "./cluster.js";
import type { Endpoint } from "./endpoint.js";
import { ClosedError, DeniedError, describe, finalError, InvalidError, LostError, UnavailableError, UntrustedError } from "./errors.js";
import type { Settings } from "./settings.js";
import { type Answer, type CallName, type Calls, MAX_WAIT_MS, type Timed } from "./wire.js";

/** When to send another attempt beside one that has no answer yet (rule 29). */
const LATE_MS = 1000;
/** The same for a wait. A claim with its own lease keeps its place for only 5 s without a request (rule 33). */
const SILENT_WAIT_MS = 2500;
/** A wait that lasted this long was cut by a proxy, which is no outage (rule 32). */
const CUT_WAIT_MS = 500;
const PARKED_MS = 4000;
/** Earlier attempts stay open, since a late answer is still good. A node keeps a call for 3 s during an election. */
const MAX_OPEN_ATTEMPTS = 6;

const FIRST_PAUSE_MS = 5;
const LONGEST_PAUSE_MS = 400;

export interface CallOptions {
  lane?: Lane;
  /** How long to try while no quorum is in reach. Default: the client's `timeoutMs`. */
  timeoutMs?: number;
  /** For a wait: when it ends. Each attempt's `wait_ms` is what is left. */
  waitUntil?: number;
  /** Replaces {@link LATE_MS}. */
  lateMs?: () => number;
  onFailure?: (cause: string) => void;
}

export interface Pending<Reply> {
  readonly result: Promise<Timed<Reply>>;
  /** Rejects the result, unless it has settled. */
  cancel(reason: unknown): void;
}

/** Makes calls on the cluster. */
export class Caller {
  readonly cluster: Cluster;
  readonly batcher: Batcher;
  readonly open = new Set<Pending<unknown>>();
  #closed = false;

  constructor(
    readonly settings: Settings,
    onClusterChange: (error: LostError) => void,
  ) {
    this.cluster = new Cluster(settings, (why) => {
      const error = new LostError(why, "unknown");
      this.#cancelAll(error);
      onClusterChange(error);
    });
    this.batcher = new Batcher(this.cluster);
  }

  start<Name extends CallName>(name: Name, request: Calls[Name]["request"], options: CallOptions = {}): Pending<Calls[Name]["reply"]> {
    const call = new Call(this, name, request, options);
    if (this.#closed) call.cancel(new ClosedError("the client is closed"));
    else call.begin();
    return call;
  }

  close(): void {
    this.#closed = true;
    this.#cancelAll(new ClosedError("the client is closed"));
    this.cluster.close();
  }

  #cancelAll(reason: Error): void {
    for (const call of [...this.open]) call.cancel(reason);
  }
}

/** One call, repeated with the same id until it has an answer or its time is up (rule 2). */
class Call<Name extends CallName> implements Pending<Calls[Name]["reply"]> {
  readonly result: Promise<Timed<Calls[Name]["reply"]>>;
  #resolve!: (reply: Timed<Calls[Name]["reply"]>) => void;
  #reject!: (reason: unknown) => void;
  /** The open attempts, oldest first. */
  #attempts: Attempt[] = [];
  #nextAttempt: NodeJS.Timeout | undefined;
  #outage: NodeJS.Timeout | undefined;
  #failingSince: number | undefined;
  #pauseMs = FIRST_PAUSE_MS;
  #cause = "no answer";
  #mayHaveApplied = false;

  constructor(
    private readonly caller: Caller,
    private readonly name: Name,
    private readonly request: Calls[Name]["request"],
    private readonly options: CallOptions,
  ) {
    this.result = new Promise((resolve, reject) => ([this.#resolve, this.#reject] = [resolve, reject]));
  }

  get #timeoutMs(): number {
    return this.options.timeoutMs ?? this.caller.settings.timeoutMs;
  }

  get #waitLeftMs(): number {
    return Math.max((this.options.waitUntil ?? 0) - now(), 0);
  }

  begin(): void {
    this.caller.open.add(this);
    if (this.#timeoutMs !== Infinity) this.#outage = after(this.#waitLeftMs + this.#timeoutMs, () => this.cancel(this.#unavailable()));
    this.#attempt();
  }

  cancel(reason: unknown): void {
    this.#end();
    this.#reject(reason);
  }

  #end(): void {
    this.caller.open.delete(this);
    clearTimeout(this.#nextAttempt);
    clearTimeout(this.#outage);
    for (const attempt of this.#attempts.splice(0)) this.caller.batcher.drop(attempt);
  }

  /** A later refusal does not settle an attempt that may have taken effect (rule 42). */
  get #outcomeUnknown(): boolean {
    return "id" in this.request && (this.#mayHaveApplied || this.#attempts.length > 0);
  }

  #unavailable(): UnavailableError {
    const outcome = this.#outcomeUnknown ? "may have taken effect" : "did not get through";
    return new UnavailableError(`the call ${this.name} ${outcome}: ${this.#cause}`, this.#outcomeUnknown);
  }

  #schedule(ms: number, run: () => void): void {
    clearTimeout(this.#nextAttempt);
    this.#nextAttempt = after(ms, run);
  }

  #attempt(): void {
    const endpoint = this.caller.cluster.choose();
    if (!endpoint) return void this.#discover();
    const isWait = this.options.waitUntil !== undefined;
    const request = isWait ? { ...this.request, wait_ms: Math.min(Math.ceil(this.#waitLeftMs), MAX_WAIT_MS) } : this.request;
    let json: string;
    try {
      json = JSON.stringify({ [this.name]: request });
    } catch (error) {
      return this.cancel(new InvalidError(`an argument of ${this.name} cannot be sent as JSON: ${describe(error)}`));
    }
    const lateMs = isWait ? SILENT_WAIT_MS : (this.options.lateMs?.() ?? LATE_MS);
    const awaitAnswer = (): void => this.#schedule(lateMs, () => this.#late(endpoint, isWait));
    const credentials = this.#credentials();
    const sentAt = now();
    const attempt: Attempt = {
      json,
      endpoint,
      heard: () => {
        if (isWait && attempt === this.#attempts.at(-1)) awaitAnswer();
      },
      answered: (answer) => this.#answered(attempt, answer, sentAt, credentials),
      failed: (cause, mayHaveArrived) => {
        this.#mayHaveApplied ||= mayHaveArrived;
        if (this.caller.cluster.untrusted && !this.#reloadChanges(credentials)) return this.cancel(new UntrustedError(cause, this.#mayHaveApplied));
        if (isWait && now() - sentAt > CUT_WAIT_MS) this.#stillQueued();
        this.#retry(attempt, cause);
      },
    };
    this.#attempts.push(attempt);
    this.caller.batcher.add(attempt, isWait ? "alone" : (this.options.lane ?? "ordinary"));
    awaitAnswer();
  }

  async #discover(): Promise<void> {
    const error = await this.caller.cluster.discover();
    if (!this.caller.open.has(this)) return;
    if (error) this.cancel(error);
    else if (this.caller.cluster.choose()) this.#attempt();
    else this.#retry(undefined, this.caller.cluster.describe());
  }

  /** Sends the call again, on another connection, and still listens to the earlier attempts (rule 27). */
  #late(endpoint: Endpoint, isWait: boolean): void {
    this.#note(this.caller.cluster.fail(endpoint, "no answer"));
    // A buffering proxy makes every long wait silent, so that is no sign of a bad connection.
    if (isWait) this.#stillQueued();
    else endpoint.connections.discard();
    const oldest = this.#attempts.length >= (isWait ? 2 : MAX_OPEN_ATTEMPTS) ? this.#attempts.shift() : undefined;
    if (oldest) {
      this.#mayHaveApplied = true;
      this.caller.batcher.drop(oldest);
    }
    this.#attempt();
  }

  /** Time in a lock's queue is no outage (rule 30). */
  #stillQueued(): void {
    this.#pauseMs = FIRST_PAUSE_MS;
    this.#failingSince = undefined;
  }

  #answered(attempt: Attempt, answer: Answer, sentAt: number, credentials: string): void {
    const reply = answer[this.name] as Calls[Name]["reply"] | undefined;
    if (reply) {
      const repeated = this.#mayHaveApplied || this.#attempts.length > 1;
      this.#end();
      return this.#resolve({ reply, sentAt, repeated });
    }
    const refusal = answer.error ?? { code: "outcome_unknown", message: "the answer is not Picket's" };
    const error = finalError(refusal);
    if (!error) {
      // Only a wait that a leader had parked can outlast the 3 s for which a node keeps a call.
      if (this.options.waitUntil !== undefined && now() - sentAt > PARKED_MS) this.#stillQueued();
      this.#mayHaveApplied ||= refusal.code === "outcome_unknown";
      if (refusal.code === "overloaded") this.#pauseMs = LONGEST_PAUSE_MS;
      else this.caller.cluster.fail(attempt.endpoint, refusal.message);
      return this.#retry(attempt, `${attempt.endpoint.address}: ${refusal.message}`);
    }
    if (!(error instanceof DeniedError)) return this.cancel(error);
    if (this.#reloadChanges(credentials)) return this.#retry(attempt, error.message);
    this.#attempts = this.#attempts.filter((other) => other !== attempt);
    this.#cause = error.message;
    this.cancel(this.#outcomeUnknown ? this.#unavailable() : error);
  }

  #credentials(): string {
    const { key, authorities } = this.caller.settings;
    return (key?.text ?? "") + (authorities?.text ?? "");
  }

  /** Reads the key file and the trust file now, and reports whether they differ from what an attempt used (rule 39). */
  #reloadChanges(used: string): boolean {
    this.caller.settings.key?.reload?.();
    this.caller.settings.authorities?.reload?.();
    return this.#credentials() !== used;
  }

  #note(cause: string): void {
    this.#cause = cause;
    this.options.onFailure?.(cause);
  }

  #retry(failed: Attempt | undefined, cause: string): void {
    const wasLatest = failed === undefined || failed === this.#attempts.at(-1);
    this.#attempts = this.#attempts.filter((other) => other !== failed);
    if (!wasLatest) return;
    this.#note(cause);
    this.#failingSince ??= now();
    if (now() - this.#failingSince >= this.#timeoutMs) return this.cancel(this.#unavailable());
    this.#schedule(this.#pauseMs * (0.5 + Math.random() / 2), () => this.#attempt());
    this.#pauseMs = Math.min(this.#pauseMs * 2, LONGEST_PAUSE_MS);
  }
}
