"""The person's requests to a terminal, which remote/terminals/attached.py answers."""

from ..person import Caller
from ..remote.protocol import Message
from . import messages
from .engine import Jobs
from .job import Job


async def send(jobs: Jobs, job: Job, purpose: str, caller: Caller, **fields: object) -> Message:
    """It types once however often it is sent. An earlier release's supervisor types nothing."""
    own = {"person": purpose, "key": messages.new_key(), **fields}
    answer: Message = await jobs.ask(messages.status_request(job.id) | own, caller)
    return answer
