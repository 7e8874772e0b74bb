"""The official Python client, given only `fusee stdio`. FUSEE is the binary."""

import asyncio
import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

from mcp import Client, StdioServerParameters

TIMEOUT_MILLISECONDS = 90_000
GET_PID = "(.pid (java.lang.ProcessHandle/current))"
UNPRIVILEGED_ID = 65534


async def get_pid(client, **extra_arguments):
    """Evaluate GET_PID, and return the text of the result."""
    arguments = {"code": GET_PID, "session": "new", "await": TIMEOUT_MILLISECONDS, **extra_arguments}
    return (await client.call_tool("eval", arguments)).content[0].text


class ProjectSelection(unittest.IsolatedAsyncioTestCase):
    def setUp(self):
        self.directory = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.fusee = str(shutil.copy(os.environ["FUSEE"], self.directory))
        self.environment = {**os.environ, "FUSEE_HOME": str(self.directory / "state")}
        self.environment.pop("FUSEE_URL", None)
        self.launcher = ["env"]
        # `fusee stdio` never attaches as root.
        if os.geteuid() == 0:
            os.chown(self.directory, UNPRIVILEGED_ID, UNPRIVILEGED_ID)
            self.launcher = ["setpriv", f"--reuid={UNPRIVILEGED_ID}", f"--regid={UNPRIVILEGED_ID}", "--clear-groups"]

    def start_client(self, mode):
        command, *arguments = [*self.launcher, self.fusee, "stdio"]
        server = StdioServerParameters(command=command, args=arguments, env=self.environment, cwd=self.directory)
        return Client(server, mode=mode)

    def start_process(self, *command):
        process = subprocess.Popen(
            [*self.launcher, *command], cwd=self.directory, env=self.environment, stdout=subprocess.PIPE
        )
        self.enterContext(process)
        self.addCleanup(process.kill)
        self.assertTrue(process.stdout.readline())
        return process

    def start_jvm(self):
        jar = next(self.directory.glob("state/clojure-*.jar"))
        return self.start_process(
            "java", "-XX:TieredStopAtLevel=1", "-cp", jar, "clojure.main", "-e", ":ready @(promise)"
        )

    async def test_jvm_is_found_attached_to_or_started(self):
        asyncio.get_running_loop().set_debug(False)
        async with asyncio.timeout(3 * TIMEOUT_MILLISECONDS / 1000):
            async with self.start_client("legacy") as client:
                self.assertRegex(await get_pid(client), r"(?s)^(\d+)\n.*;; started JVM \1 ")

            first = self.start_jvm()
            for mode, action in [("auto", "attached to"), ("legacy", "using")]:
                async with self.start_client(mode) as client:
                    self.assertRegex(await get_pid(client), rf"(?s)^{first.pid}\n.*;; {action} JVM")

            second = self.start_jvm()
            self.start_process(self.fusee, "attach", str(second.pid), "--port", "0")
            async with self.start_client("auto") as client:
                self.assertRegex(await get_pid(client), "^Nothing was run: several JVMs")
                self.assertRegex(await get_pid(client, jvm=second.pid), f"^{second.pid}\n")
                second.kill()
                second.wait()
                restarted = self.start_jvm()
                self.assertRegex(await get_pid(client), rf"(?s)^{restarted.pid}\n.*ids are void")


if __name__ == "__main__":
    unittest.main()
