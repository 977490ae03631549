import type { IncomingMessage } from "node:http";

import { after, now } from "./clock.js";
import { Endpoint } from "./endpoint.js";
import { DeniedError, type PicketError, UntrustedError } from "./errors.js";
import { header } from "./http.js";
import { Members } from "./members.js";
import type { Settings } from "./settings.js";

/** How long a silent endpoint can delay the adoption of an id (rule 19). */
const DISCOVERY_MS = 1000;
/** The least time between two rounds of probes. */
const PROBE_PAUSE_MS = 150;
/** How long a failure keeps the client from following the leader back to that endpoint. */
const AVOID_MS = 3000;

/** Knows which cluster the client talks to, and chooses an endpoint of it (rules 18 to 26). */
export class Cluster {
  /** No call is sent until this is known. */
  id: string | undefined;
  readonly #configured: Endpoint[];
  readonly #members: Members;
  #current: Endpoint | undefined;
  #discovery: Promise<PicketError | undefined> | undefined;
  #probedAt = -Infinity;
  /** The message of an older node that refused the key. Such a node names no cluster, and could belong to any (rule 19). */
  #denied: string | undefined;
  readonly #warned = new Set<string>();
  #closed = false;

  /** `onChange` must end every lease, and runs before any call goes to the new cluster. */
  constructor(
    private readonly settings: Settings,
    private readonly onChange: (why: string) => void,
  ) {
    this.id = settings.cluster;
    this.#configured = settings.endpoints.map((url) => new Endpoint(url, settings.authorities));
    this.#members = new Members(this.#configured, settings.authorities);
  }

  headers(): Record<string, string> {
    const key = this.settings.key?.text;
    return { ...(key && { Authorization: `Bearer ${key}` }), ...(this.id && { "Picket-Cluster": this.id }) };
  }

  /** Returns where to send a call, or undefined if no endpoint is known to lead to the cluster. */
  choose(): Endpoint | undefined {
    if (this.id !== undefined && this.#current?.cluster !== this.id) {
      this.#current = this.#usable().sort((a, b) => Number(b.cluster === this.id) - Number(a.cluster === this.id) || a.failedAt - b.failedAt)[0];
    }
    return this.#current;
  }

  #usable(): Endpoint[] {
    return [...this.#configured, ...this.#members.learned].filter((e) => e.cluster === undefined || e.cluster === this.id);
  }

  /** Moves away from an endpoint that failed or stayed silent, and returns the cause as text. */
  fail(endpoint: Endpoint, error: unknown): string {
    const cause = endpoint.noteFailure(error);
    if (endpoint === this.#current) {
      this.#current = this.#usable().sort((a, b) => a.failedAt - b.failedAt || Number(!!a.failure) - Number(!!b.failure))[0];
    }
    this.probeSoon();
    return cause;
  }

  /** Reports whether a reply is from the client's cluster. Nothing of any other reply may be used (rule 20). */
  accepts(endpoint: Endpoint, response: IncomingMessage): boolean {
    const id = header(response, "picket-cluster");
    if (id) this.#noteCluster(endpoint, id);
    if (id && id !== this.id) return false;
    endpoint.noteReply(response);
    const leader = header(response, "picket-leader");
    if (leader && leader !== endpoint.node && endpoint === this.#current) {
      this.#current = this.#configured.find((e) => e.node === leader && e.cluster === this.id && now() - e.failedAt > AVOID_MS) ?? endpoint;
    }
    return true;
  }

  get untrusted(): boolean {
    return this.#configured.every((e) => e.untrusted);
  }

  /** Says what each configured endpoint last said. */
  describe(): string {
    const says = (e: Endpoint): string => e.failure ?? (e.cluster ? `cluster ${e.cluster}` : "no answer that names a cluster");
    const needed = this.id ? `no endpoint leads to cluster ${this.id}` : "the endpoints do not agree on a cluster";
    return `${needed} (${this.#configured.map((e) => `${e.address}: ${says(e)}`).join("; ")})`;
  }

  /** Asks every endpoint for its cluster. It gives an error if asking again would not help. */
  discover(): Promise<PicketError | undefined> {
    this.#discovery ??= this.#discover().finally(() => (this.#discovery = undefined));
    return this.#discovery;
  }

  async #discover(): Promise<PicketError | undefined> {
    this.settings.key?.reload?.();
    this.settings.authorities?.reload?.();
    this.#denied = undefined;
    await new Promise<void>((resolve) => {
      after(DISCOVERY_MS, resolve);
      const probes = this.#configured.map(async (endpoint) => {
        await this.#probe(endpoint);
        if (this.choose()) resolve();
      });
      void Promise.all(probes).then(() => resolve());
    });
    const [only, other] = new Set(this.#configured.flatMap((e) => e.cluster ?? []));
    if (this.id === undefined && only !== undefined && other === undefined && this.#denied === undefined) this.#adopt(only);
    if (this.untrusted) return new UntrustedError(this.describe());
    return this.id === undefined && this.#denied !== undefined ? new DeniedError(this.#denied) : undefined;
  }

  /** Asks the configured endpoints again, unless that was just done. */
  probeSoon(): void {
    if (now() - this.#probedAt < PROBE_PAUSE_MS) return;
    this.#probedAt = now();
    for (const endpoint of this.#configured) void this.#probe(endpoint);
  }

  learnMembers(): void {
    if (this.#current) void this.#probe(this.#current);
  }

  async #probe(endpoint: Endpoint): Promise<void> {
    if (this.#closed || endpoint.probe) return;
    const headers = this.headers();
    delete headers["Picket-Cluster"]; // an older node would refuse, and not name its own
    const status = await endpoint.get("v1/status", headers);
    if (this.#closed || !status) return;
    if (status.cluster) this.#noteCluster(endpoint, status.cluster);
    else if (status.error?.code === "unauthenticated" || status.error?.code === "forbidden") this.#denied = status.error.message;
    if (this.id !== undefined && status.cluster === this.id && status.members) this.#members.update(status.members, endpoint, this.id);
  }

  #noteCluster(endpoint: Endpoint, id: string): void {
    endpoint.noteCluster(id);
    if (id === this.id) return;
    endpoint.connections.discard(); // behind a balancer, the next connection may reach the right cluster
    const votes = this.#configured.filter((e) => e.cluster === id && (this.id === undefined || e.steady)).length;
    if (votes > this.#configured.length / 2 && this.settings.cluster === undefined) this.#adopt(id);
    this.#warnOfStrays();
  }

  #adopt(id: string): void {
    if (this.id !== undefined) {
      const why = `most endpoints now lead to cluster ${id}, in place of ${this.id}`;
      this.settings.warn(`${why}; every lock is lost`);
      this.onChange(why);
    }
    this.id = id;
    this.#members.forget();
    this.#warnOfStrays();
  }

  #warnOfStrays(): void {
    for (const { address, cluster } of this.#configured) {
      const warning = `the endpoint ${address} belongs to cluster ${cluster}, not ${this.id}, and is not used`;
      if (this.id === undefined || cluster === undefined || cluster === this.id || this.#warned.has(warning)) continue;
      this.#warned.add(warning);
      this.settings.warn(warning);
    }
  }

  close(): void {
    this.#closed = true;
    this.#members.forget();
    for (const endpoint of this.#configured) endpoint.close();
  }
}
