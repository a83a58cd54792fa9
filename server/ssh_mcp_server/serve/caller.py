"""The person behind an MCP client, asked through the client where it allows that."""

import asyncio
import logging
import secrets
import time
from dataclasses import dataclass
from typing import Any

import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from ..errors import NotStarted
from ..person import Caller, CannotAsk
from ..person.desktop import Desktop
from ..person.markup import Kind
from ..person.page import Page
from ..person.text import visible
from ..settings import from_form

Context = ServerRequestContext[Any]

ANSWER_WITHIN = 600  # seconds
# Some clients declare that they can ask, and then decline each question without showing it.
QUICKEST_PERSON = 0.5  # seconds
WHO_ASKS = "An AI is asking for your approval."
# With full access, Codex accepts a form that has no field without showing it to anyone.
APPROVAL_FORM = {
    "type": "object",
    "properties": {
        "decision": {
            "type": "string",
            "title": "Decision",
            "enum": ["Allow once"],
            "default": "Allow once",
        }
    },
    "required": ["decision"],
}
# Codex declares URL mode, but fails the whole call at a URL request in the 2026-07-28 form.
REJECT_URLS = ("codex-mcp-client",)
CANNOT_ASK = (
    "[The user could not be asked: this client did not show the question, and no browser opened. "
    + (
        "They can choose a default web browser in the system's settings.]"
        if from_form()
        else "They can set SSH_ASKPASS or BROWSER in this server's environment.]"
    )
)
log = logging.getLogger(__name__)


class Person:
    """What the calls of one server share."""

    def __init__(self, title: str) -> None:
        self.desktop = Desktop(title)
        self.questions: set[asyncio.Task[str | None]] = set()
        self.last_closed = float("-inf")

    def track(self, question: asyncio.Task[str | None]) -> None:
        def closed(_: object) -> None:
            self.questions.discard(question)
            self.last_closed = time.monotonic()

        self.questions.add(question)
        question.add_done_callback(closed)

    def was_asked_since(self, moment: float) -> bool:
        return bool(self.questions) or self.last_closed > moment


@dataclass
class Elicitation:
    """Under 2026-07-28 it travels in a call's result, and its answer in the next request."""

    request: types.ElicitRequest
    response: asyncio.Future[object]
    sent_at: float = 0  # until it is sent


class ClientCaller(Caller):
    """One call's caller. The call may last through several requests, with gaps between them."""

    def __init__(self, person: Person, context: Context) -> None:
        self.notes: set[str] = set()  # for the model, beside the result
        self.finished = False
        self.needs_input: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._person = person
        self._context = context
        self._attended = asyncio.Event()
        self._attended_since = 0.0
        self._abandoned = False
        self._elicitations: dict[str, Elicitation] = {}

    # What tools use

    async def progress(self, done: float, total: float | None, message: str) -> None:
        if self._attended.is_set() and not self.finished:
            await self._context.session.report_progress(done, total, message)

    async def approve(self, question: str) -> bool:
        if await self._start("approval", f"{WHO_ASKS}\n{question}") is None:
            return False
        await self.attended()
        return True

    async def ask(self, question: str, *, echo: bool = False) -> str | None:
        answer = await self._start("answer" if echo else "secret", question)
        if answer is None and CANNOT_ASK in self.notes:
            raise CannotAsk
        return answer

    async def show(self, text: str) -> None:
        self._start("notice", text)

    async def attended(self) -> float:
        await self._attended.wait()
        if self._abandoned:
            raise NotStarted("Nothing ran, because the client gave up the call.")
        return max(self._attended_since, self._person.last_closed)

    # What the server uses

    def attach(self, context: Context, responses: types.InputResponses) -> None:
        """A request now waits for the call. What it leaves unanswered counts as refused."""
        self._context, self._attended_since = context, time.monotonic()
        self._attended.set()
        for key, elicitation in self._elicitations.items():
            if elicitation.sent_at and not elicitation.response.done():
                elicitation.response.set_result(responses.get(key))

    def detach(self) -> None:
        self._attended.clear()

    def take_input_requests(self) -> types.InputRequests:
        self.needs_input = asyncio.get_running_loop().create_future()
        requests: types.InputRequests = {}
        for key, elicitation in self._elicitations.items():
            if not elicitation.sent_at:
                requests[key], elicitation.sent_at = elicitation.request, time.monotonic()
        return requests

    def finish(self, *, abandoned: bool = False) -> None:
        """No request will come again. A login that other calls share asks in another way."""
        self.finished, self._abandoned = True, abandoned
        self._attended.set()
        for elicitation in self._elicitations.values():
            if not elicitation.response.done():
                elicitation.response.set_exception(CannotAsk())

    def _start(self, kind: Kind, text: str) -> asyncio.Task[str | None]:
        question = asyncio.create_task(self._put(kind, text))
        self._person.track(question)
        return question

    async def _put(self, kind: Kind, text: str) -> str | None:
        try:
            async with asyncio.timeout(ANSWER_WITHIN):
                try:
                    return await self._put_through_client(kind, text)
                except CannotAsk:
                    return await self._person.desktop.put(kind, text)
        except CannotAsk:
            self.notes.add(CANNOT_ASK)
        except TimeoutError:
            log.info("A question got no answer")
        return None

    async def _put_through_client(self, kind: Kind, text: str) -> str | None:
        capabilities = self._context.session.client_capabilities
        modes = capabilities and capabilities.elicitation
        # A client that names no mode has forms, which the protocol forbids for secrets.
        if modes and kind == "approval" and (modes.form or not modes.url):
            form = types.ElicitRequestFormParams(
                message=visible(text), requested_schema=APPROVAL_FORM
            )
            return "" if await self._elicit(form) else None
        client = self._context.session.client_params
        if modes and modes.url and not (client and client.client_info.name in REJECT_URLS):
            return await self._put_by_url(kind, text)
        raise CannotAsk

    async def _put_by_url(self, kind: Kind, text: str) -> str | None:
        elicitation_id = secrets.token_hex(8)

        async def invite(address: str) -> bool:
            return await self._elicit(
                types.ElicitRequestURLParams(
                    message=visible(text), url=address, elicitation_id=elicitation_id
                )
            )

        answer = await Page(self._person.desktop.title, kind, text).answer(invite)
        if not self._is_stateless:
            await self._context.session.send_elicit_complete(elicitation_id)
        return answer

    async def _elicit(self, params: types.ElicitRequestParams) -> bool:
        request = types.ElicitRequest(params=params)
        if not self._is_stateless:
            sent_at = time.monotonic()
            try:
                response = await self._context.session.send_request(request, types.ElicitResult)
            except (MCPError, ValidationError):
                raise CannotAsk from None
            return _is_accepted(response, sent_at)
        if self.finished:
            raise CannotAsk
        key = secrets.token_hex(8)
        elicitation = Elicitation(request, asyncio.get_running_loop().create_future())
        self._elicitations[key] = elicitation
        if not self.needs_input.done():
            self.needs_input.set_result(None)
        try:
            return _is_accepted(await elicitation.response, elicitation.sent_at)
        finally:
            del self._elicitations[key]

    @property
    def _is_stateless(self) -> bool:
        return self._context.protocol_version in MODERN_PROTOCOL_VERSIONS


def _is_accepted(response: object, sent_at: float) -> bool:
    """Raises at a refusal that came too soon to be a person's, so that they are asked otherwise."""
    if not isinstance(response, types.ElicitResult):
        return False
    if response.action != "accept" and time.monotonic() - sent_at < QUICKEST_PERSON:
        raise CannotAsk
    return response.action == "accept"
