"""Keeps a call running while the person is asked, although its request has been answered.

A request is answered early for one of two reasons. Under 2026-07-28 an elicitation is a result,
and the client comes back with the `requestState` that we gave it. And a client gives up after
a minute, so we first tell the model to send the same call again.
"""

import asyncio
import secrets
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any

import mcp_types as types

from ..tools.base import Arguments, Reply
from .caller import ANSWER_WITHIN, ClientCaller, Context, Person

Work = Callable[[str, Arguments, ClientCaller], Coroutine[Any, Any, Reply]]

GRACE = 2  # seconds past the longest wait, so that a command's own job id comes first
GATHER = 0.1  # seconds, so that a fleet's questions travel together
MAX_ROUNDS = 8  # clients stop at 10 input-required results in a row
MAX_PARKED = 64
CALL_AGAIN = (
    "This call is not finished, because it had to wait for the user to answer a question on their"
    " screen. Tell them so, then send the same call with the same arguments to go on waiting."
    " That continues this call, and nothing runs twice."
)
ENDED_EARLIER = "[This is the result of your earlier call with these arguments.]"
UNKNOWN_STATE = (
    "This answer belongs to no waiting call, so it was ignored. It may have come too late."
)


@dataclass(eq=False)
class Call:
    name: str
    arguments: Arguments
    caller: ClientCaller
    task: asyncio.Task[Reply]
    rounds: int = 0
    request_state: str | None = None  # None if it waits for the model to send it again

    def abandon(self) -> None:
        self.task.cancel()
        self.caller.finish(abandoned=True)


class Calls:
    def __init__(self, work: Work, person: Person, wait_limit: float) -> None:
        self._work = work
        self._person = person
        self._patience = wait_limit + GRACE
        self._parked: dict[Call, asyncio.TimerHandle] = {}

    async def answer(
        self, context: Context, params: types.CallToolRequestParams
    ) -> tuple[Reply, set[str]] | types.InputRequiredResult:
        """The reply with the caller's notes, or a question for the client."""
        name, arguments = params.name, params.arguments or {}
        call = self._resume(name, arguments, params.request_state)
        if call is None and params.request_state is not None:
            return Reply(UNKNOWN_STATE, is_error=True), set()
        if call is None:
            caller = ClientCaller(self._person, context)
            task = asyncio.create_task(self._work(name, arguments, caller))
            call = Call(name, arguments, caller, task)
        elif params.request_state is None and call.task.done():
            call.caller.notes.add(ENDED_EARLIER)
        call.caller.attach(context, params.input_responses or {})
        try:
            return await self._follow(call)
        except asyncio.CancelledError:
            call.abandon()
            raise

    async def _follow(self, call: Call) -> tuple[Reply, set[str]] | types.InputRequiredResult:
        began, caller = time.monotonic(), call.caller
        while not call.task.done():
            events: list[asyncio.Future[Any]] = [call.task, caller.needs_input]
            happened, _ = await asyncio.wait(
                events, timeout=self._patience, return_when=asyncio.FIRST_COMPLETED
            )
            if not happened:
                # The question may be another call's, if both wait for one login.
                if self._person.was_asked_since(began):
                    return self._ask_to_call_again(call)
            elif not call.task.done():
                if call.rounds == MAX_ROUNDS:
                    return self._ask_to_call_again(call)
                await asyncio.sleep(GATHER)
                if requests := caller.take_input_requests():
                    call.rounds += 1
                    state = self._park(call, secrets.token_urlsafe(32))
                    return types.InputRequiredResult(input_requests=requests, request_state=state)
        caller.finish()
        return call.task.result(), caller.notes

    def _ask_to_call_again(self, call: Call) -> tuple[Reply, set[str]]:
        call.rounds = 0
        self._park(call, None)
        return Reply(CALL_AGAIN, is_error=True), set()

    def _park(self, call: Call, request_state: str | None) -> str | None:
        if len(self._parked) == MAX_PARKED:
            self._expire(next(iter(self._parked)))
        call.request_state = request_state
        call.caller.detach()
        loop = asyncio.get_running_loop()
        self._parked[call] = loop.call_later(ANSWER_WITHIN, self._expire, call)
        return request_state

    def _resume(self, name: str, arguments: Arguments, request_state: str | None) -> Call | None:
        """A state is a random name for a call that we hold, good for one request."""
        for call in self._parked:
            if (call.request_state, call.name, call.arguments) == (request_state, name, arguments):
                self._parked.pop(call).cancel()
                return call
        return None

    def _expire(self, call: Call) -> None:
        self._parked.pop(call).cancel()
        call.abandon()
