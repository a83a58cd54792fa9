"""Each sandbox has a loopback of its own: what crosses it, and what is said when nothing does."""

import hashlib
import random
import shutil
import socketserver
import threading
from importlib import resources

import pytest

from ssh_mcp_server import remote
from support.bundles import job_id
from support.hosts import wait_until

pytestmark = pytest.mark.anyio
PAYLOAD = random.Random(1).randbytes(1_400_000)
# It sends first and half-closes, and reads slowly, so that the service ends long before it does.
DOWNLOADS = """
import hashlib, socket, sys, time
for _ in range(100):
    with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as service:
        service.sendall(b"please")
        service.shutdown(socket.SHUT_WR)
        time.sleep(0.01)
        print(hashlib.sha256(service.makefile("rb").read()).hexdigest()[:8])
"""
# Takes the supervisor's place. It starts two servers in a sandbox, and calls each port given.
CONNECTS = r"""
import os, socket, sys, types
from remote.loop import Loop, read
from remote.sandbox.session import Sandboxes
from remote.spawn import Program

def wait_for(start):
    got = []
    start(got.append)
    while not got:
        loop.step()
    return got[0]

def open_sandbox(done):
    peer = types.SimpleNamespace(answer=lambda _, value: done(value), fail=lambda _, f: sys.exit(f))
    wanted = {"srt": "srt", "cwd": "~"}
    sandboxes.open(peer, {"action": "open", "sandbox": "write", "wanted": wanted})

def serve(address, port):
    command, environment = sandboxes.for_command("write")
    incoming, outgoing = os.pipe()
    argv = ["python3", "-u", "-m", "http.server", "-b", address, "-d", "work", port]
    descriptors = [0, outgoing, os.open(os.devnull, os.O_WRONLY)]
    command.start(Program(argv, environment, os.getcwd(), descriptors, False), id, id, sys.exit)
    wait_for(lambda done: loop.on_readable(incoming, lambda: done(read(incoming))))

loop = Loop()
sandboxes = Sandboxes(loop, dict(os.environ))
wait_for(open_sandbox)
serve("127.0.0.1", "8001")
serve("127.0.0.2", "8002")
for port in sys.argv[1:]:
    descriptor = wait_for(lambda done: sandboxes.connect(int(port), done))
    if descriptor is None:
        print("refused")
        continue
    server = socket.socket(fileno=descriptor)
    server.setblocking(True)
    server.sendall(b"GET /notes HTTP/1.0\r\n\r\n")
    print(server.makefile().read().split()[-1])
sandboxes.close()
"""


class SendAndClose(socketserver.StreamRequestHandler):
    def handle(self):
        if self.rfile.read() == b"please":
            self.wfile.write(PAYLOAD)


@pytest.fixture
def port():
    """Of a service on the host's own loopback."""
    with socketserver.TCPServer(("127.0.0.1", 0), SendAndClose) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield server.server_address[1]
        server.shutdown()


async def test_every_download_from_an_allowed_port_arrives_whole(host, port):
    host.policy(more={"network": {"allowedDomains": [f"localhost:{port}"]}})
    async with host.serve("--allow-domain", f"localhost:{port}") as box:
        said = await box.text(f"python3 - {port}", stdin=DOWNLOADS)
    assert said.count(hashlib.sha256(PAYLOAD).hexdigest()[:8]) == 100, said[-300:]


async def test_a_denied_port_is_not_relayed_and_a_killed_relay_is_replaced(host, port):
    attempt = f"echo -n please | socat - TCP:127.0.0.1:{port} | wc -c"
    allowed = {"allowedDomains": [f"localhost:{port}"]}
    denials = [{"deniedDomains": [rule]} for rule in ("localhost", f"127.0.0.1:{port}", "*")]
    async with host.serve() as box:
        for denial in [*denials, {"deniedResolvedAddresses": ["127.0.0.0/8"]}]:
            host.policy(more={"network": allowed | denial})
            assert "Connection refused" in await box.text(attempt), denial
        host.policy(more={"network": allowed})
        assert f"{len(PAYLOAD)}\n" in await box.text(attempt)
        wait_until(lambda: len(host.account.processes("bin/srt")) == 1)
        (srt,) = host.account.processes("bin/srt")
        (relay,) = [child for child in srt.parent().children() if child.name() == "ssh-mcp"]
        relay.kill()
        wait_until(lambda: not relay.is_running())
        assert f"{len(PAYLOAD)}\n" in await box.text(attempt)
    wait_until(lambda: not host.account.processes("ssh-mcp"))


async def test_a_server_of_an_earlier_chat_is_named_as_the_reason(host):
    server = "exec python3 -u -m http.server -b 127.0.0.1 -d work 8000"
    fetch = "curl -sS localhost:8000/notes | head"
    async with host.serve() as box:
        job = job_id(await box.text(server, background=True, until="Serving"))
    async with host.serve() as box:
        said = await box.text(fetch)
        assert "8000 runs in another srt sandbox" in said and "--allow-domain" not in said
        assert "--allow-domain localhost:8001" in await box.text("curl -sS localhost:8001")
        said = await box.text(f"{fetch}; cat", terminal=True, until="Failed to connect.*\n")
        assert "8000 runs in another srt sandbox" in said
        await box.text(job=job_id(said), stop=True)
        await box.text(job=job, stop=True)
        assert "Nothing in this srt sandbox listens" in await box.text(fetch)


def test_the_supervisor_can_connect_to_a_commands_server_and_to_nothing_else(host, port):
    host.policy(more={"network": {"allowedDomains": [f"localhost:{port}"]}})
    host.write("work/notes", "served")
    shutil.copytree(resources.files(remote), host.home / "remote")
    host.write("connects.py", CONNECTS)
    said = host.outside(f"/usr/bin/python3 connects.py 8001 8002 8003 3128 {port} 8001 </dev/null")
    assert said.split() == ["served", "refused", "refused", "refused", "refused", "served"]
