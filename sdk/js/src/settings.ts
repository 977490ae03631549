import { X509Certificate } from "node:crypto";
import { hostname } from "node:os";
import { basename } from "node:path";

import { InvalidError } from "./errors.js";
import { ReloadedFile } from "./files.js";
import type { PicketOptions } from "./options.js";

const DEFAULT_PORT = "7400";

/** Text that is fixed, or comes from a file. */
export interface Source {
  readonly text: string;
  reload?(): void;
}

/** The options, checked and with their defaults filled in. */
export interface Settings {
  endpoints: URL[];
  ttlMs: number;
  timeoutMs: number;
  label: string;
  cluster: string | undefined;
  key: Source | undefined;
  authorities: Source | undefined;
  warn: (message: string) => void;
}

function variable(name: string): string | undefined {
  return process.env[name]?.trim() || undefined;
}

export function resolveSettings(options: PicketOptions): Settings {
  const report = options.onWarning ?? ((message: string) => process.emitWarning(message, "PicketWarning"));
  // A handler that throws must not unwind the client's own work.
  const warn = (message: string): void => queueMicrotask(() => report(message));
  const caFile = options.caFile ?? variable("PICKET_CA_FILE");
  const listed = [options.endpoints ?? variable("PICKET_ENDPOINTS") ?? "127.0.0.1"].flat().flatMap((text) => text.split(/[,\s]+/));
  const endpoints = new Map(listed.filter(Boolean).map((text) => parseEndpoint(text, caFile !== undefined)).map((url) => [url.href, url]));
  if (endpoints.size === 0) throw new InvalidError("endpoints is empty: list the nodes, as in n1:7400,n2:7400,n3:7400");
  const cluster = options.cluster?.trim() || variable("PICKET_CLUSTER");
  if (cluster !== undefined && !/^[\w-]+$/.test(cluster)) throw new InvalidError("cluster must be the id that `picket status` shows");
  return {
    endpoints: [...endpoints.values()],
    ttlMs: milliseconds("ttlMs", options.ttlMs) ?? 10_000,
    timeoutMs: milliseconds("timeoutMs", options.timeoutMs) ?? 15_000,
    label: options.label ?? `${basename(process.argv[1] ?? "node").slice(0, 40)}@${hostname()} pid ${process.pid}`,
    cluster,
    key: keySource(options, warn),
    authorities: caFile === undefined ? undefined : new ReloadedFile(caFile, (pem) => new X509Certificate(pem), warn),
    warn,
  };
}

function keySource({ apiKey, apiKeyFile }: PicketOptions, warn: Settings["warn"]): Source | undefined {
  if (apiKey === undefined && apiKeyFile === undefined) {
    [apiKey, apiKeyFile] = [variable("PICKET_API_KEY"), variable("PICKET_API_KEY_FILE")];
  }
  if (apiKey !== undefined && apiKeyFile !== undefined) throw new InvalidError("give an API key or a key file, not both");
  if (apiKeyFile !== undefined) return new ReloadedFile(apiKeyFile, checkKey, warn);
  return apiKey ? { text: checkKey(apiKey.trim()) } : undefined;
}

function checkKey(key: string): string {
  if (!/^[!-~]+$/.test(key)) throw new InvalidError("an API key is one word of ASCII, as `picket keys add` prints it");
  return key;
}

/** Reads HOST, HOST:PORT or a URL. The result's path ends with a slash (rule 23). */
export function parseEndpoint(text: string, tls: boolean): URL {
  const bare = !text.includes("://");
  const full = bare ? `${tls ? "https" : "http"}://${text.replace(/^(\[.*\]|[^:/]+)(?=\/|$)/, `$1:${DEFAULT_PORT}`)}` : text;
  const url = URL.canParse(full) ? new URL(full) : undefined;
  if (url?.username || url?.password) throw new InvalidError("an endpoint takes no user or password: set apiKey");
  if (!url || !/^https?:$/.test(url.protocol) || url.search || url.hash) {
    throw new InvalidError(`the endpoint ${JSON.stringify(text)} is not HOST, HOST:PORT or an http or https URL`);
  }
  if (tls && url.protocol === "http:") throw new InvalidError(`the endpoint ${text} is plain HTTP, but caFile asks for TLS`);
  url.pathname = url.pathname.replace(/\/*$/, "/");
  return url;
}

/** Rounds a time up to whole milliseconds. JSON would turn NaN into null, so that is refused here. */
export function milliseconds(name: string, ms: number | undefined): number | undefined {
  if (ms !== undefined && !(typeof ms === "number" && ms >= 0)) throw new InvalidError(`${name} must be a number of milliseconds, not ${String(ms)}`);
  return ms === undefined ? undefined : Math.ceil(ms);
}
