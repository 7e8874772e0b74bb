// Waits for a silent and a printing eval on each revision, and reports the gaps in their progress.
// Usage: node hold.ts [SECONDS]

import assert from "node:assert/strict";
import { REVISIONS, type Revision, connect, createHttpTransport, getMetadata } from "./connect.ts";

const MAX_GAP_MILLIS = 16_000;
const seconds = Number(process.argv[2] ?? 360);

const EVALS = {
  silent: `(Thread/sleep ${seconds * 1000}) :held`,
  printing: `(dotimes [line ${seconds * 10}] (println line) (Thread/sleep 100)) :held`,
};

async function measureGaps(revision: Revision, kind: keyof typeof EVALS): Promise<void> {
  const client = await connect(createHttpTransport(), revision);
  const times = [performance.now()];
  let streamedOutput = "";
  const result = await client.callTool(
    { name: "eval", arguments: { code: EVALS[kind], session: "new", await: seconds * 2000 } },
    {
      // The client's own limit of 60 s stays in force, so only progress keeps the call alive.
      resetTimeoutOnProgress: true,
      onprogress: ({ message }) => {
        times.push(performance.now());
        streamedOutput += message;
      },
    },
  );
  times.push(performance.now());
  await client.close();

  const gap = Math.max(...times.slice(1).map((time, index) => time - times[index]));
  const elapsedSeconds = (times.at(-1)! - times[0]) / 1000;
  console.log(
    `${revision} ${kind}: ${elapsedSeconds.toFixed(0)} s, ${times.length - 2} messages, longest gap ${gap.toFixed(0)} ms`,
  );
  assert.equal(getMetadata(result).value, ":held");
  assert.ok(gap <= MAX_GAP_MILLIS);
  if (kind === "printing") {
    assert.ok(streamedOutput.length > 0 && getMetadata(result).out?.startsWith(streamedOutput));
  }
}

await Promise.all(
  REVISIONS.flatMap((revision) => [measureGaps(revision, "silent"), measureGaps(revision, "printing")]),
);
