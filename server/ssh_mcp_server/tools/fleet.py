"""What a fleet offers: the tools of a bundle for one host, each with a `host` argument."""

import re
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import replace

from ..errors import BadInput, Problem
from ..fleet import description
from ..fleet.pool import Pool
from ..fleet.roster import Roster
from ..person import Caller
from ..records.secrets import Secrets
from ..runner import Runner
from ..settings import Settings
from . import hosts
from .base import Arguments, Definition, Reply
from .fan_out import FanOut
from .single import tool_of, tools_of

FOR_MANY_HOSTS = ("", "read")  # the verbs
ONE_HOST = {"type": "string"}
MANY_HOSTS = {
    "type": "string",
    "description": "A name, a group, several with commas, or a glob: web*. "
    "Required, except with a job that starts with all-",
}
MAX_DESCRIBED = 1000  # hosts whose settings are read for the tools' definitions


class Fleet:
    def __init__(self, roster: Roster) -> None:
        self.settings = roster.settings
        self._roster = roster
        self._pool = Pool(roster)
        self._fan_out = FanOut(self._pool)
        self._hosts = hosts.HostsTool(self._pool, self._fan_out)
        self._defined: tuple[object, list[Definition]] = (None, [])

    def lease(self, host: str) -> AbstractAsyncContextManager[Runner]:
        return self._pool.lease(self._roster.select_one(host), self.settings.answer_within)

    async def close(self) -> None:
        await self._pool.close()

    def definitions(self) -> list[Definition]:
        if self._defined[0] is not self._roster.members:
            self._defined = self._roster.members, self._define()
        return self._defined[1]

    async def call(self, verb: str, arguments: Arguments, caller: Caller) -> Reply:
        if verb == "hosts":
            return await self._hosts.call(arguments, caller)
        host = arguments.get("host", "").strip()
        rest = {key: value for key, value in arguments.items() if key != "host"}
        is_shared_job = verb in FOR_MANY_HOSTS and rest.get("job", "").strip().startswith("all-")
        if not (host or is_shared_job):
            raise BadInput("host is missing.", f"Choose from {self._roster.summary()}.")
        if is_shared_job or (verb in FOR_MANY_HOSTS and self._is_for_many(host)):
            return await self._fan_out.call(verb, self._roster.select(host or "*"), rest, caller)
        tool = tool_of(self._pool.runner(self._roster.select_one(host)), verb)
        # A client may fill in an argument that only other hosts take.
        own = tool.definition
        rest = own.check({k: v for k, v in rest.items() if k in own.parameters or v})
        async with self.lease(host) as runner:
            return await tool.handler(runner, rest, caller)

    def _is_for_many(self, host: str) -> bool:
        """By its form, so that a glob's result has one shape however many hosts it fits."""
        return bool(re.search(r"[*?\[,\s]", host) or self._roster.group(host))

    def _define(self) -> list[Definition]:
        members = self._members_settings()
        are_all_known = len(members) == len(self._roster.members)
        # This host has every tool and argument that any member has.
        typical = Settings(
            "the chosen hosts",
            tool_name=self.settings.tool_name,
            tools=self.settings.tools,
            timeout=self.settings.timeout,
            answer_within=self.settings.answer_within,
            longest_wait=self.settings.longest_wait,
            track=tuple(dict.fromkeys(folder for member in members for folder in member.track)),
            terminal=not (members and are_all_known) or any(m.offers_terminals for m in members),
        )
        runner = Runner(typical)
        runner.offers_sudo = any(Secrets(member).has("sudo_password") for member in members)
        definitions = [_with_host(tool.definition) for tool in tools_of(runner).values()]
        about = description.of_fleet(self._roster, members)
        # The user may have enabled only one of the command and read tools, so both list the hosts.
        for index, definition in enumerate(definitions):
            if index == 0 or definition.verb in FOR_MANY_HOSTS:
                text = f"{definition.description}\n{about}"
                definitions[index] = replace(definition, description=text)
        if "hosts" in self.settings.tools:
            definitions.append(hosts.definition(self._roster))
        return definitions

    def _members_settings(self) -> list[Settings]:
        found = []
        for member in list(self._roster.members.values())[:MAX_DESCRIBED]:
            with suppress(Problem):  # a call to it says what is wrong
                Secrets(settings := self._roster.resolve(member))
                found.append(settings)
        return found


def _with_host(definition: Definition) -> Definition:
    is_for_many = definition.verb in FOR_MANY_HOSTS
    parallel = " Several hosts run in parallel, and equal results are grouped."
    return replace(
        definition,
        description=definition.description + (parallel if is_for_many else ""),
        parameters={"host": MANY_HOSTS if is_for_many else ONE_HOST, **definition.parameters},
        required=definition.required if is_for_many else ("host", *definition.required),
        comma_lists=("host",),
    )
