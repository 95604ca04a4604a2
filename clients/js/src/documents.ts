/** The calls on the documents of one collection. */

import { type WireChange, changeQuery, decodeChange } from "./changes.js";
import { ConflictError, LockedError, NotFoundError, TaproomError } from "./errors.js";
import { endlessEvents } from "./events.js";
import { JSON_TYPE, type Reply, type Request, type Transport, parse, pause } from "./transport.js";
import type {
  BulkLine,
  BulkOptions,
  BulkReport,
  Change,
  ChangeOptions,
  ChangePage,
  CounterOptions,
  Document,
  Follow,
  Missing,
  Multiget,
  PutOptions,
  StreamOptions,
  UpdateOptions,
  WriteOptions,
} from "./types.js";

const PAGE_KEYS = 1000;

interface WireRow {
  id: string;
  cas?: string;
  doc?: unknown;
  base64?: string;
  error?: string;
}

interface KeyPage {
  rows: { id?: string; id_base64?: string }[];
  next?: string;
  next_base64?: string;
}

/**
 * What a `Collection` can do, and a `Bucket` can do in its default collection.
 *
 * Values are anything that `JSON.stringify` takes, or a `Uint8Array`, which is stored as it is.
 * Writes return the new CAS. They survive a crash of the server and, with `persist`, a power loss.
 */
export class Documents {
  readonly #transport: Transport;
  readonly #path: string;
  readonly #inCollection: Request["query"];

  constructor(transport: Transport, bucket: string, collection?: string) {
    this.#transport = transport;
    this.#path = `/${encodeURIComponent(bucket)}`;
    this.#inCollection = collection === undefined ? {} : { collection };
  }

