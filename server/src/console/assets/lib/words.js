// The server names fields, parameters and routes, as a caller of the API needs. This turns its errors
// and advice into the names that the pages show.

/** What the pages call each field. */
export const LABELS = {
  ramQuota: "RAM quota (MiB)",
  hotTypes: "Hot types",
  hotCollections: "Hot collections",
  typeField: "Type field",
  maxTTL: "Longest lifetime (seconds)",
  tombstoneRetention: "Remember deletions (seconds)",
  durabilityMinLevel: "Every write survives",
  flushEnabled: "Allow flushing",
  detect_hot_keys: "Count hot keys",
  hot_key_per_min: "Hot key",
  hot_key_window_s: "Counting window",
  big_doc_bytes: "Big document",
  big_collection_items: "Long array or object",
  big_key_rows: "Big view key, by rows",
  big_key_bytes: "Big view key, by size",
  slow_ms: "Slow request",
  trace_probability: "Share of requests to trace",
  max_reads_per_key_per_s: "Read limit",
  max_writes_per_key_per_s: "Write limit",
  webhook: "Webhook",
  ttl: "Expires after (seconds)",
  cache_ttl: "Cache results (seconds)",
  key: "Key",
  startkey: "Start key",
  endkey: "End key",
  order_by: "Order by",
  descending: "Descending",
  limit: "Limit",
};

/** @typedef {keyof typeof LABELS} FieldName */

/** @param {string} name */
const quoted = (name) => `“${LABELS[/** @type {FieldName} */ (name)]}”`;

const [START, END, DESCENDING] = ["startkey", "endkey", "descending"].map(quoted);

/** Only at the start of a reason, since the rest may repeat what a user wrote. */
const FIELD_AT_FAULT = new RegExp(`^(${Object.keys(LABELS).join("|")})(?= (must|is|cannot|has) )`);

/** @type {[RegExp, string][]} */
const REASONS = [
  [/^non existent bucket: there is no bucket named (".*").*/, "There is no bucket named $1."],
  [/^Collection with name "(.*)" in scope "(.*)" is not found.*/, "There is no collection $2.$1."],
  [/^Scope with name "(.*)" is not found.*/, "There is no scope $1."],
  [/^Flush is disabled.*/, `Turn on ${quoted("flushEnabled")} in Settings first.`],
  [/^Bucket with given name already exists/, "A bucket with this name already exists."],
  [/^the user name or the password is wrong/, "Your login is no longer valid. Reload the page."],
  [/^(view ".*": )?cache_ttl must/, `${quoted("cache_ttl")} must`],
  [
    /^no rows can match: swap.*/,
    `No rows can match: swap ${START} and ${END}, or tick ${DESCENDING}.`,
  ],
  [
    /^no rows can match: with desc.*/,
    `No rows can match: with ${DESCENDING}, ${START} is the high end and ${END} the low.`,
  ],
  [
    /^the document is locked.*/,
    "A client has locked the document, so nothing was changed. Try again shortly.",
  ],
  [/^on this view order_by must/, `On this view ${quoted("order_by")} must`],
  [/^reduce=true needs.*/, "This view no longer has a reduce."],
  [/^the document has changed since its CAS.*/, "The document has changed since it was read."],
];

/** @type {[RegExp, string][]} */
const ADVICE = [
  [/_try_view runs/, "The editor's preview runs"],
  [/the design document's _info lists/, "the view's page lists"],
  [
    /Fresh queries wait for it; stale=ok answers at once/,
    "Queries wait for it, unless they accept stale rows",
  ],
  [/see in its _info/, "see under Views"],
  [/with taproom bucket edit/, "in Settings"],
  [/GET \/_alarms lists/, "The Alarms page lists"],
  [/add cache_ttl=5 .*/, `set ${quoted("cache_ttl")} to 5 in the view's editor.`],
  [
    /take the key off _blocked, put it on _allowed,/,
    "unblock or allow the key under “Hot and big keys”,",
  ],
  [/The bucket's _traces has/, "“Slow requests” has"],
  [/Set detect_hot_keys to true/, `Tick ${quoted("detect_hot_keys")}`],
  [/(the bucket's )?_guardrails/, "Settings"],
  [/set max_reads_per_key_per_s/, `set a ${quoted("max_reads_per_key_per_s")} in Settings`],
  [/set max_writes_per_key_per_s/, `set a ${quoted("max_writes_per_key_per_s")} in Settings`],
  [/change webhook in/, `change the ${quoted("webhook")} in`],
  [/GET \/_alarms has/, "The Alarms page has"],
  [/when _bigkeys is read/, "while “Hot and big keys” is open"],
  [/group_level=1/, "“Group level 1”"],
];

/**
 * @param {string} text
 * @param {[RegExp, string][]} phrases
 */
const replaceEach = (text, phrases) =>
  phrases.reduce((done, [phrase, words]) => done.replace(phrase, words), text);

/** @param {string} reason Why the server refused a request. */
export const reword = (reason) => replaceEach(reason, REASONS).replace(FIELD_AT_FAULT, quoted);

/** @param {string} kind Of an alarm. */
export const alarmKind = (kind) =>
  kind.replace("big_collection", "long array or object").replaceAll("_", " ");

/** @param {string} summary Of a finding. */
export const rewordSummary = (summary) => summary.replace(/^Further \w+ alarms/, alarmKind);

/** @param {string} advice Of an alarm or a finding. A suggested index has the user's own names. */
export const rewordAdvice = (advice) =>
  advice.includes("CREATE INDEX") ? advice : replaceEach(advice, ADVICE);
