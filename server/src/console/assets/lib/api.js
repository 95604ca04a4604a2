// Requests to the server's public routes. The browser supplies the password, if one is set.

/** @import { Bucket, Keyed } from "./replies.js" */

/**
 * @typedef {object} Options
 * @property {Record<string, string | number> | URLSearchParams} [query]
 * @property {unknown} [json] Sent as the body.
 * @property {Blob} [body]
 * @property {Record<string, string>} [headers]
 * @property {AbortSignal} [signal]
 */

export const BUCKETS = "pools/default/buckets";

// Relative, so that the console works behind a proxy's prefix. `location.origin` leaves out any
// password typed into the address, which `fetch` would refuse.
const ROOT = new URL("..", location.origin + location.pathname);

/** A reply other than success. */
class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} reason
   */
  constructor(status, reason) {
    super(reason);
    this.status = status;
  }
}

/**
 * @param {unknown} error
 * @param {number} status
 */
export const hasStatus = (error, status) => error instanceof Refusal && error.status === status;

/**
 * A template tag that escapes each value as one segment of a path.
 * @param {TemplateStringsArray} literals
 * @param {(string | Keyed)[]} values
 */
export function path(literals, ...values) {
  return String.raw(literals, ...values.map(segment));
}

/** @param {string | Keyed} value */
function segment(value) {
  const escaped = escapeKey(typeof value === "string" ? { key: value } : value);
  // Browsers resolve these segments, even escaped, which would aim the request at another route.
  if (escaped === "." || escaped === "..") {
    throw new Error(`A browser cannot address the name “${escaped}”. Use the command line.`);
  }
  return escaped;
}

/** @param {Keyed} keyed One that is not UTF-8 is escaped byte by byte. */
export function escapeKey({ key, key_base64 }) {
  if (!key_base64) return encodeURIComponent(key);
  return [...atob(key_base64)].map((byte) => `%${hex(byte.charCodeAt(0))}`).join("");
}

/** @param {number} byte */
export const hex = (byte) => byte.toString(16).padStart(2, "0");

/**
 * @param {string} route
 * @param {Options["query"]} [query]
 */
export function url(route, query = {}) {
  const address = new URL(route, ROOT);
  const added = new URLSearchParams(/** @type {Record<string, string>} */ (query)).toString();
  address.search = [address.search, added].filter(Boolean).join("&");
  return address.href;
}

/**
 * @param {string} method
 * @param {string} route
 * @param {Options} [options]
 */
export async function send(method, route, { query, json, body, headers, signal } = {}) {
  const payload =
    json === undefined ? body : new Blob([JSON.stringify(json)], { type: "application/json" });
  const request = { method, headers, signal, body: payload };
  const response = await fetch(url(route, query), { ...request, cache: "no-store" }).catch(
    (error) => {
      throw signal?.aborted ? error : new Error("The server cannot be reached.", { cause: error });
    },
  );
  if (response.ok) return response;
  const { reason } = await response.json().catch(() => ({}));
  throw new Refusal(
    response.status,
    reason ?? `The server answered ${response.status} ${response.statusText}.`,
  );
}

/**
 * @param {string} route
 * @param {Options} [options]
 * @returns {Promise<any>}
 */
export async function get(route, options) {
  return (await send("GET", route, options)).json();
}

/**
 * @param {AbortSignal} signal
 * @returns {Promise<Bucket[]>} Those that the user may read.
 */
export const listBuckets = (signal) => get(BUCKETS, { signal });

/** @param {string} bucket */
export const bucketRoute = (bucket) => BUCKETS + path`/${bucket}`;
