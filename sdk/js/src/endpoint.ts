import { once } from "node:events";
import type { ClientRequest, IncomingMessage } from "node:http";
import { text } from "node:stream/consumers";

import { after, now } from "./clock.js";
import { describe, ignore } from "./errors.js";
import { Connections, header, isUntrusted, parseObject } from "./http.js";
import type { Source } from "./settings.js";
import type { Refusal, Status } from "./wire.js";

const PROBE_TIMEOUT_MS = 3000;

// Before the client follows an endpoint to another cluster, the endpoint must name it this steadily (rule 21).
const STEADY_REPLIES = 10;
const STEADY_MS = 2000;
const STEADY_MS_AFTER_FLAPPING = 60_000;

export interface Probed extends Status {
  node: string | undefined;
  error?: Refusal;
}

/** An address that leads to one node or to several, and what it has said so far. */
export class Endpoint {
  readonly connections: Connections;
  /** The node and the cluster that answered last. */
  node: string | undefined;
  cluster: string | undefined;
  /** Why its latest request failed, if it did. */
  failure: string | undefined;
  failedAt = -Infinity;
  untrusted = false;
  /** The probe that is on its way. */
  probe: ClientRequest | undefined;

  #streak = { replies: 0, since: 0 };
  readonly #named = new Set<string>();
  #flapped = false;

  constructor(
    readonly url: URL,
    authorities: Source | undefined,
  ) {
    this.connections = new Connections(url, authorities);
  }

  get address(): string {
    return `${this.url.hostname}:${this.url.port || (this.url.protocol === "https:" ? 443 : 80)}`;
  }

  /** Whether it has named its present cluster steadily. */
  get steady(): boolean {
    return this.#streak.replies >= STEADY_REPLIES && now() - this.#streak.since >= (this.#flapped ? STEADY_MS_AFTER_FLAPPING : STEADY_MS);
  }

  noteCluster(id: string): void {
    if (id !== this.cluster) {
      this.#flapped ||= this.#named.has(id);
      this.#named.add(id);
      this.#streak = { replies: 0, since: now() };
      this.cluster = id;
    }
    this.#streak.replies++;
  }

  noteReply(response: IncomingMessage): void {
    this.node = header(response, "picket-node");
    this.failure = undefined;
    this.untrusted = false;
  }

  noteFailure(error: unknown): string {
    this.untrusted = isUntrusted(error);
    this.failure = `${this.untrusted ? "its certificate is not trusted: " : ""}${describe(error)}`;
    this.failedAt = now();
    return `${this.address}: ${this.failure}`;
  }

  /** Gets /v1/status or /readyz. A failure is noted, and gives undefined. */
  async get(path: string, headers: Record<string, string>): Promise<Probed | undefined> {
    const timer = after(PROBE_TIMEOUT_MS, () => this.probe?.destroy(new Error("no answer")));
    try {
      const request = (this.probe = this.connections.send({ path, headers }).on("error", ignore));
      const [response] = (await once(request, "response")) as [IncomingMessage];
      const body = parseObject<Probed>(await text(response));
      if (!body || !isWellFormed(body)) throw new Error(`status ${response.statusCode}, and the reply is not Picket's`);
      this.noteReply(response);
      return { ...body, node: this.node, cluster: header(response, "picket-cluster") || body.cluster || undefined };
    } catch (error) {
      this.noteFailure(error);
      this.connections.discard();
      return undefined;
    } finally {
      clearTimeout(timer);
      this.probe = undefined;
    }
  }

  close(): void {
    this.probe?.destroy();
    this.connections.discard();
  }
}

/** Another service may answer at the address. The id goes into a header, and the members into URLs. */
function isWellFormed({ cluster = "", members }: { cluster?: unknown; members?: unknown }): boolean {
  const isMember = (member: { address?: unknown } | null): boolean => typeof member?.address === "string";
  const list = members ?? [];
  return typeof cluster === "string" && /^[\w-]*$/.test(cluster) && Array.isArray(list) && list.every(isMember);
}
