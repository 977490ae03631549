import type { ClientRequest, IncomingMessage } from "node:http";

import type { Cluster } from "./cluster.js";
import type { Endpoint } from "./endpoint.js";
import { header, neverArrived, parseObject } from "./http.js";
import type { Answer } from "./wire.js";

const MAX_CALLS = 500;
// A character takes up to three bytes, and a body may have 1 MiB.
const MAX_CHARACTERS = 300_000;

/** Calls share a request only within a lane. Waits, and calls that older nodes cannot decode, go alone (rules 28, 35). */
export type Lane = "renewals" | "ordinary" | "alone";

/** One sending of a call. It gets `answered` or `failed` once, unless it is dropped first. */
export interface Attempt {
  readonly json: string;
  readonly endpoint: Endpoint;
  /** Set by {@link Batcher}. */
  request?: { http: ClientRequest; open: number };
  over?: boolean;
  /** The node has sent something, such as the space that it sends each second during a wait. */
  heard(): void;
  answered(answer: Answer): void;
  failed(cause: string, mayHaveArrived: boolean): void;
}

/** Sends the attempts of one turn of the event loop as batches. */
export class Batcher {
  #ready: Record<Lane, Attempt[]> | undefined;

  constructor(private readonly cluster: Cluster) {}

  add(attempt: Attempt, lane: Lane): void {
    if (!this.#ready) {
      const ready = (this.#ready = { renewals: [], ordinary: [], alone: [] });
      setImmediate(() => {
        this.#ready = undefined;
        this.#pack(ready.renewals, MAX_CALLS);
        this.#pack(ready.ordinary, MAX_CALLS);
        this.#pack(ready.alone, 1);
      });
    }
    this.#ready[lane].push(attempt);
  }

  /** Gives up on an attempt. A request with no open attempt left is broken off. */
  drop(attempt: Attempt): void {
    if (finish(attempt) && attempt.request?.open === 0) attempt.request.http.destroy();
  }

  #pack(attempts: Attempt[], most: number): void {
    let batch: Attempt[] = [];
    let size = 0;
    for (const attempt of attempts) {
      if (attempt.over) continue;
      if (batch.length === most || size + attempt.json.length > MAX_CHARACTERS || batch[0]?.endpoint !== attempt.endpoint) {
        this.#send(batch);
        [batch, size] = [[], 0];
      }
      batch.push(attempt);
      size += attempt.json.length;
    }
    this.#send(batch);
  }

  #send(batch: Attempt[]): void {
    const endpoint = batch[0]?.endpoint;
    if (!endpoint) return;
    const body = `{"calls":[${batch.map((attempt) => attempt.json).join()}]}`;
    let http: ClientRequest;
    try {
      http = endpoint.connections.send({ path: "v1/batch", headers: { ...this.cluster.headers(), "Content-Type": "application/json" }, body });
    } catch (error) {
      const cause = this.cluster.fail(endpoint, error);
      for (const attempt of batch.filter(finish)) attempt.failed(cause, false);
      return;
    }
    const request = { http, open: batch.length };
    for (const attempt of batch) attempt.request = request;
    const fail = (error: unknown, mayHaveArrived = !neverArrived(error)): void => {
      const open = batch.filter((attempt) => attempt.request === request && finish(attempt));
      if (open.length === 0) return;
      const cause = this.cluster.fail(endpoint, error);
      for (const attempt of open) attempt.failed(cause, mayHaveArrived);
    };
    http.on("error", fail).on("response", (response) => {
      response.setEncoding("utf8").on("error", fail);
      if (!this.cluster.accepts(endpoint, response)) {
        fail(`it belongs to cluster ${header(response, "picket-cluster")}`, false);
        http.destroy();
      } else if (response.statusCode === 200) {
        readAnswers(response, batch);
        response.on("close", () => fail("the reply broke off"));
      } else {
        let text = "";
        response.on("data", (chunk: string) => (text += chunk));
        response.on("close", () => this.#refused(batch, response.statusCode, text) || fail(`status ${response.statusCode}, and the reply is not Picket's`));
      }
    });
  }

  /** Handles the refusal of a whole batch, and reports whether the reply was one. */
  #refused(batch: Attempt[], status: number | undefined, text: string): boolean {
    if ((status === 400 || status === 413) && batch.length > 1) {
      // Nothing was applied, and one call may be to blame (rule 36).
      this.#pack(batch, Math.ceil(batch.length / 2));
      return true;
    }
    const error = parseObject<Answer>(text)?.error;
    if (typeof error?.code !== "string") return false;
    for (const attempt of batch.filter(finish)) attempt.answered({ error });
    return true;
  }
}

/** Marks an attempt as over, and reports whether it was open until now. */
function finish(attempt: Attempt): boolean {
  if (attempt.over) return false;
  attempt.over = true;
  if (attempt.request) attempt.request.open--;
  return true;
}

function readAnswers(response: IncomingMessage, batch: Attempt[]): void {
  let partial = "";
  response.on("data", (chunk: string) => {
    const lines = (partial + chunk).split("\n");
    partial = lines.pop()?.trimStart() ?? "";
    for (const line of lines) {
      const answer = parseObject<Answer>(line);
      const attempt = batch[answer?.index ?? -1];
      if (answer && attempt && finish(attempt)) attempt.answered(answer);
    }
    if (batch.length === 1 && !batch[0]?.over) batch[0]?.heard();
  });
}
