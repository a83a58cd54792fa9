"""The driver for jobs that no supervisor holds: it plays the supervisor's part for a `Work`."""

from ..errors import LinkLost
from ..person import Caller
from ..remote.protocol import Failure, Message
from ..ssh.host import Host
from .driver import Capability, Driver, OnOutput, Staged
from .messages import problem_of
from .request import Request
from .work import Work, details_of

REMEMBERED = 512  # jobs that no longer need the link


class InProcess(Driver):
    capabilities = frozenset({Capability.NEW_DEADLINE, Capability.WATCH, Capability.EXIT_CODES})
    why_limited = "the job runs in this server"

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._jobs: dict[str, Work] = {}

    @property
    def busy(self) -> bool:
        return any(work.needs_the_link for work in self._jobs.values())

    async def work_for(self, request: Request, caller: Caller) -> Work:
        """What a kind of host makes of a command."""
        raise NotImplementedError

    async def stage(self, request: Request, caller: Caller) -> Staged:
        return self.staged(await self.work_for(request, caller), request)

    def staged(self, work: Work, request: Request) -> Staged:
        return Staged(work.id, request, {"work": work}, b"")

    async def ask(
        self, request: Message, caller: Caller, body: bytes = b"", on_output: OnOutput | None = None
    ) -> Message:
        if request["kind"] == "list":
            return {"rows": await self.rows(caller)}
        if request["kind"] == "run":
            await self._start(request["work"], request, caller)
        if not (work := self._jobs.get(request["job"])):
            return await self.ask_about_stranger(request, caller, on_output)
        answer = await work.wait(request, body, caller)
        if on_output and not request.get("only_the_end"):
            for number, stream in work.streams.items():
                for offset, line, data in stream.take():
                    on_output({"stream": number, "offset": offset, "line": line}, data)
        checksums = [stream.checksum for stream in work.streams.values()]
        return work.status() | {"notes": list(work.notes), "checksums": checksums} | answer

    async def ask_about_stranger(
        self, request: Message, caller: Caller, on_output: OnOutput | None
    ) -> Message:
        """Even an unconfirmed one may have run: its start was given up after it had been sent."""
        raise Failure("no-job")

    async def rows(self, caller: Caller) -> list[Message]:
        return [
            {"job": work.id, "tail": self._tail(work), **work.status()}
            for work in reversed(self._jobs.values())
            if work.is_listed
        ]

    def done(self, job: str, keep: bool) -> None:
        if not keep and job in self._jobs and self._jobs[job].is_over:
            self._jobs.pop(job).forget()

    def held(self, job: str) -> Work | None:
        return self._jobs.get(job)

    def hold(self, work: Work) -> None:
        idle = [job for job, held in self._jobs.items() if not held.needs_the_link]
        for job in idle[:-REMEMBERED]:
            del self._jobs[job]
        self._jobs[work.id] = work

    async def _start(self, work: Work, run: Message, caller: Caller) -> None:
        work.details = details_of(run)
        work.keep_as_asked(run)
        try:
            await work.start(run, caller)
        except LinkLost:
            raise Failure("unstarted") from None
        self.hold(work)

    def _tail(self, work: Work) -> str:
        return (work.streams[1].last or work.streams[2].last).decode(self.encoding, "replace")


def check_encodable(text: str, encoding: str) -> None:
    try:
        text.encode(encoding)
    except UnicodeError:
        raise problem_of(Failure("bad-text", encoding), "") from None
