// Addresses and the life of a page. An address is `#/page?bucket=..&key=..`, so every state can be
// bookmarked, and a user's text is only ever a query value.

/**
 * @typedef {object} Visit One stay on a page.
 * @property {string} bucket
 * @property {URLSearchParams} query
 * @property {AbortSignal} signal Aborts when the user leaves.
 * @property {() => boolean} hasUnsavedEdits Set by a page that has an editor.
 */

/** @typedef {(visit: Visit) => Promise<import("./dom.js").Child>} Page */

/**
 * @param {string} page
 * @param {Record<string, string | null | undefined>} [values] Empty ones are left out.
 */
export function href(page, values = {}) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(values)) {
    if (value) query.set(name, value);
  }
  return query.size > 0 ? `#/${page}?${query}` : `#/${page}`;
}

/** @param {string} address */
export function parse(address) {
  const [, page = "", query = ""] = /^#\/([^?]*)\??(.*)$/.exec(address) ?? [];
  return { page: page || "buckets", query: new URLSearchParams(query) };
}

/**
 * Shows `address` afresh, even if it is the present one.
 * @param {string} [address]
 */
export function go(address = location.hash) {
  if (address === location.hash)
    dispatchEvent(new HashChangeEvent("hashchange", { oldURL: location.href }));
  else location.hash = address;
}

/**
 * Runs `refresh` now, and then every `interval` milliseconds while the tab is visible, until
 * `signal` aborts. Only a first failure is thrown. After a later one the page keeps what it shows,
 * and the frame says so if the server has gone.
 * @param {AbortSignal} signal
 * @param {number} interval
 * @param {() => Promise<unknown>} refresh
 */
export async function poll(signal, interval, refresh) {
  const again = async () => {
    if (signal.aborted) return;
    if (!document.hidden) await refresh().catch((error) => signal.aborted || console.warn(error));
    setTimeout(again, interval);
  };
  await refresh();
  setTimeout(again, interval);
}

/**
 * Wraps a request that may be repeated before it has answered. Starting it again aborts the last
 * one, so a slow answer never overwrites a newer one.
 * @template {unknown[]} Arguments
 * @param {(signal: AbortSignal, ...values: Arguments) => Promise<void>} run
 * @param {(error: unknown) => void} fail
 * @returns {(...values: Arguments) => Promise<void>}
 */
export function latest(run, fail) {
  let last = new AbortController();
  return async (...values) => {
    last.abort();
    const { signal } = (last = new AbortController());
    await run(signal, ...values).catch((error) => signal.aborted || fail(error));
  };
}

/**
 * @param {number} delay In milliseconds.
 * @param {() => unknown} run
 */
export function debounce(delay, run) {
  let timer = 0;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(run, delay);
  };
}
