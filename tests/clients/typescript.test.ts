// Drives Fusee with the official TypeScript client. FUSEE is the binary and FUSEE_URL an endpoint.

import type { Transport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import assert from "node:assert/strict";
import { test } from "node:test";
import { REVISIONS, connect, createHttpTransport, getMetadata } from "./connect.ts";

const TIMEOUT_MILLIS = 90_000;
const GET_STARTED_ID = '@started (:id (last (filter #(.startsWith (:code %) "(deliver started") (__r/evals))))';
const environment = process.env as Record<string, string>;

function createStdioTransport(...args: string[]): Transport {
  return new StdioClientTransport({ command: environment.FUSEE, args, env: environment, stderr: "ignore" });
}

const TRANSPORTS: Record<string, () => Transport> = {
  http: () => createHttpTransport(),
  "fusee stdio": () => createStdioTransport("stdio", "--url", environment.FUSEE_URL),
  "fusee serve --stdio": () => createStdioTransport("serve", "--stdio", "--port", "0"),
};

for (const [transport, open] of Object.entries(TRANSPORTS)) {
  for (const revision of REVISIONS) {
    test(`${revision} over ${transport}`, { timeout: 2 * TIMEOUT_MILLIS }, async (context) => {
      const client = await connect(open(), revision);
      context.after(() => client.close());
      let session = "new";
      const callTool = async (name: string, extraArguments: object, options: object = {}) => {
        const request = { name, arguments: { session, await: TIMEOUT_MILLIS, ...extraArguments } };
        const result = await client.callTool(request, { timeout: TIMEOUT_MILLIS, ...options });
        session = getMetadata(result).session;
        return { ...getMetadata(result), isError: result.isError };
      };
      const getStatus = async (id: number, wait: number) =>
        (await callTool("await", { "all-of": [id], await: wait })).statuses?.[id];
      const waitUntilStarted = async () => Number((await callTool("eval", { code: GET_STARTED_ID })).value);

      const { tools } = await client.listTools();
      assert.deepEqual(
        tools.map(({ name }) => name),
        ["eval", "await", "cancel"],
      );
      const first = await callTool("eval", { code: '(def latch (promise)) (.println System/out "a😀") (+ 1 2)' });
      assert.deepEqual([first.value, first.out], ["3", "a😀\n"]);
      assert.equal((await callTool("eval", { code: "(/ 1 0)" })).isError, true);

      // The eval cannot end before its output has arrived as progress.
      const firstMessage = Promise.withResolvers<string>();
      const onprogress = ({ message }: { message: string }) =>
        message.startsWith("still") || firstMessage.resolve(message);
      const streamed = callTool("eval", { code: '(.print System/out ":waiting\\n") @latch' }, { onprogress });
      assert.equal(await firstMessage.promise, ":waiting\n");
      const awaited = await callTool("eval", { code: "@latch", await: 0 });
      assert.equal(await getStatus(awaited.id, 10), "running");
      await callTool("eval", { code: "(deliver latch :open) nil" });
      assert.equal((await streamed).value, ":open");
      assert.equal(await getStatus(awaited.id, TIMEOUT_MILLIS), "done");

      const endless = await callTool("eval", { code: "@(promise)", background: true });
      assert.equal((await callTool("cancel", { ids: [endless.id] })).statuses?.[endless.id], "cancelled");

      // The client's own timeout ends only the wait.
      await callTool("eval", { code: "(def latch (promise)) (def started (promise))" });
      await assert.rejects(callTool("eval", { code: "(deliver started true) @latch" }, { timeout: 2_000 }));
      const outlived = await waitUntilStarted();
      assert.equal(await getStatus(outlived, 500), "running");
      await callTool("eval", { code: "(deliver latch :late) nil" });
      assert.equal(await getStatus(outlived, TIMEOUT_MILLIS), "done");

      // A user's stop cancels the eval, except where it cannot be told from a dropped connection.
      await callTool("eval", { code: "(def started (promise))" });
      const stop = new AbortController();
      const stopping = assert.rejects(
        callTool("eval", { code: "(deliver started true) @(promise)" }, { signal: stop.signal }),
      );
      const stopped = await waitUntilStarted();
      stop.abort();
      await stopping;
      if (transport === "http" && revision === "2026-07-28") {
        assert.equal(await getStatus(stopped, 500), "running");
        await callTool("cancel", { ids: [stopped] });
      }
      assert.equal(await getStatus(stopped, TIMEOUT_MILLIS), "cancelled");
    });
  }
}
