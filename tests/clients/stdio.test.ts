// The official TypeScript client, given only `fusee stdio`. FUSEE is the binary.

import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chownSync, copyFileSync, globSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { connect, type Revision } from "./connect.ts";

const TIMEOUT = 90_000;
const GET_PID = "(.pid (java.lang.ProcessHandle/current))";
const UNPRIVILEGED_ID = 65534;

test("fusee stdio finds, attaches to or starts the JVM", { timeout: 3 * TIMEOUT }, async (context) => {
  const cwd = mkdtempSync(join(tmpdir(), "project"));
  context.after(() => rmSync(cwd, { recursive: true }));
  const fusee = join(cwd, "fusee");
  copyFileSync(process.env.FUSEE!, fusee);
  const env: Record<string, string> = { ...process.env, FUSEE_HOME: join(cwd, "state") };
  delete env.FUSEE_URL;
  // `fusee stdio` never attaches as root.
  const isRoot = process.getuid!() === 0;
  if (isRoot) chownSync(cwd, UNPRIVILEGED_ID, UNPRIVILEGED_ID);
  const [launcher, ...prefix] = isRoot
    ? ["setpriv", `--reuid=${UNPRIVILEGED_ID}`, `--regid=${UNPRIVILEGED_ID}`, "--clear-groups"]
    : ["env"];

  const startClient = async (revision: Revision) => {
    const args = [...prefix, fusee, "stdio"];
    const client = await connect(new StdioClientTransport({ command: launcher, args, env, cwd }), revision);
    context.after(() => client.close());
    await client.listTools();
    const getPid = async (extra: object = {}) => {
      const request = { name: "eval", arguments: { code: GET_PID, session: "new", await: TIMEOUT, ...extra } };
      return (await client.callTool(request, { timeout: TIMEOUT })).content
        .map((block) => (block.type === "text" ? block.text : ""))
        .join("");
    };
    return { client, getPid };
  };
  const startJvm = async () => {
    const [jar] = globSync(join(env.FUSEE_HOME, "clojure-*.jar"));
    const java = ["java", "-XX:TieredStopAtLevel=1", "-cp", jar, "clojure.main", "-e", ":ready @(promise)"];
    const jvm = spawn(launcher, [...prefix, ...java], { cwd, env, stdio: ["ignore", "pipe", "ignore"] });
    context.after(() => jvm.kill());
    await once(jvm.stdout, "data");
    return jvm;
  };

  const starter = await startClient("2026-07-28");
  assert.match(await starter.getPid(), /^(\d+)\n.*;; started JVM \1 /s);
  await starter.client.close();

  const first = await startJvm();
  assert.match(await (await startClient("2025-11-25")).getPid(), RegExp(`^${first.pid}\n.*;; attached to`, "s"));
  assert.match(await (await startClient("2026-07-28")).getPid(), RegExp(`^${first.pid}\n.*;; using JVM`, "s"));

  const second = await startJvm();
  execFileSync(launcher, [...prefix, fusee, "attach", `${second.pid}`, "--port", "0"], { env });
  const { getPid } = await startClient("2026-07-28");
  assert.match(await getPid(), /^Nothing was run: several JVMs/);
  assert.match(await getPid({ jvm: second.pid }), RegExp(`^${second.pid}\n`));

  second.kill();
  await once(second, "exit");
  const restarted = await startJvm();
  assert.match(await getPid(), RegExp(`^${restarted.pid}\n.*ids are void`, "s"));
});
