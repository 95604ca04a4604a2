// The editor's promise, without a browser: an edit changes the edited bytes and no others.

import assert from "node:assert/strict";
import { test } from "node:test";
import { draftOf } from "../../src/console/assets/lib/draft.js";

const SCALARS = [
  "0.0",
  "-0",
  "1E+2",
  "12345678901234567890123",
  "null",
  '"\\u00e9 é"',
  '"{a: [1,  2]}\\\\"',
  '"\\"\u2028"',
];
const SPACINGS = [[""], [" "], ["\n"], ["\r\n"], ["", " ", "\t", "\n", "\r\n", "\r"]];

function seeded(seed) {
  return (choices) => choices[(seed = (seed * 48271) % 0x7fffffff) % choices.length];
}

function randomJson(pick, spacing, depth) {
  const kind = depth === 0 ? "scalar" : pick(["scalar", "array", "object"]);
  if (kind === "scalar") return pick(SCALARS);
  const name = () => (kind === "object" ? `${pick(['"2"', '"1"', '"a"'])}:${pick(spacing)}` : "");
  const items = Array.from(
    { length: pick([0, 1, 2, 3]) },
    () => name() + randomJson(pick, spacing, depth - 1),
  );
  const inside = items.join(`,${pick(spacing)}`);
  return kind === "array" ? `[${inside}]` : `{${inside}}`;
}

test("two edits far apart change nothing between or around them", () => {
  const pick = seeded(525);
  for (let round = 0; round < 5000; round++) {
    const spacing = pick(SPACINGS);
    const middle = ['"first"', randomJson(pick, spacing, 4), '"last"'].join(`,${pick(spacing)}`);
    const stored = `${pick(["", "", " ", "\ufeff"])}[${middle}]${pick(["", "\n", "\r\n"])}`;
    const edit = (text) => text.replace("first", "1st").replace("last", "nth");
    const draft = draftOf(Buffer.from(stored));
    assert.ok(!draft.text.includes("\r"), "a text box would drop the carriage return");
    assert.equal(draft.restore(edit(draft.text)), edit(stored));
  }
});

test("one-line JSON is indented for editing", () => {
  const indented = '{\n  "a": [\n    1.0,\n    {}\n  ],\n  "b": []\n}';
  for (const stored of ['{"a":[1.0,{}],"b":[]}', '{"a": [1.0, {}], "b": []}\n']) {
    assert.equal(draftOf(Buffer.from(stored)).text, indented);
  }
});

test("taking out white space never turns a slip into other, valid JSON", () => {
  assert.equal(draftOf(Buffer.from("[1]")).restore("[1 2]"), "[1 2]");
});

test("bytes that a text box would harm are not offered for editing", () => {
  for (const stored of [[0xff, 0xfe], [0x61, 0], "a\r\u240d\n"]) {
    assert.equal(draftOf(Buffer.from(stored)), null);
  }
});
