// Talks to the server. Importing this takes the token out of the address bar.

const TOKEN = "holdgate-token";
const given = new URLSearchParams(location.search).get("token");
if (given) {
  localStorage.setItem(TOKEN, given);
  history.replaceState(null, "", `/${location.hash}`);
}

/** The server has stopped, or has started again with another token. */
export class Unreachable extends Error {}

/** The server will never take this answer. */
export class Refused extends Error {}

/** Fires "lost" and "found". */
export const connection = new EventTarget();
let isLost = false;

function setLost(value) {
  if (isLost !== value) connection.dispatchEvent(new Event((isLost = value) ? "lost" : "found"));
}

/** A long number, such as an order's, would otherwise lose its last digits. */
export function parse(text) {
  const isLong = (value, source) => !Number.isSafeInteger(value) && /^-?\d+$/.test(source ?? "");
  return JSON.parse(text, (_, value, context) =>
    isLong(value, context?.source) ? JSON.rawJSON(context.source) : value,
  );
}

async function ask(path, options) {
  // Read each time: a tab that opens a restarted server's address gives its token to this one too.
  const headers = { Authorization: `Bearer ${localStorage.getItem(TOKEN)}`, "Content-Type": "application/json" };
  const response = await fetch(`/api/${path}`, { ...options, headers }).catch(() => null);
  const text = await response?.text().catch(() => null);
  setLost(text == null || response.status === 401);
  if (isLost) throw new Unreachable("The page cannot reach holdgate.");
  if (!response.ok) throw response.status === 409 ? new Refused(text) : new Error(text);
  return parse(text);
}

export const get = (path, query = {}) => ask(`${path}?${new URLSearchParams(query)}`);
export const post = (path, body = {}) => ask(path, { method: "POST", body: JSON.stringify(body) });
