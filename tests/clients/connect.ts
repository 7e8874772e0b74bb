// FUSEE_URL and FUSEE_TEST_TOKEN identify the endpoint under test.

import { Client, StreamableHTTPClientTransport, type Transport } from "@modelcontextprotocol/client";
import assert from "node:assert/strict";

export const ENDPOINT_URL = new URL(process.env.FUSEE_URL!);
export const AUTHORIZATION = `Bearer ${process.env.FUSEE_TEST_TOKEN}`;
export const REVISIONS = ["2025-11-25", "2026-07-28"] as const;
export type Revision = (typeof REVISIONS)[number];

export interface ResultMetadata {
  id: number;
  status: string;
  session: string;
  value?: string;
  out?: string;
  statuses?: Record<string, string>;
  settled?: { id: number; status: string }[];
}

export function createHttpTransport(): Transport {
  return new StreamableHTTPClientTransport(ENDPOINT_URL, {
    requestInit: { headers: { authorization: AUTHORIZATION } },
  });
}

/** Connects the official client, and checks that it negotiated `revision`. */
export async function connect(transport: Transport, revision: Revision): Promise<Client> {
  const mode = revision === "2026-07-28" ? "auto" : "legacy";
  const client = new Client({ name: "fusee-tests", version: "0" }, { versionNegotiation: { mode } });
  await client.connect(transport);
  assert.equal(client.getNegotiatedProtocolVersion(), revision);
  return client;
}

export function getMetadata(result: { _meta?: Record<string, unknown> }): ResultMetadata {
  return result._meta?.["fusee/result"] as ResultMetadata;
}
