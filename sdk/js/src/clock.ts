import { uptime } from "node:os";

// performance.now() stands still while the machine is suspended. Linux's uptime
// goes on, but has steps of 10 ms and is slow to read, so it only corrects the other.
const UPTIME_STEP_MS = 10;
const uptimeAtStart = uptime() * 1000 - performance.now();
let suspendedMs = 0;
let correctedAt = 0;

/** Returns milliseconds on a clock that nobody can set (rule 6). */
export function now(): number {
  const running = performance.now();
  if (process.platform === "linux" && running - correctedAt > UPTIME_STEP_MS) {
    correctedAt = running;
    suspendedMs = Math.max(suspendedMs, uptime() * 1000 - uptimeAtStart - performance.now() - UPTIME_STEP_MS);
  }
  return running + suspendedMs;
}

const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Like setTimeout, but does not keep the process alive: only {@link KeepAlive} does. */
export function after(ms: number, run: () => void): NodeJS.Timeout {
  return setTimeout(run, Math.min(Math.max(ms, 0), LONGEST_TIMER_MS)).unref();
}

/** Resolves when the work has settled, or the time is up. */
export function within(ms: number, work: Promise<unknown>): Promise<void> {
  return new Promise((resolve) => {
    const timer = after(ms, resolve);
    const done = (): void => {
      clearTimeout(timer);
      resolve();
    };
    work.then(done, done);
  });
}

/** Keeps the process alive while a lock is held or a caller awaits something. */
export class KeepAlive {
  readonly #timer = setInterval(() => undefined, LONGEST_TIMER_MS).unref();
  #count = 0;

  get active(): boolean {
    return this.#count > 0;
  }

  enter(): void {
    if (this.#count++ === 0) this.#timer.ref();
  }

  leave(): void {
    if (--this.#count === 0) this.#timer.unref();
  }

  async during<T>(work: Promise<T>): Promise<T> {
    this.enter();
    try {
      return await work;
    } finally {
      this.leave();
    }
  }

  close(): void {
    clearInterval(this.#timer);
  }
}
