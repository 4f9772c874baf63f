// Calls to the server's public API. Addresses are relative, so the server can be mounted anywhere.
// The token goes in a header and never in a cookie, so no other site's page can make use of it.

const TOKEN_KEY = `retinue token ${location.pathname}`;
const PATIENCE_MS = 60_000;

/** It tells of `reachable`, `unreachable` and `unauthorised`. */
export const connection = new EventTarget();
const tell = (news) => connection.dispatchEvent(new Event(news));

export const savedToken = () =>
  sessionStorage.getItem(TOKEN_KEY) ?? localStorage.getItem(TOKEN_KEY);

export function saveToken(token, { lasting = false } = {}) {
  for (const storage of [sessionStorage, localStorage]) storage.removeItem(TOKEN_KEY);
  if (token) (lasting ? localStorage : sessionStorage).setItem(TOKEN_KEY, token);
}

export const randomId = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(10)), (byte) =>
    byte.toString(16).padStart(2, "0"),
  ).join("");
export const runPath = (id) => `runs/${encodeURIComponent(id)}`;

const refusal = (status, message) => Object.assign(new Error(message), { status });

/** An error has the response's `status`, or 0 if there was no response. */
export async function call(
  path,
  { query = {}, headers = {}, token = savedToken(), signal, ...options } = {},
) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null));
  let response;
  try {
    response = await fetch(search.size ? `${path}?${search}` : path, {
      ...options,
      headers: { ...headers, ...(token && { authorization: `Bearer ${token}` }) },
      signal: signal ?? AbortSignal.timeout(PATIENCE_MS),
      cache: "no-store",
    });
  } catch (error) {
    if (signal?.aborted) throw error;
    tell("unreachable");
    throw refusal(0, "The server cannot be reached.");
  }
  tell(response.status >= 502 ? "unreachable" : "reachable");
  if (response.ok || response.status === 304) return response;
  if (response.status === 401 && token === savedToken()) tell("unauthorised");
  const body = await response.json().catch(() => ({}));
  throw refusal(
    response.status,
    body.detail ?? `The server answered with status ${response.status}.`,
  );
}

export const get = async (path, query) => (await call(path, { query })).json();

// Until the server has answered a request, the same one again has the same key, and so counts once.
const unconfirmed = new Map();

/** `body` is an object, or JSON text. */
export async function post(path, body = {}) {
  const text = typeof body === "string" ? body : JSON.stringify(body);
  const key = unconfirmed.get(path + text) ?? randomId();
  unconfirmed.set(path + text, key);
  const response = await call(path, {
    method: "POST",
    body: text,
    headers: { "content-type": "application/json", "idempotency-key": key },
  });
  const answer = await response.json();
  unconfirmed.delete(path + text);
  return answer;
}

export async function upload(file) {
  const { signal } = new AbortController(); // a large file may take any time
  const query = { name: file.name };
  return (await call("files", { method: "POST", query, body: file, signal })).json();
}

export const fileReader = (id) => async (file) => {
  const path = file.path.split("/").map(encodeURIComponent).join("/");
  return (await call(`${runPath(id)}/files/${path}`, { query: { version: file.version } })).blob();
};

/** What a question's card needs. `afterwards` is called once an answer has been sent or refused. */
export const answering = (id, afterwards, { tokens = false } = {}) => ({
  send: (question, json) =>
    post(
      `${runPath(id)}/answers`,
      `{"tokens": ${tokens}, "answers": {${JSON.stringify(question)}: ${json}}}`,
    ).finally(afterwards),
  answerTo: async (question) => (await get(`${runPath(id)}/answers`))[question],
});

/** The run's events past the first so many, until it rests or the stream breaks. */
export async function* events(id, after, signal) {
  const response = await call(`${runPath(id)}/events`, {
    headers: { "last-event-id": after },
    signal,
  });
  if (response.status === 204) return;
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", read; !(read = await reader.read()).done;) {
    const lines = read.value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop();
    for (const line of lines) if (line.startsWith("data: ")) yield JSON.parse(line.slice(6));
  }
}
