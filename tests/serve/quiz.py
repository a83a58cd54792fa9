"""A server whose one tool only asks, so that any mix of questions can be put to a client."""

import asyncio
import json
import os
import sys
from pathlib import Path

from ssh_mcp_server.bundle import Bundle
from ssh_mcp_server.serve import caller, calls, lifetime
from ssh_mcp_server.serve.opening import Opening
from ssh_mcp_server.serve.stdio import Stdio
from ssh_mcp_server.settings import Settings
from ssh_mcp_server.tools.base import Definition, Reply


class Quiz:
    """`rounds` holds lists of "METHOD text". The questions of a round are put at once."""

    settings = Settings("quiz", tool_name="quiz", answer_within=float(sys.argv[1]))

    def definitions(self):
        return [Definition("", "Asks.", {"rounds": {"type": "array"}})]

    def runners(self):
        return []

    async def close(self):
        pass

    async def call(self, verb, arguments, caller):
        answers = []
        for questions in arguments["rounds"]:
            asked = [getattr(caller, q.split()[0])(*q.split(" ", 1)[1:]) for q in questions]
            answers += await asyncio.gather(*asked)
        with open(Path.home() / "finished", "a") as finished:
            print(json.dumps(answers), file=finished)
        return Reply(json.dumps(answers))


calls.GRACE = 0
caller.ANSWER_WITHIN = float(os.environ.get("ANSWER_WITHIN", caller.ANSWER_WITHIN))
asyncio.run(lifetime.serve(Quiz(), Stdio(), Opening(Bundle(Path(), "quiz"), {})))
