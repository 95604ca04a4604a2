// A real server and a real browser. Every test also fails if its page throws, breaks the content
// security policy, opens a native dialog, or asks another host for anything.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

const PATIENCE_MS = 60_000;
const PASSWORD = "pâss: word";
export const FEATURED_BEER = "copper_heron_brewing-harbor_fog_porter";

// The developer's own settings must not reach a test's server.
const env = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !name.startsWith("TAPROOM_")),
);

/** Starts a server with a password on free ports. Pass `null` for one with none. */
export async function startServer(password = PASSWORD) {
  const folder = mkdtempSync(join(tmpdir(), "taproom-console-"));
  const binary = process.env.TAPROOM_BIN ?? "../../../target/debug/taproom";
  const flags = ["serve", "--data", folder, "--http", "127.0.0.1:0", "--kv", "127.0.0.1:0"];
  if (password) flags.push("--password", password);
  const child = spawn(binary, flags, { env, stdio: ["ignore", "pipe", "inherit"] });
  const exited = once(child, "exit");
  let url;
  for await (const line of createInterface(child.stdout)) {
    url = /^HTTP on (.*)/.exec(line)?.[1];
    if (url) break;
  }
  assert.ok(url, "the server did not start");
  const credentials = password ? { username: "Administrator", password } : undefined;
  const login = password && {
    Authorization: `Basic ${Buffer.from(`Administrator:${password}`).toString("base64")}`,
  };

  /** Sends a string or a buffer as it is, and anything else as JSON. */
  function request(method, path, body) {
    const isJson = typeof body === "object" && !Buffer.isBuffer(body);
    const headers = { ...login, ...(isJson && { "Content-Type": "application/json" }) };
    return fetch(url + path, { method, headers, body: isJson ? JSON.stringify(body) : body });
  }
  async function call(method, path, body) {
    const response = await request(method, path, body);
    const text = Buffer.from(await response.arrayBuffer()).toString();
    assert.ok(response.ok, `${method} ${path}: ${response.status} ${text}`);
    return text;
  }
  return {
    url,
    credentials,
    request,
    call,
    json: async (path) => JSON.parse(await call("GET", path)),
    createBucket: (name, settings) =>
      call("POST", "/pools/default/buckets", { name, ramQuota: 64, ...settings }),
    async stop() {
      child.kill();
      await exited;
      rmSync(folder, { recursive: true, force: true });
    },
  };
}

export function launchBrowser() {
  const candidates = process.env.PATH.split(delimiter).map((folder) => join(folder, "chromium"));
  return chromium.launch({
    executablePath: process.env.CHROMIUM ?? candidates.find(existsSync),
    args: [
      "--disable-gpu",
      "--disable-quic",
      "--disable-background-networking",
      "--disable-component-update",
      "--disable-sync",
    ],
  });
}

/** Runs `flow` on a fresh page of the console, opened at `address`. */
export async function visit(browser, server, address, flow, options = {}) {
  const context = await browser.newContext({ httpCredentials: server.credentials, ...options });
  context.setDefaultTimeout(PATIENCE_MS);
  const page = await context.newPage();
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("console", (message) => {
    // Refusals such as 404 and 412 are logged as errors too, and are part of the flows.
    const isRefusal = message.text().startsWith("Failed to load resource");
    if (message.type() === "error" && !isRefusal) faults.push(message.text());
  });
  page.on("dialog", (dialog) => {
    faults.push(`a native dialog: ${dialog.message()}`);
    dialog.dismiss();
  });
  page.on("request", (request) => {
    if (new URL(request.url()).origin !== server.url) faults.push(`asked for ${request.url()}`);
  });
  try {
    await page.goto(`${server.url}/${address}`);
    await flow(page);
  } catch (error) {
    faults.push(error.stack, await page.locator("body").innerText());
  } finally {
    await context.close();
  }
  assert.equal(faults.length, 0, faults.join("\n"));
}

export const at = (page, values) => `#/${page}?${new URLSearchParams(values)}`;
export const button = (scope, name) => scope.getByRole("button", { name, exact: true });
export const link = (scope, name) => scope.getByRole("link", { name, exact: true });
export const textbox = (scope, name) => scope.getByRole("textbox", { name, exact: true });
export const see = (scope, text) => scope.getByText(text).first().waitFor();
export const confirm = (page, verb) => button(page.getByRole("dialog"), verb).click();
export const card = (page, name) =>
  page.locator(".card", { has: page.getByRole("heading", { name, exact: true }) });

/** Types over the first `old` in a text box, as a user would. */
export async function typeOver(box, old, replacement) {
  await box.evaluate((element, old) => {
    const start = element.value.indexOf(old);
    if (start < 0) throw new Error(`${old} is not in ${element.value}`);
    element.focus();
    element.setSelectionRange(start, start + old.length);
  }, old);
  await box.page().keyboard.insertText(replacement);
}
