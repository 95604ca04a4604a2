// Prints a beer's page, with its reviews and their authors, from one request.
// Start `taproom serve --sample beer`, then run: node beer-page.js [URL]

import { Client } from "taproom";

const BEER = "copper_heron_brewing-harbor_fog_porter";

const beers = new Client(process.argv[2]).bucket("beer-sample");
const follow = [{ path: "comments" }, { path: "user_id", prefix: "user:" }];
const { rows, linked } = await beers.multiget([BEER], { follow });
const [beer] = rows;
if (beer.error) throw new Error(`${BEER}: ${beer.error}`);
const [comments, users] = linked.map((step) => step.filter((row) => !row.error));
const names = new Map(users.map((user) => [user.key, user.value.name]));

console.log(beer.value.name);
for (const { value: comment } of comments) {
  console.log(`  ${names.get(`user:${comment.user_id}`) ?? "(unknown)"}: ${comment.text}`);
}

console.log("Top rated");
const best = { descending: true, limit: 3, include_docs: true };
for await (const row of beers.view("beer", "top_rated", best)) {
  console.log(`  ${row.key.toFixed(2)} ${row.doc.name}`);
}
