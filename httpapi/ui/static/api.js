// Calls the node that served the page. That node forwards to the leader.

const keyItem = "picket-key";
// A node holds a request for up to 3 s during an election.
const callTimeout = 6000;
// A healthy stream sends a comment every few seconds.
const streamSilence = 20_000;

let skew = 0;

export const apiKey = {
  get: () => sessionStorage.getItem(keyItem),
  set: (key) => sessionStorage.setItem(keyItem, key),
  forget: () => sessionStorage.removeItem(keyItem),
};

// ApiError has one of the API's codes, or "unreachable" if no answer came.
export class ApiError extends Error {
  constructor({ code, message }) {
    super(message);
    this.code = code;
  }
}

// now is the node's wall time, which the browser's may be far from.
export const now = () => Date.now() + skew;

export const get = (path, query, signal) => call(path, query, {}, signal);

export const post = (path, body) => call(path, {}, { method: "POST", body: JSON.stringify(body) });

async function call(path, query, init, signal) {
  const timeout = AbortSignal.timeout(callTimeout);
  try {
    const reply = await send(path, query, { ...init, signal: signal ? AbortSignal.any([signal, timeout]) : timeout });
    return await reply.json();
  } catch (error) {
    if (error instanceof ApiError) throw error;
    throw new ApiError({ code: "unreachable", message: "The node did not answer." });
  }
}

async function send(path, query, init) {
  const given = Object.entries(query).filter(([, value]) => value !== "");
  // Picket-Dashboard shows the node that the call is same-origin, even if a proxy replaces Host.
  const headers = { ...init.headers, "Picket-Dashboard": "1" };
  if (apiKey.get()) headers.Authorization = `Bearer ${apiKey.get()}`;
  const sent = Date.now();
  // The address is relative, so that a proxy may serve the node under a path.
  const reply = await fetch(`../v1/${path}?${new URLSearchParams(given)}`, { ...init, headers, cache: "no-store" });
  // Date is in whole seconds, so it only bounds the skew.
  const date = Date.parse(reply.headers.get("Date"));
  if (date) skew = Math.min(Math.max(skew, date - Date.now()), date + 1000 - sent);
  if (!reply.ok) throw new ApiError((await reply.json()).error);
  return reply;
}

// stream yields arrays of events as they arrive. EventSource would not do,
// since it cannot send a key.
export async function* stream(query, signal) {
  const silence = new AbortController();
  const watch = () => setTimeout(() => silence.abort(), streamSilence);
  let watchdog = watch();
  try {
    const init = { headers: { Accept: "text/event-stream" }, signal: AbortSignal.any([signal, silence.signal]) };
    const reader = (await send("events", query, init)).body.pipeThrough(new TextDecoderStream()).getReader();
    let rest = "";
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
      clearTimeout(watchdog);
      watchdog = watch();
      const lines = (rest + chunk.value).split("\n");
      rest = lines.pop();
      const messages = lines.filter((line) => line.startsWith("data:")).map((line) => JSON.parse(line.slice(5)));
      const last = messages.at(-1)?.error && messages.pop();
      yield messages;
      if (last) throw new ApiError(last.error);
    }
  } finally {
    clearTimeout(watchdog);
    silence.abort();
  }
}

// repeat runs step, and again a second after each run, until signal aborts.
export async function repeat(signal, step) {
  while (!signal.aborted) {
    await step();
    await new Promise((resolve) => setTimeout(resolve, 1000));
  }
}

// poll keeps result.data as load's latest answer, and result.error as the
// failure since then, if any. It calls changed after each try.
export function poll(result, load, signal, changed) {
  repeat(signal, async () => {
    const outcome = await load(signal).then((data) => ({ data, error: undefined }), (error) => ({ error }));
    if (signal.aborted) return;
    Object.assign(result, outcome);
    changed();
  });
}
