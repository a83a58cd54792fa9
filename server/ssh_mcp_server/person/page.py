"""A web page on loopback that puts one question to the person, once."""

import asyncio
import secrets
import socketserver
import threading
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qsl

from . import markup
from .markup import Kind
from .text import visible
from .visitors import is_another_account

OPEN_WITHIN = 120  # seconds
MAX_FORM = 64 << 10
HEADERS = {
    "Content-Type": "text/html; charset=utf-8",
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
}


class Page:
    """Its address works once. The form in it posts to a second address, which only it knows."""

    def __init__(self, title: str, kind: Kind, text: str) -> None:
        self.title, self.kind, self.text = title, kind, visible(text)
        self._loop = asyncio.get_running_loop()
        self._answer: asyncio.Future[str | None] = self._loop.create_future()
        self.host = ""
        self._path = f"/{secrets.token_urlsafe(32)}"
        self._form_path = f"/{secrets.token_urlsafe(32)}"
        self._first_visit, self._first_answer = threading.Lock(), threading.Lock()

    async def answer(self, invite: Callable[[str], Awaitable[bool]]) -> str | None:
        """What was typed, which for an approval is empty. None means no.

        `invite` takes the address to the person, and to nobody else. It gives False if they refuse.
        """
        with _Server(self) as server:
            self.host = f"127.0.0.1:{server.server_address[1]}"
            threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
            invitation = asyncio.ensure_future(invite(f"http://{self.host}{self._path}"))
            timer = self._loop.call_later(OPEN_WITHIN, self._close_if_unopened)
            try:
                events: list[asyncio.Future[Any]] = [invitation, self._answer]
                await asyncio.wait(events, return_when=asyncio.FIRST_COMPLETED)
                if not self._answer.done() and not invitation.result():
                    return None
                return await asyncio.shield(self._answer)
            finally:
                self._settle(None)
                timer.cancel()
                invitation.cancel()
                server.shutdown()

    def get(self, path: str) -> tuple[HTTPStatus, str]:
        if not secrets.compare_digest(path.encode(), self._path.encode()):
            return HTTPStatus.NOT_FOUND, "There is no such page."
        if not self._first_visit.acquire(blocking=False):
            # The first visitor may not have been the person, so that form is void too.
            self._settle(None)
            return HTTPStatus.GONE, "This page opens only once, so the question was cancelled."
        if self.kind == "notice":
            self._settle("")
        return HTTPStatus.OK, markup.question(self.kind, self.text, self._form_path)

    def post(self, path: str, form: dict[str, str]) -> tuple[HTTPStatus, str]:
        if not secrets.compare_digest(path.encode(), self._form_path.encode()):
            return HTTPStatus.NOT_FOUND, "There is no such page."
        answer = form.get("answer", "") if form.get("choice") == "yes" else None
        if not self._settle(answer):
            return HTTPStatus.GONE, "The question had closed, so this answer did not count."
        return HTTPStatus.OK, markup.receipt(self.kind, answer)

    def _close_if_unopened(self) -> None:
        if not self._first_visit.locked():
            self._settle(None)

    def _settle(self, answer: str | None) -> bool:
        first = self._first_answer.acquire(blocking=False)
        if first:
            self._loop.call_soon_threadsafe(self._answer.set_result, answer)
        return first


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, page: Page) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.page = page

    def handle_error(self, request: object, client_address: object) -> None:
        """A visitor that hangs up or sends nonsense is no news."""


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 30

    def do_GET(self) -> None:
        # Another site's link, or a browser's guess at the next page, must not use up the visit.
        direct = self.headers.get("Sec-Fetch-Site", "none") == "none"
        if self._may_enter(direct and "Sec-Purpose" not in self.headers):
            self._reply(*self.server.page.get(self.path))

    def do_POST(self) -> None:
        size = int(self.headers.get("Content-Length", 0))
        own = self.headers["Origin"] == f"http://{self.server.page.host}"
        if self._may_enter(own and 0 <= size <= MAX_FORM):
            form = dict(parse_qsl(self.rfile.read(size).decode()))
            self._reply(*self.server.page.post(self.path, form))

    def log_message(self, format: str, *args: Any) -> None:
        """The usual line would hold the address."""

    def _may_enter(self, allowed: bool) -> bool:
        """Checking Host defeats DNS rebinding. Other accounts can read the address in the
        browser's command line."""
        is_our_name = self.headers["Host"] == self.server.page.host
        if allowed and is_our_name and not is_another_account(self.connection):
            return True
        self._reply(HTTPStatus.FORBIDDEN, "This request was refused.")
        return False

    def _reply(self, status: HTTPStatus, body: str) -> None:
        title = self.server.page.title if status == HTTPStatus.OK else status.phrase
        self.send_response(status)
        for name, value in HEADERS.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(markup.document(title, body).encode())
