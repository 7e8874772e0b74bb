// Runs the official conformance suite on each revision, and compares its checks with the baseline.
// The suite's own result is not enough: it passes a scenario that checked nothing.
// Usage: node conformance.ts

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdtempSync, readFileSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { BASELINE } from "./baseline.ts";
import { REVISIONS, type Revision } from "./connect.ts";
import { startTokenProxy } from "./proxy.ts";

interface Check {
  id: string;
  status: "SUCCESS" | "INFO" | "WARNING" | "FAILURE" | "SKIPPED";
  errorMessage?: string;
}

const SUITE = join(import.meta.dirname, "node_modules/.bin/conformance");
/** Validates every message of a scenario against the protocol's schema, so it is never in the baseline. */
const SCHEMA_CHECK = "wire-schema-valid";

const baselineEntries = new Set(Object.values(BASELINE).flat());
const unusedEntries = new Set(baselineEntries);
const problems: string[] = [];

/** Returns the suite's stdout. Its exit status is ignored, because baseline failures make it nonzero. */
function runSuite(...args: string[]): Promise<string> {
  return new Promise((resolve) =>
    execFile(process.execPath, [SUITE, ...args], { maxBuffer: 1 << 26 }, (_, stdout) => resolve(stdout)),
  );
}

/** Returns the checks of each scenario that applies. One that did not run has none. */
async function runScenarios(url: string, revision: Revision): Promise<Map<string, Check[]>> {
  const listed = (await runSuite("list", "--server")).matchAll(/^ {2}- (\S+) \[(.*)\]$/gm);
  const applying = [...listed].filter(([, , revisions]) => revisions.includes(revision));
  assert.ok(applying.length > 0, `the suite lists no scenario for ${revision}`);
  const results = new Map<string, Check[]>(applying.map(([, name]) => [name, []]));
  const outputDirectory = mkdtempSync(join(tmpdir(), "conformance-"));
  await runSuite("server", "--url", url, "--requirements", revision, "--output-dir", outputDirectory);
  for (const result of readdirSync(outputDirectory)) {
    const name = result.replace(/^server-(.*)-\d{4}-\d\d-\d\dT.*$/, "$1");
    results.set(name, JSON.parse(readFileSync(join(outputDirectory, result, "checks.json"), "utf8")));
  }
  rmSync(outputDirectory, { recursive: true });
  return results;
}

/** Whether the scenario passed with no baseline entry. */
function evaluateChecks(revision: Revision, scenario: string, checks: Check[]): boolean {
  const failures = checks.filter(({ status }) => status !== "SUCCESS" && status !== "INFO");
  if (checks.length === 0) {
    problems.push(`${revision} ${scenario} did not run`);
  } else if (failures.length === 0 && !checks.some(({ id, status }) => status === "SUCCESS" && id !== SCHEMA_CHECK)) {
    failures.push({ id: "every check", status: "SKIPPED" });
  }
  for (const { id, status, errorMessage } of failures) {
    const baselineEntry = [`${scenario}:${id}`, scenario].find((entry) => baselineEntries.has(entry));
    if (baselineEntry === undefined || id === SCHEMA_CHECK) {
      problems.push(`${revision} ${scenario}:${id} ${status} ${errorMessage ?? ""}`);
    } else {
      unusedEntries.delete(baselineEntry);
    }
  }
  return checks.length > 0 && failures.length === 0;
}

const url = await startTokenProxy();
for (const revision of REVISIONS) {
  const results = [...(await runScenarios(url, revision))];
  const passed = results.filter(([scenario, checks]) => evaluateChecks(revision, scenario, checks));
  const successes = results.flatMap(([, checks]) => checks).filter(({ status }) => status === "SUCCESS");
  console.log(`conformance ${revision}: ${results.length} scenarios ran, ${successes.length} checks passed`);
  console.log(`  passed completely: ${passed.map(([scenario]) => scenario).join(", ")}`);
}
problems.push(...[...unusedEntries].map((entry) => `${entry} is in the baseline, and no longer fails`));
assert.deepEqual(problems, []);