  /** Reads a document, or throws `NotFoundError`. */
  async get<T = unknown>(key: string): Promise<Document<T>> {
    return decodeDocument(key, await this.#request("GET", documentPath(key)));
  }

  /** Writes a document. */
  async put(key: string, value: unknown, options: PutOptions = {}): Promise<string> {
    return this.#write("PUT", key, { ...conditions(options), ...encode(value) });
  }

  /** Writes a new document, or throws `ConflictError`. */
  async insert(
    key: string,
    value: unknown,
    options: Pick<PutOptions, "ttl" | "persist"> = {},
  ): Promise<string> {
    const headers = { "if-none-match": "*" };
    return this.#write("PUT", key, { ...conditions(options), ...encode(value), headers });
  }

  /** Changes part of a document atomically. An object is a merge patch, an array a JSON Patch. */
  async patch(key: string, patch: object, options: WriteOptions = {}): Promise<string> {
    const contentType = `application/${Array.isArray(patch) ? "json" : "merge"}-patch+json`;
    return this.#write("PATCH", key, { ...conditions(options), ...encode(patch), contentType });
  }

  /** Deletes a document, or throws `NotFoundError`. */
  async delete(key: string, options: WriteOptions = {}): Promise<void> {
    await this.#request("DELETE", documentPath(key), conditions(options));
  }

  /** Makes a document expire in `ttl` seconds, or never if that is 0. Its value stays. */
  async touch(key: string, ttl: number, options: WriteOptions = {}): Promise<string> {
    const path = `_touch/${encodeURIComponent(key)}`;
    return decodeCas(await this.#request("POST", path, conditions({ ...options, ttl })));
  }

  /**
   * Adds `delta` to a counter atomically, stopping at 0, and returns the new count, which has 64
   * bits. Without `initial`, an absent counter throws `NotFoundError`.
   */
  async counter(
    key: string,
    delta: number | bigint = 1,
    { initial, ...options }: CounterOptions = {},
  ): Promise<bigint> {
    const request = conditions(options);
    const query = {
      ...request.query,
      delta: String(delta),
      ...(initial !== undefined && { initial: String(initial) }),
    };
    const path = `_counter/${encodeURIComponent(key)}`;
    return decodeCount(await this.#request("POST", path, { ...request, query }));
  }

  /**
   * Replaces a value with what `change` returns for it, losing no concurrent write.
   * `change` runs again after each conflict. The expiry and flags are kept.
   */
  async update<T>(
    key: string,
    change: (value: T) => T | Promise<T>,
    options: UpdateOptions<T> = {},
  ): Promise<Document<T>> {
    for (let attempt = 1; ; attempt++) {
      try {
        return await this.#updateOnce(key, change, options);
      } catch (error) {
        const contended = error instanceof ConflictError || error instanceof LockedError;
        if (!contended || attempt >= (options.attempts ?? 20)) throw error;
      }
      // A conflict is brief, so these pauses start shorter than a busy server's, and grow less.
      await pause(Math.min(attempt - 3, 3));
    }
  }

  /** Reads many documents in one request, and with `follow` those that they point to. */
  async multiget<T = unknown>(
    keys: (string | number)[],
    options: { follow?: Follow[] } = {},
  ): Promise<Multiget<T>> {
    const request = { body: JSON.stringify({ keys, follow: options.follow }), reads: true };
    const reply = await this.#request("POST", "_multiget", request);
    const { rows, linked = [] } = parse<{ rows: WireRow[]; linked?: WireRow[][] }>(reply);
    return { rows: rows.map(decodeRow<T>), linked: linked.map((step) => step.map(decodeRow)) };
  }

  /** Makes many writes in one request. Each succeeds or fails by itself: see `errors`. */
  async bulk(
    lines: Iterable<BulkLine>,
    { persist, atomic }: BulkOptions = {},
  ): Promise<BulkReport> {
    const body = Array.from(lines, (line) => JSON.stringify(line)).join("\n");
    const query = { ...conditions({ persist }).query, ...(atomic && { atomic: "true" }) };
    const request = { query, body, contentType: "application/x-ndjson" };
    return parse(await this.#request("POST", "_bulk", request));
  }

  /** Yields keys in byte order, fetching a page at a time. One that is not UTF-8 is a `Buffer`. */
  async *keys(prefix = ""): AsyncGenerator<string | Uint8Array, void> {
    const query: Request["query"] = { prefix, limit: String(PAGE_KEYS) };
    for (;;) {
      const page = parse<KeyPage>(await this.#request("GET", "_all_docs", { query }));
      for (const row of page.rows) yield decodeKey(row.id, row.id_base64);
      if (!page.next && !page.next_base64) return;
      query.after = decodeKey(page.next, page.next_base64);
    }
  }

  /** Reads a page of what was written after `since`, or throws `GoneError`. */
  async changes<T = unknown>(
    options: ChangeOptions & { limit?: number } = {},
  ): Promise<ChangePage<T>> {
    const query = changeQuery({ ...options, limit: options.limit ?? PAGE_KEYS });
    const reply = await this.#request("GET", "_changes", { query });
    const { rows, next, more } = parse<{ rows: WireChange[]; next: string; more?: true }>(reply);
    return { rows: rows.map(decodeChange<T>), next, more: more ?? false };
  }

  /**
   * Yields changes for ever, and reconnects from its last cursor. It throws `GoneError` as
   * `changes` does. `now` is when the iteration begins. If the connection breaks within an atomic
   * write, all of that write's changes come again.
   */
  async *followChanges<T = unknown>(
    options: ChangeOptions & StreamOptions = {},
  ): AsyncGenerator<Change<T>, void> {
    const { since, signal } = options;
    // A reconnection that asked for `now` again would skip what was written meanwhile.
    let cursor = since === "now" ? (await this.changes({ since })).next : since;
    const connect = () => {
      const query = { ...changeQuery({ ...options, since: cursor }), ...this.#inCollection };
      return this.#transport.stream(`${this.#path}/_changes`, { query }, signal);
    };
    for await (const { id, data } of endlessEvents<WireChange>(connect, signal)) {
      cursor = id ?? cursor;
      if (data) yield { ...decodeChange<T>(data), cursor };
    }
  }

  /** Reads a document's extended attributes, or throws `NotFoundError`. */
  async xattrs<T = Record<string, unknown>>(key: string): Promise<T> {
    return parse(await this.#request("GET", xattrsPath(key)));
  }

  /** Replaces all of a document's extended attributes. Its value and expiry stay. */
  async setXattrs(key: string, xattrs: object, options: WriteOptions = {}): Promise<string> {
    const request = { ...conditions(options), ...encode(xattrs) };
    return decodeCas(await this.#request("PUT", xattrsPath(key), request));
  }

  async #updateOnce<T>(
    key: string,
    change: (value: T) => T | Promise<T>,
    { default: initial, persist }: UpdateOptions<T>,
  ): Promise<Document<T>> {
    const reply = await this.#request("GET", documentPath(key)).catch((error) => {
      if (error instanceof NotFoundError && initial !== undefined) return undefined;
      throw error;
    });
    if (!reply) {
      const value = await change(structuredClone(initial as T));
      return { key, value, cas: await this.insert(key, value, { persist }) };
    }
    const old = decodeDocument<T>(key, reply);
    if (old.cas === undefined) throw new LockedError(`${JSON.stringify(key)} is locked`);
    const value = await change(old.value);
    const request = { ...conditions({ cas: old.cas, keepTtl: true, persist }), ...encode(value) };
    const query = { ...request.query, flags: String(reply.headers["x-flags"] ?? 0) };
    const cas = await this.#write("PUT", key, { ...request, query });
    return { key, value, cas };
  }

  async #write(method: string, key: string, request: Request): Promise<string> {
    return decodeCas(await this.#request(method, documentPath(key), request));
  }

  #request(method: string, path: string, request: Request = {}): Promise<Reply> {
    const query = { ...request.query, ...this.#inCollection };
    return this.#transport.request(method, `${this.#path}/${path}`, { ...request, query });
  }
}

/** Made by `Bucket.collection`. Its `name` is `scope.name`. */
export class Collection extends Documents {
  constructor(
    transport: Transport,
    bucket: string,
    readonly name: string,
  ) {
    super(transport, bucket, name);
  }
}

const documentPath = (key: string): string => `docs/${encodeURIComponent(key)}`;
const xattrsPath = (key: string): string => `_xattrs/${encodeURIComponent(key)}`;

function encode(value: unknown): Request {
  if (value instanceof ArrayBuffer) return encode(new Uint8Array(value));
  if (value instanceof Uint8Array) return { body: value, contentType: "application/octet-stream" };
  const body = JSON.stringify(value);
  if (body === undefined) throw new TypeError(`a document cannot be ${typeof value}`);
  return { body };
}

function conditions({ cas, ttl, keepTtl, persist }: PutOptions): Request {
  return {
    headers: cas === undefined ? {} : { "if-match": `"${cas}"` },
    query: {
      ...(ttl !== undefined && { ttl: String(ttl) }),
      ...(keepTtl && { keep_ttl: "true" }),
      ...(persist && { durability: "persist" }),
    },
  };
}

function decodeDocument<T>(key: string, reply: Reply): Document<T> {
  const isJson = String(reply.headers["content-type"]).startsWith(JSON_TYPE);
  const cas = reply.headers.etag?.toString().replaceAll('"', "");
  return { key, value: isJson ? parse(reply) : (reply.body as T), cas };
}

function decodeRow<T>({ id: key, cas, doc, base64, error }: WireRow): Document<T> | Missing {
  if (error !== undefined) return { key, error };
  return { key, value: (base64 === undefined ? doc : Buffer.from(base64, "base64")) as T, cas };
}

function decodeCas(reply: Reply): string {
  return parse<{ cas: string }>(reply).cas;
}

/** `JSON.parse` would round a count beyond 2^53. */
function decodeCount(reply: Reply): bigint {
  const [, digits] = /[{,]"value":(\d+)/.exec(Buffer.from(reply.body).toString()) ?? [];
  if (digits === undefined) throw new TaproomError("the counter's reply has no value");
  return BigInt(digits);
}

function decodeKey(text: string | undefined, base64 = ""): string | Uint8Array {
  return text ?? Buffer.from(base64, "base64");
}
