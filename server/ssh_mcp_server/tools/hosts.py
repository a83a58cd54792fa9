"""The tool with which a model lists, tests, refreshes, adds and removes a fleet's hosts."""

import asyncio
import time
from dataclasses import replace

from ..errors import BadInput, Problem
from ..fleet.logins import Logins
from ..fleet.pool import Pool
from ..fleet.report import remark
from ..fleet.roster import ADDED, Member, Roster
from ..person import Caller
from ..records.audit import Audit
from ..results.excerpt import Excerpt
from ..results.result import Result
from ..runner import Runner
from ..settings import SECRETS
from ..threads import in_thread
from .base import Arguments, Definition, Reply
from .fan_out import FanOut

ACTIONS = ["list", "test", "refresh", "add", "remove"]
LISTED = ("wrapper", "shell", "tools", "allow", "deny", "ask", "root", "description")


def definition(roster: Roster) -> Definition:
    patterns = ", ".join(roster.fleet["add_patterns"])
    adding = f"add takes addresses within {patterns}" if patterns else "add takes no new address"
    return Definition(
        "hosts",
        f"Manage the hosts of {roster.name}: list them, test their logins, refresh them from their"
        f" inventories, add one or remove one. Changes last. {adding}; without an address it"
        " brings back a removed host.",
        {
            "action": {"type": "string", "enum": ACTIONS, "description": "Default: list"},
            "host": {"type": "string", "description": "A name; for list and test, also a glob"},
            "address": {"type": "string", "description": "For add: [user@]host[:port]"},
        },
        comma_lists=("host",),
    )


class HostsTool:
    def __init__(self, pool: Pool, fan_out: FanOut) -> None:
        self._pool, self._roster, self._fan_out = pool, pool.roster, fan_out
        self._audit = Audit(pool.roster.settings)
        self._one_change = asyncio.Lock()

    async def call(self, arguments: Arguments, caller: Caller) -> Reply:
        action, name = arguments.get("action", "list"), arguments.get("host", "").strip()
        address = arguments.get("address", "").strip()
        with self._audit.call("hosts", f"{action} {name}".strip()) as entry:
            # A change that has begun is carried through, even if its call is cancelled.
            text = await asyncio.shield(self._update(action, name, address))
            if action == "add":
                entry["address"] = address
            if action in ("list", "test"):
                members = self._roster.select(name) if name else list(self._roster.members.values())
                if action == "test" and members:
                    verb = "" if "command" in self._roster.settings.tools else "read"
                    return await self._fan_out.start(verb, members, _test, caller)
                text = "\n".join([*map(self._row, members), text]).strip() or "No hosts."
        return Reply(str(Excerpt(text).clipped(self._roster.settings.max_output)))

    async def _update(self, action: str, name: str, address: str) -> str:
        from ..fleet import changes  # it loads every reader

        async with self._one_change:
            try:
                if action == "add":
                    return await in_thread(changes.add, self._roster, name, address)
                if action == "remove":
                    return await in_thread(changes.remove, self._roster, name)
                if action == "refresh":
                    return await in_thread(changes.refresh, self._roster)
                removed = self._roster.load()["removed"]  # perhaps by another client
                return f"Removed: {', '.join(removed)}" if removed else ""
            except OSError as error:
                cause = f"Cannot save {self._roster.file}: {error.strerror}."
                raise BadInput(cause, "Make it writable.") from None
            finally:
                self._pool.follow_roster()

    def _row(self, member: Member) -> str:
        source = ADDED if member.source == ADDED else f"from {member.source}"
        try:
            host = self._pool.runner(member).host
        except Problem as problem:
            return f"{member.name}: {source}; {problem}"
        settings = host.settings
        place = "@".join(filter(None, [settings.user, settings.host]))
        parts = [place + (f" port {settings.port}" if settings.port else "")]
        parts.append(source)
        if self._pool.connected(member):
            parts.append("connected")
        for key in (key for key in LISTED if key in settings.origins):
            value = getattr(settings, key)
            parts.append(f"{key}: {value if isinstance(value, str) else ' '.join(value)}")
        parts += [f"{key}: ***" for key in SECRETS if host.secrets.has(key)]
        return host.secrets.mask(f"{member.name}: {'; '.join(parts)}")


async def _test(runner: Runner, logins: Logins, caller: Caller) -> Result:
    await logins.log_in(runner, caller)
    session = await runner.session(caller)
    began = time.monotonic()
    await session.ping()
    result = remark(f"logged in, {(time.monotonic() - began) * 1000:.0f} ms a round trip")
    return replace(result, notes=runner.host.take_notices())
