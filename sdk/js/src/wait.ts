import type { Pending } from "./call.js";
import type { Timed } from "./wire.js";

/** One caller's work, as a series of steps that can be interrupted. */
export class Wait {
  #interruption: { reason: unknown } | undefined;
  #interruptStep: ((reason: unknown) => void) | undefined;

  get interrupted(): boolean {
    return this.#interruption !== undefined;
  }

  interrupt(reason: unknown): void {
    this.#interruption ??= { reason };
    this.#interruptStep?.(reason);
  }

  check(): void {
    if (this.#interruption) throw this.#interruption.reason;
  }

  /** Waits for work that others share, and that goes on after an interruption. */
  for<T>(work: Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      work.then(resolve, reject);
      this.#interruptStep = reject;
      this.check();
    });
  }

  forCall<Reply>(call: Pending<Reply>): Promise<Timed<Reply>> {
    this.#interruptStep = (reason) => call.cancel(reason);
    if (this.#interruption) call.cancel(this.#interruption.reason);
    return call.result;
  }
}
