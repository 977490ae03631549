// The shapes of the HTTP API, as far as the client uses them.

/** A claim that holds a lock, as the cluster describes it. */
export interface Holder {
  token: number;
  mode: "exclusive" | "shared";
  label: string;
  value: string;
  /** Set if the claim is over, and only its minimum hold keeps the lock taken. */
  ended?: boolean;
}

export interface Refusal {
  code: string;
  message: string;
  field?: string;
  reason?: string;
  holders?: Holder[];
}

export interface LeaseReply {
  lease_ms: number;
  /** Older nodes leave these out. */
  ttl_ms?: number;
  max_hold_left_ms?: number;
}

export interface AcquireRequest {
  id: string;
  locks: readonly string[];
  wait_ms: number;
  session?: string;
  ttl_ms?: number;
  mode?: "shared";
  limit?: number;
  permits?: number;
  owner?: string;
  priority?: number;
  min_hold_ms?: number;
  max_hold_ms?: number;
  label?: string;
  value?: string;
}

export interface Change {
  ttl_ms?: number;
  value?: string;
}

export interface Status {
  cluster?: string;
  members?: { name: string; address: string }[];
}

/** Each call of a batch, with what it takes and gives. */
export interface Calls {
  acquire: { request: AcquireRequest; reply: LeaseReply & { token: number } };
  renew: { request: Change & { id: string; seq?: number }; reply: LeaseReply & { seq?: number } };
  release: { request: { id: string }; reply: object };
  open_session: { request: { id: string; ttl_ms: number; label: string }; reply: LeaseReply };
  renew_session: { request: { id: string }; reply: LeaseReply & { claims: string[] } };
  close_session: { request: { id: string }; reply: object };
  lock: { request: { name: string; after?: number; wait_ms?: number }; reply: { holders: Holder[]; revision: number } };
  validate: { request: { lock: string; token: number }; reply: object };
}

export type CallName = keyof Calls;

export type Answer = { index?: number; error?: Refusal } & { [Name in CallName]?: Calls[Name]["reply"] };

/** A reply, and the clock's reading just before the attempt that got it (rule 5). */
export interface Timed<Reply> {
  reply: Reply;
  sentAt: number;
  /** Whether another attempt of the call may have taken effect too. */
  repeated: boolean;
}

/** The longest wait that a node accepts. */
export const MAX_WAIT_MS = 7 * 24 * 3600 * 1000;
