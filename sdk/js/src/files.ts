import { readFileSync } from "node:fs";

import { now } from "./clock.js";
import { describe, InvalidError } from "./errors.js";

const REREAD_MS = 1000;

/** A key file or a trust file, which is read again when it may have changed (rule 39). */
export class ReloadedFile {
  #text: string;
  #readAt = now();
  #warning = "";

  /** `check` throws if the text is unfit for use. */
  constructor(
    private readonly path: string,
    private readonly check: (text: string) => unknown,
    private readonly warn: (message: string) => void,
  ) {
    try {
      this.#text = this.#read();
    } catch (error) {
      throw new InvalidError(`cannot use ${path}: ${describe(error)}`);
    }
  }

  get text(): string {
    if (now() - this.#readAt > REREAD_MS) this.reload();
    return this.#text;
  }

  reload(): void {
    this.#readAt = now();
    try {
      this.#text = this.#read();
      this.#warning = "";
    } catch (error) {
      const warning = `cannot use ${this.path}, so its last good contents stay in use: ${describe(error)}`;
      if (warning !== this.#warning) this.warn(warning);
      this.#warning = warning;
    }
  }

  #read(): string {
    // trim() also removes a byte-order mark.
    const text = readFileSync(this.path, "utf8").trim();
    this.check(text);
    return text;
  }
}
