"""A minimal MCP client, so that what is timed is the server."""

import asyncio
import itertools
import json
import time

import psutil

HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}}
HELLO["clientInfo"] = {"name": "benchmark", "version": "1"}


class Server:
    """`arguments(command)` gives the tool's name and arguments."""

    def __init__(self, argv, env, arguments=None):
        self.argv, self.env, self.arguments = [*map(str, argv)], env, arguments
        self._ids = itertools.count()
        self._waiting = {}

    async def __aenter__(self):
        began = time.perf_counter()
        self._process = await asyncio.create_subprocess_exec(
            *self.argv,
            env=self.env,
            cwd=self.env["HOME"],
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,
            limit=1 << 30,
        )
        self.process = psutil.Process(self._process.pid)
        self._reader = asyncio.create_task(self._read())
        await self.request("initialize", HELLO)
        self._send({"method": "notifications/initialized"})
        await self.request("tools/list", {})
        self.start_seconds = time.perf_counter() - began
        return self

    async def __aexit__(self, *error):
        if self._process.returncode is None:
            self._process.kill()
        await self._process.wait()
        self._reader.cancel()

    async def request(self, method, params):
        number = next(self._ids)
        self._waiting[number] = answer = asyncio.get_running_loop().create_future()
        self._send({"id": number, "method": method, "params": params})
        return await answer

    async def call(self, tool, **arguments):
        """The result's text, or the error's."""
        answer = await self.request("tools/call", {"name": tool, "arguments": arguments})
        parts = answer.get("result", {}).get("content", [])
        return "".join(part.get("text", "") for part in parts) or json.dumps(answer)

    async def run(self, command, **more):
        tool, arguments = self.arguments(command)
        return await self.call(tool, **arguments, **more)

    def megabytes(self):
        return self.process.memory_info().rss / 1e6

    def _send(self, message):
        self._process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    async def _read(self):
        async for line in self._process.stdout:
            message = json.loads(line) if line.startswith(b"{") else {}
            if "method" not in message and message.get("id") in self._waiting:
                answer = self._waiting.pop(message["id"])
                answer.done() or answer.set_result(message)
        for answer in self._waiting.values():
            answer.done() or answer.set_result({"error": "the server ended"})
