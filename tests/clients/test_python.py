"""Drives Fusee with the official Python client. FUSEE is the binary and FUSEE_URL an endpoint."""

import asyncio
import os
import unittest

import httpx2
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

TIMEOUT_MILLIS = 90_000
MODES = {"2025-11-25": "legacy", "2026-07-28": "auto"}
GET_STARTED_ID = '@started (:id (last (filter #(.startsWith (:code %) "(deliver started") (__r/evals))))'


def build_stdio_server(*arguments):
    return StdioServerParameters(command=os.environ["FUSEE"], args=list(arguments), env=dict(os.environ))


class Session:
    def __init__(self, client):
        self.client = client
        self.handle = "new"

    async def call_tool(self, tool, arguments, **options):
        arguments = {"session": self.handle, "await": TIMEOUT_MILLIS, **arguments}
        result = await self.client.call_tool(tool, arguments, **options)
        metadata = result.meta["fusee/result"]
        self.handle = metadata["session"]
        return {**metadata, "is_error": result.is_error}

    async def eval(self, code, **options):
        return await self.call_tool("eval", {"code": code}, **options)

    async def get_status(self, eval_id, wait=TIMEOUT_MILLIS):
        return (await self.call_tool("await", {"all-of": [eval_id], "await": wait}))["statuses"][str(eval_id)]

    async def wait_until_started(self):
        return int((await self.eval(GET_STARTED_ID))["value"])


class OfficialClient(unittest.IsolatedAsyncioTestCase):
    async def test_http(self):
        headers = {"Authorization": f"Bearer {os.environ['FUSEE_TEST_TOKEN']}"}
        async with httpx2.AsyncClient(headers=headers, timeout=TIMEOUT_MILLIS / 1000, trust_env=False) as http_client:
            await self.check_each_revision(
                lambda: streamable_http_client(os.environ["FUSEE_URL"], http_client=http_client), is_http=True
            )

    async def test_fusee_stdio(self):
        await self.check_each_revision(lambda: build_stdio_server("stdio", "--url", os.environ["FUSEE_URL"]))

    async def test_fusee_serve_stdio(self):
        await self.check_each_revision(lambda: build_stdio_server("serve", "--stdio", "--port", "0"))

    async def check_each_revision(self, create_server, is_http=False):
        asyncio.get_running_loop().set_debug(False)
        for revision, mode in MODES.items():
            with self.subTest(revision):
                async with asyncio.timeout(2 * TIMEOUT_MILLIS / 1000), Client(create_server(), mode=mode) as client:
                    self.assertEqual(client.protocol_version, revision)
                    tools = (await client.list_tools()).tools
                    self.assertEqual([tool.name for tool in tools], ["eval", "await", "cancel"])
                    session = Session(client)
                    await self.check_eval(session)
                    await self.check_progress_and_await(session)
                    await self.check_client_timeout(session)
                    await self.check_cancellation(session, cancels_by_disconnecting=mode == "auto" and is_http)

    async def check_eval(self, session):
        first = await session.eval('(.println System/out "a😀") (+ 1 2)')
        self.assertEqual((first["value"], first["out"]), ("3", "a😀\n"))
        self.assertTrue((await session.eval("(/ 1 0)"))["is_error"])

    async def check_progress_and_await(self, session):
        messages = asyncio.Queue()

        async def record_progress(progress, total, message):
            messages.put_nowait(message)

        await session.eval("(def latch (promise))")
        streamed = asyncio.create_task(
            session.eval('(.print System/out ":waiting\\n") @latch', progress_callback=record_progress)
        )
        self.assertEqual(await messages.get(), ":waiting\n")
        awaited = (await session.call_tool("eval", {"code": "@latch", "await": 0}))["id"]
        self.assertEqual(await session.get_status(awaited, 10), "running")
        await session.eval("(deliver latch :open) nil")
        self.assertEqual((await streamed)["value"], ":open")
        self.assertEqual(await session.get_status(awaited), "done")

    async def check_client_timeout(self, session):
        await session.eval("(def latch (promise)) (def started (promise))")
        with self.assertRaises(MCPError):
            await session.eval("(deliver started true) @latch", read_timeout_seconds=2)
        outlived = await session.wait_until_started()
        self.assertEqual(await session.get_status(outlived, 500), "running")
        await session.eval("(deliver latch :late) nil")
        self.assertEqual(await session.get_status(outlived), "done")

    async def check_cancellation(self, session, cancels_by_disconnecting):
        endless = (await session.call_tool("eval", {"code": "@(promise)", "background": True}))["id"]
        self.assertEqual(
            (await session.call_tool("cancel", {"ids": [endless]}))["statuses"], {str(endless): "cancelled"}
        )

        await session.eval("(def started (promise))")
        call = asyncio.create_task(session.eval("(deliver started true) @(promise)"))
        stopped = await session.wait_until_started()
        call.cancel()
        await asyncio.wait([call])
        if cancels_by_disconnecting:
            self.assertEqual(await session.get_status(stopped, 500), "running")
            await session.call_tool("cancel", {"ids": [stopped]})
        self.assertEqual(await session.get_status(stopped), "cancelled")


if __name__ == "__main__":
    unittest.main()
