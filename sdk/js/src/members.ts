import { Endpoint } from "./endpoint.js";
import type { Source } from "./settings.js";
import type { Status } from "./wire.js";

/** The members that are not among the configured endpoints, but can stand in for them (rule 26). */
export class Members {
  /** Every member that is being checked or has passed, by its name and address. */
  readonly #known = new Map<string, Endpoint>();
  /** The members behind a proxy that the user chose, which the client must not go round. */
  #proxied: Set<string> | undefined;

  constructor(
    private readonly configured: readonly Endpoint[],
    private readonly authorities: Source | undefined,
  ) {}

  get learned(): Endpoint[] {
    return [...this.#known.values()].filter((endpoint) => endpoint.cluster !== undefined);
  }

  update(members: NonNullable<Status["members"]>, source: Endpoint, cluster: string): void {
    const isConfigured = (address: string): boolean => this.configured.some((endpoint) => endpoint.address === address.toLowerCase());
    this.#proxied ??= new Set(members.some((m) => isConfigured(m.address)) ? [] : members.map((m) => m.name));
    const wanted = new Map(members.filter((m) => !this.#proxied?.has(m.name) && !isConfigured(m.address)).map((m) => [`${m.name}=${m.address}`, m]));
    for (const [key, endpoint] of this.#known) {
      if (!wanted.has(key)) this.#drop(key, endpoint);
    }
    for (const [key, { name, address }] of wanted) {
      const url = `${source.url.protocol}//${address}/`;
      if (!this.#known.has(key) && URL.canParse(url)) void this.#check(key, name, new Endpoint(new URL(url), this.authorities), cluster);
    }
  }

  /** The address gets no key until it has shown that it is that member. */
  async #check(key: string, name: string, endpoint: Endpoint, cluster: string): Promise<void> {
    this.#known.set(key, endpoint);
    const reply = await endpoint.get("readyz", {});
    if (reply?.node === name && (reply.cluster ?? cluster) === cluster) endpoint.noteCluster(cluster);
    else this.#drop(key, endpoint);
  }

  #drop(key: string, endpoint: Endpoint): void {
    this.#known.delete(key);
    endpoint.close();
  }

  forget(): void {
    for (const [key, endpoint] of this.#known) this.#drop(key, endpoint);
    this.#proxied = undefined;
  }
}
