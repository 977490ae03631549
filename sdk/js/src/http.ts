import { lookup } from "node:dns";
import http from "node:http";
import https from "node:https";
import type { LookupFunction } from "node:net";

import { HttpsProxyAgent } from "https-proxy-agent";
import { getProxyForUrl } from "proxy-from-env";

import type { Source } from "./settings.js";

// Under the two minutes after which a node closes an idle connection.
const IDLE_MS = 60_000;

export interface Outgoing {
  path: string;
  headers: Record<string, string>;
  /** With a body the request is a POST. */
  body?: string;
}

/** The HTTP/1.1 connections to one endpoint. Their number has no limit, so no call queues for one (rule 28). */
export class Connections {
  #pool: { agent: http.Agent; ca: string | undefined } | undefined;
  #firstAddress = 0;

  constructor(
    private readonly url: URL,
    private readonly authorities: Source | undefined,
  ) {}

  /** Throws if no request can be made, as with a malformed proxy setting. */
  send({ path, headers, body }: Outgoing): http.ClientRequest {
    const ca = this.authorities?.text;
    if (ca !== this.#pool?.ca) this.discard();
    this.#pool ??= { agent: this.#newAgent(), ca };
    const options = { method: body === undefined ? "GET" : "POST", headers, agent: this.#pool.agent, ca, lookup: this.#lookup };
    const request = (this.url.protocol === "https:" ? https : http).request(new URL(path, this.url), options);
    return request.on("socket", (socket) => socket.unref()).end(body);
  }

  /**
   * Makes later requests use new connections, and begin with another of the
   * name's addresses (rule 24). Requests that are open go on.
   */
  discard(): void {
    const agent = this.#pool?.agent;
    if (!agent) return;
    this.#pool = undefined;
    this.#firstAddress++;
    agent.maxFreeSockets = 0;
    for (const socket of Object.values(agent.freeSockets).flat()) socket?.destroy();
  }

  #newAgent(): http.Agent {
    const options = { keepAlive: true, timeout: IDLE_MS };
    if (this.url.protocol === "http:") return new http.Agent(options);
    const proxy = getProxyForUrl(this.url.href);
    if (proxy && !URL.canParse(proxy)) throw new Error("HTTPS_PROXY is not a URL"); // its text may hold a password
    return proxy ? new HttpsProxyAgent(proxy, options) : new https.Agent(options);
  }

  readonly #lookup: LookupFunction = (host, options, done) => {
    lookup(host, { ...options, all: true }, (error, found) => {
      if (error) return done(error, []);
      const addresses = [...found.splice(this.#firstAddress % found.length), ...found];
      if (options.all) done(null, addresses);
      else done(null, addresses[0]?.address ?? "", addresses[0]?.family);
    });
  };
}

export function header(response: http.IncomingMessage, name: string): string | undefined {
  return response.headersDistinct[name]?.[0];
}

/** Returns a JSON object, or undefined for any other text, such as a proxy's error page. */
export function parseObject<T extends object>(text: string): T | undefined {
  try {
    const value: unknown = JSON.parse(text);
    return typeof value === "object" && value !== null ? (value as T) : undefined;
  } catch {
    return undefined;
  }
}

function codeOf(error: unknown): string {
  return (error as NodeJS.ErrnoException).code ?? "";
}

export function isUntrusted(error: unknown): boolean {
  return /CERT|SIGNATURE|^INVALID_(CA|PURPOSE)$/.test(codeOf(error));
}

/** Reports whether a request failed before a node could have seen it. */
export function neverArrived(error: unknown): boolean {
  return isUntrusted(error) || /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN)$/.test(codeOf(error));
}
