"""A person who is asked about forwards, and what they do with the address."""

import asyncio
import contextlib
import re
import socket

import mcp_types as types

from .chromium import Chromium
from .hosts import NODE, PARTS, wait_until

VITE = f"{NODE} {PARTS}/vite/bin/vite --strictPort"
# Sends back all that it gets, but only after the end of it.
ECHO = """python3 -uc '
import socket, socketserver, sys
class Echo(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(self.rfile.read())
class Server(socketserver.ThreadingTCPServer):
    address_family = socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET
    request_queue_size = 128
server = Server((sys.argv[1], int(sys.argv[2])), Echo)
print("ready")
server.serve_forever()
'"""


class Person:
    def __init__(self):
        self.agrees, self.asked = True, []

    async def __call__(self, context, params):
        self.asked.append(params.message)
        if not self.agrees:
            return types.ElicitResult(action="decline")
        return types.ElicitResult(action="accept", content={"decision": "Allow once"})


def opened(text):
    """The port on the person's machine, and the forward's job."""
    found = re.search(r'at http://localhost:(\d+);.*job: "(\w+)"', text)
    assert found, text
    return int(found[1]), found[2]


async def exchange(port, data=b"hello", address="127.0.0.1"):
    """What comes back, which is nothing if the connection is turned away."""

    def talk():
        with socket.create_connection((address, port), 60) as connection:
            try:
                connection.sendall(data)
                connection.shutdown(socket.SHUT_WR)
                return connection.makefile("rb").read()
            except OSError:
                return b""

    return await asyncio.to_thread(talk)


async def edit_a_live_page(box, account, folder, port, flags=""):
    """Vite tells the page of each edit over a WebSocket. Returns the port that the person got."""
    page = "<body><script>console.debug = said => window.isLive ||= /connected/.test(said)</script>"
    account.write("work/index.html", page + '<script type="module" src="/app.js"></script>')
    app = "document.body.innerText = '{}'; import.meta.hot.accept()"
    account.write("work/app.js", app.format("first draft"))
    start = {"cwd": "~/work", "background": True, "until": "Local", "forward": port}
    local, _ = opened(await box.text(f"{VITE} --port {port} {flags}", **start))
    with contextlib.closing(await asyncio.to_thread(Chromium, folder)) as browser:
        await asyncio.to_thread(browser.visit, f"http://localhost:{local}", "first draft")
        # Vite tells no page of an edit made before it connected, and would serve half a file.
        await asyncio.to_thread(wait_until, lambda: browser.run("window.isLive"), 30)
        browser.run("window.wasNotReloaded = true")
        await box.text("cd ~/work; cat > next; mv next app.js", stdin=app.format("second draft"))
        await asyncio.to_thread(browser.shows, "second draft")
        assert browser.run("window.wasNotReloaded")
    return local
