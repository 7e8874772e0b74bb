// The conformance suite cannot send a bearer token, so it connects through a proxy that adds one.

import { once } from "node:events";
import { createServer, request } from "node:http";
import type { AddressInfo } from "node:net";
import { pipeline } from "node:stream";
import { AUTHORIZATION, ENDPOINT_URL } from "./connect.ts";

/** Starts the proxy on loopback, and returns its URL. It does not keep the process alive. */
export async function startTokenProxy(): Promise<string> {
  const server = createServer((incoming, outgoing) => {
    // A foreign Host or Origin passes through unchanged, so that the endpoint's own checks are tested.
    const headers = { ...incoming.headers, authorization: AUTHORIZATION };
    if (headers.origin === proxyOrigin) headers.origin = ENDPOINT_URL.origin;
    const upstream = request(ENDPOINT_URL, { method: incoming.method, path: incoming.url, headers }, (response) => {
      outgoing.writeHead(response.statusCode!, response.headers).flushHeaders();
      pipeline(response, outgoing, (error) => error && upstream.destroy());
    });
    upstream.on("error", () => outgoing.destroy());
    incoming.pipe(upstream);
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  const proxyOrigin = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return proxyOrigin + ENDPOINT_URL.pathname;
}
