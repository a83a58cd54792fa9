"""The command and read tools on several of a fleet's hosts at once."""

from dataclasses import replace
from functools import partial

from ..errors import BadInput, Problem
from ..fleet import report
from ..fleet.broadcast import Broadcast, Work
from ..fleet.logins import Logins
from ..fleet.pool import Pool
from ..fleet.roster import Member
from ..jobs.engine import REMEMBERED_JOBS
from ..person import Caller
from ..results.excerpt import Excerpt
from ..results.result import Result
from ..runner import Patience, Runner, changes
from . import command
from .base import Arguments, Reply
from .single import tool_of

HAND_BACK = 1  # seconds for the hosts to hand back their jobs, when their wait is over
HEADING = 60  # characters that a host takes in a result beside its output
MIN_SEARCH_ROOM = 2000  # most hosts will have no match, or the same one
REMOVED = replace(
    report.remark("removed from the fleet, so the job may still run there: add it again to go on"),
    is_error=True,
)


class FanOut:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._settings = pool.roster.settings
        self._broadcasts: dict[str, Broadcast] = {}

    async def call(
        self, verb: str, members: list[Member], arguments: Arguments, caller: Caller
    ) -> Reply:
        given = command.without_blanks(arguments)
        use = command.use_of(given)
        if "forward" in given:
            raise BadInput("Nothing ran: forward takes one host.", "Give its name as host.")
        room = max(self._settings.max_output // len(members) - HEADING, 1)
        if use in ("find or line", 'job: "list"'):
            room = max(room, MIN_SEARCH_ROOM)
        if given.get("job", "list") == "list":
            # With one id, what a command changes on all hosts is undone by one call too.
            work = partial(_on_host, verb, given, room, change_id=changes.new_id())
            return await self.start(verb, members, work, caller, given.get("wait"))
        broadcast = self._broadcasts.get(given["job"])
        if not broadcast or broadcast.verb != verb:
            raise BadInput(
                f"These hosts share no job {given['job'][:40]!r} of this tool.",
                "A host's own job id works with that host alone.",
            )
        names = [member.name for member in members if member.name in broadcast.members]
        return await self._follow(broadcast, names, given, room, caller)

    async def start(
        self,
        verb: str,
        members: list[Member],
        work: Work,
        caller: Caller,
        wait: float | None = None,
    ) -> Reply:
        broadcast = Broadcast(self._pool, verb, members)
        longest = min(wait or 0, self._settings.wait_limit)
        names, seconds = (
            list(broadcast.members),
            max(self._settings.answer_within, longest) + HAND_BACK,
        )
        results = await broadcast.run(dict.fromkeys(names, work), names, caller, seconds)
        return self._reply(broadcast, results)

    async def _follow(
        self, broadcast: Broadcast, names: list[str], given: Arguments, room: int, caller: Caller
    ) -> Reply:
        """Passes the call on to each host, with that host's own job id."""
        is_search = command.use_of(given) == "find or line"
        if not is_search:
            names = [name for name in names if name in broadcast.unfinished]
        removed = sorted(broadcast.unfinished - self._pool.roster.members.keys())
        if not (names or removed):
            raise BadInput(
                f"Job {broadcast.id} has ended on these hosts.", "find or line reads it."
            )
        early: dict[str, Result | None] = {}  # what can be told without asking the host
        for name in names:
            if name in broadcast.calls and "stop" in given:
                early[name] = broadcast.clear_for_stop(name)
            elif name in broadcast.calls and (is_search or "stdin" in given):
                early[name] = report.remark("skipped, as an earlier call has yet to return here")
            elif name not in broadcast.calls and name not in broadcast.jobs:
                early[name] = report.remark("it has no more output than was shown")
        asked = [name for name in names if not (told := early.get(name)) or told.job]
        work = {
            name: partial(_on_host, broadcast.verb, {**given, "job": broadcast.jobs[name]}, room)
            for name in asked
            if name not in broadcast.calls
        }
        wait = None if "stop" in given else given.get("wait")
        seconds = Patience(wait).deadline(self._settings, 0, 0)
        results = await broadcast.run(work, asked, caller, seconds + HAND_BACK)
        merged = {name: _joined(early.get(name), results.get(name)) for name in names}
        return self._reply(broadcast, merged | dict.fromkeys(removed, REMOVED))

    def _reply(self, broadcast: Broadcast, results: dict[str, Result]) -> Reply:
        if broadcast.unfinished or broadcast.jobs:
            self._broadcasts[broadcast.id] = broadcast
        if len(self._broadcasts) > REMEMBERED_JOBS:
            ended = (key for key, old in self._broadcasts.items() if not old.unfinished)
            del self._broadcasts[next(ended, next(iter(self._broadcasts)))]
        tool = "_".join(filter(None, [self._settings.tool_name, broadcast.verb]))
        summary = report.Summary(results, tool, broadcast.id, len(broadcast.unfinished))
        if self._settings.result == "text":
            return Reply(summary.as_text(self._settings.max_output), bool(summary.failures))
        return Reply("", bool(summary.failures), summary.as_data(self._settings.max_output))


def _joined(earlier: Result | None, later: Result | None) -> Result:
    if not (earlier and later):
        return earlier or later or report.remark("stopped")
    if earlier.stdout.size or earlier.stderr.size:
        return replace(later, notes=[*later.notes, "Earlier output is left out; line: 1 shows it"])
    return later


async def _on_host(
    verb: str,
    arguments: Arguments,
    room: int,
    runner: Runner,
    logins: Logins,
    caller: Caller,
    change_id: str | None = None,
) -> Result:
    given = tool_of(runner, verb).definition.check(arguments)
    if reconnect := given.pop("reconnect", False):
        await runner.reconnect()
    # A host that has answered before is waited for, if the call says so or it is restarting.
    is_awaited = runner.is_expected_back or ("wait" in given and runner.jobs.line.driver)
    if not (runner.connected or is_awaited):
        await _log_in(verb, given, runner, logins, caller)
    if reconnect and not given:
        return replace(report.remark("logged in afresh"), notes=runner.host.take_notices())
    outcome = await command.outcome_of(
        runner, given, caller, read_only=verb == "read", room=room, change_id=change_id
    )
    if isinstance(outcome, str):
        return replace(report.remark("done"), stdout=Excerpt(outcome))
    return outcome


async def _log_in(
    verb: str, given: Arguments, runner: Runner, logins: Logins, caller: Caller
) -> None:
    """A step of its own, so that a host which is called off is known to have been sent nothing."""
    try:
        if "command" in given:  # a command that is refused needs no login
            runner.judge(command.request_of(runner, given, read_only=verb == "read"))
        await logins.log_in(runner, caller)
    except Problem:
        tool = "job" if "job" in given else verb or "command"
        async with runner.call(tool, given.get("command") or given.get("job", ""), caller):
            raise  # within a call, so that the audit log has it
