/** A throwaway server for tests. */

import { spawn } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";

import { Client } from "./client.js";
import { TaproomError } from "./errors.js";
import type { ClientOptions } from "./types.js";

const START_TIMEOUT_MS = 60_000;
const KEPT_LOG_CHARACTERS = 4000;

export interface ServerOptions {
  /** Further flags for `taproom serve`, such as `["--sample", "beer"]`. */
  args?: string[];
  password?: string;
  /** The program; else `$TAPROOM_BIN`, else `taproom` on the path. */
  binary?: string;
}

export interface Server {
  /** The address for this client. */
  url: string;
  /** The address for the Couchbase SDKs. */
  connectionString: string;
  /** A client logged in as the administrator, unless `options` say otherwise. */
  client(options?: ClientOptions): Client;
  /** Ends the server and deletes its data. */
  stop(): Promise<void>;
}

/** Runs `taproom serve` on free loopback ports with a temporary folder. */
export async function startServer(options: ServerOptions = {}): Promise<Server> {
  const { args = [], password, binary = process.env.TAPROOM_BIN || "taproom" } = options;
  // The developer's own settings must not reach a test's server.
  const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith("TAPROOM_"));
  const env = { ...Object.fromEntries(inherited), TAPROOM_PASSWORD: password };
  const folder = mkdtempSync(join(tmpdir(), "taproom-"));
  const flags = ["--data", folder, "--http", "127.0.0.1:0", "--kv", "127.0.0.1:0", ...args];
  const child = spawn(binary, ["serve", ...flags], { env, stdio: ["ignore", "pipe", "pipe"] });

  let log = "";
  child.stderr.on("data", (text) => (log = (log + text).slice(-KEPT_LOG_CHARACTERS)));
  child.on("error", (error) => (log = `${error.message}; install it or set TAPROOM_BIN`));
  const closed = new Promise((resolve) => child.on("close", resolve));
  const kill = () => void child.kill("SIGKILL");
  process.on("exit", kill);
  const stop = async () => {
    process.off("exit", kill);
    kill();
    await closed;
    rmSync(folder, { recursive: true, force: true });
  };

  const deadline = setTimeout(kill, START_TIMEOUT_MS);
  let url: string | undefined;
  let connectionString: string | undefined;
  for await (const line of createInterface(child.stdout)) {
    url ??= /^HTTP on (\S+)/.exec(line)?.[1];
    connectionString ??= /^KV on (\S+)/.exec(line)?.[1];
    if (url && connectionString) break;
  }
  clearTimeout(deadline);
  child.stdout.resume();
  if (!url || !connectionString) {
    await stop();
    throw new TaproomError(`the server did not start: ${log.trim()}`);
  }
  return { url, connectionString, stop, client: (own) => new Client(url, { password, ...own }) };
}
