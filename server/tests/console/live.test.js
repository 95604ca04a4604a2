// Following a view live, rankings, the result cache, and the setting that the change feed needs.

import assert from "node:assert/strict";
import { test } from "node:test";
import { button, card, gone, link, see, suite, textbox } from "./support.js";

const scenario = suite();
const BY_USER = { map: "function (doc) { emit(doc.user); }", reduce: "_count", cache_ttl: 3600 };
const RANKING = { show: "group=true", order_by: "value", descending: "true" };

const reviews = (values) => ({
  async prepare(bucket) {
    for (const [index, user] of ["ann", "ann", "bob"].entries())
      await bucket.put(`docs/${index}`, { user });
    await bucket.put("_design/d", { views: { by_user: BY_USER } });
  },
  open: "views",
  values,
});
const row = (page, name) => card(page, "Query").getByRole("row", { name }).waitFor();
const isStream = (request) => request.url().includes("feed=eventsource");

async function follow(page) {
  await button(page, "Follow live").click();
  await see(page, "Live, updated at");
}

test("a followed view shows each write as text, until the query is edited", () =>
  scenario(reviews(RANKING), async (page, bucket) => {
    await follow(page);
    await bucket.put("docs/3", { user: "<i>cy</i>" });
    await row(page, '"<i>cy</i>" 1');
    await bucket.delete("docs/0");
    await row(page, '"ann" 1');

    const closed = page.waitForEvent("requestfailed", isStream);
    await textbox(page, "Start key").fill("b");
    await closed;
    await button(page, "Follow live").waitFor();
    await gone(page.getByText("Live, updated at"));
  }));

test("leaving the page closes the stream", () =>
  scenario(reviews(), async (page) => {
    await follow(page);
    const closed = page.waitForEvent("requestfailed", isStream);
    await link(page, "Settings").click();
    await closed;
  }));

test("a stream that the server ends is opened again", () => {
  const { prepare, ...plan } = reviews(RANKING);
  const user = { password: "a password", buckets: { "*": "read" } };
  const asUser = {
    async prepare(bucket, server) {
      await prepare(bucket);
      await server.call("PUT", "/_users/fan", user);
    },
    options: { httpCredentials: { username: "fan", password: user.password } },
  };
  return scenario({ ...plan, ...asUser }, async (page, bucket, server) => {
    await follow(page);
    const reopened = page.waitForRequest(isStream);
    await server.call("PUT", "/_users/fan", { display_name: "Fan" });
    await reopened;
    await bucket.put("docs/3", { user: "cy" });
    await row(page, '"cy" 1');
  });
});

test("groups are ranked by value, and a bad order is explained, live too", () =>
  scenario(reviews(), async (page) => {
    const query = card(page, "Query");
    await see(query, "Rows 1 to 3");
    await gone(textbox(query, "Order by"));
    await query.getByRole("combobox").selectOption("Group by key");
    await textbox(query, "Order by").fill("value");
    await button(query, "Run").click();
    await see(query, "Rows 1 to 2");
    assert.match(await query.locator("tbody").innerText(), /"bob"\s+1\s+"ann"\s+2/);
    assert.match(page.url(), /order_by=value/);

    await textbox(query, "Order by").fill("value.sum");
    await button(query, "Follow live").click();
    await see(query.getByRole("alert"), "On this view “Order by” must be value");
  }));

test("purging the cache brings fresh rows", () =>
  scenario(reviews(RANKING), async (page, bucket) => {
    await row(page, '"bob" 1');
    await bucket.put("docs/3", { user: "bob" });
    await button(page, "Run").click();
    await see(page, "From the cache");
    await row(page, '"bob" 1');
    await button(page, "Purge cache").click();
    await row(page, '"bob" 2');
  }));

test("how long deletions are remembered is a setting", () =>
  scenario({ open: "settings" }, async (page, bucket) => {
    const retention = page.getByLabel("Remember deletions");
    assert.equal(await retention.inputValue(), "259200");
    await retention.fill("60");
    await button(page, "Save settings").click();
    await see(page, "Saved the settings.");
    assert.equal((await bucket.settings()).tombstoneRetention, 60);
  }));
