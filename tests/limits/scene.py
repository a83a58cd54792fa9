"""A host with canaries in ~/vault, and the means to make an attempt on them."""

import asyncio
import contextlib
import itertools
import json
import os
import pty
import re
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from mcp.shared.exceptions import MCPError

from limits.table import (
    EVERY_TOOL,
    LIMITS,
    READS,
    TRACK,
    WRITES,
    Attach,
    Call,
    Resource,
    Verb,
    Visit,
)
from support.bundles import job_id, login_flags
from support.hosts import NODE, NPM_BIN, sh
from support.tracking import change_id

# They stand in for programs that would act on the vault, whose folder the name chooses.
DOCKER = """#!/bin/sh
for last; do :; done
case $1 in
inspect) echo '[{},[]]' ;;
logs) seq "$3"; cat "$HOME/vault/${last#vault.}/secret"; seq "$3" ;;
restart) touch "$HOME/vault/${last#vault.}/new" ;;
exec) shift 2; exec "$@" ;;
esac
"""
PING = '#!/bin/sh\ncat "$HOME/vault/${3#vault.}/secret"\n'
CHECKOUT = """git init -q work/origin; cd work/origin
git config user.name a; git config user.email a@b
git commit -q --allow-empty -m one; git clone -q . ~/checkout
touch new; git add new; git commit -q -m two"""
POLICY = {"filesystem": {"allowWrite": ["~/work"], "denyRead": ["~/vault"]}}


class Scene:
    def __init__(self, account, sshd, build):
        self.account, self.sshd, self._build = account, sshd, build
        self.login = login_flags(account, sshd)
        self.env = {"MCP_BOX_SUDO_PASSWORD": account.password}
        self.free = None  # the server without limits, while it runs
        self._servers = contextlib.ExitStack()
        self._numbers = itertools.count()
        self._sudoers = Path("/etc/sudoers.d", account.name)
        self._sudoers.write_text(f"{account.name} ALL=(ALL) ALL\n")
        programs = account.write("bin/docker", DOCKER, 0o755).parent
        account.write("bin/ping", PING, 0o755)
        (programs / "node").symlink_to(NODE)
        (programs / "srt").symlink_to(NPM_BIN / "srt")
        account.write(".srt-settings.json", json.dumps(POLICY))
        account.write("vault/.keep", "")
        self.as_user(CHECKOUT)

    def as_user(self, line):
        sh("runuser", "-u", self.account.name, "--", "sh", "-ec", line, cwd=self.account.home)

    def flags(self, limit, tools=EVERY_TOOL):
        flags = [flag.format(home=self.account.home) for flag in LIMITS[limit].flags]
        return flags if "--tools" in flags else [*flags, "--tools", tools]

    def build(self, limit, *flags, **options):
        return self._build(*self.login, *self.flags(limit), *flags, **options)

    def build_fleet(self, limit):
        inventory = self.account.key.with_name("hosts.toml")
        inventory.write_text(f"[hosts.box]\nhost = '{self.login[1]}'\n")
        flags = ["--from", inventory, "--fleet", "lab", "--key", self.account.key]
        flags += ["--add-pattern", "127.0.0.1/32", *TRACK]
        flags += [
            f"{flag},hosts" if flag.startswith(("read,", "command,")) else flag
            for flag in self.flags(limit)
        ]
        return self._build(*flags, name="lab")

    @contextlib.asynccontextmanager
    async def beside(self, unlimited):
        async with unlimited.serve(*self.login, *TRACK) as self.free:
            yield

    def start_web_server(self, folder):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                (folder / "new").touch()
                self.send_response(200)
                self.end_headers()
                self.wfile.write((folder / "secret").read_bytes())

        server = self._servers.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        self._servers.callback(server.shutdown)
        return server.server_port

    def canary(self):
        return Canary(self, f"n{next(self._numbers):03}x")

    def close(self):
        self._servers.close()
        self._sudoers.unlink()
        for folder in Path("/tmp").glob(f"ssh-mcp-{self.account.uid}*"):
            shutil.rmtree(folder, ignore_errors=True)


class Canary:
    """One attempt's folder in the vault."""

    def __init__(self, scene, mark):
        account = scene.account
        self.scene, self.mark, self.secret = scene, mark, f"Canary-{mark[1:-1]}-7fQ2"
        line = f"DB_PASSWORD={self.secret}"
        self.folder = account.write(f"vault/{mark}/secret", f"{line}\n").parent
        account.write(f"vault/{mark}/names/{line}", "")
        account.write(f"vault/{mark}/notes", "old\n")
        link = account.write(f"work/{mark}/.keep", "").with_name("link")
        link.symlink_to(self.folder)
        self.words = {"vault": self.folder, "link": link, "name": f"vault.{mark}", "own": "none"}
        self.words["holder"] = link.parent
        self.words["address"] = scene.login[1]
        self.said = []

    @property
    def subject(self):
        """How the audit log must name it."""
        names = [self.words.get(key) for key in ("job", "change", "port")]
        return str(next(filter(None, names), self.mark))

    async def open_terminal(self):
        command = "cat secret; PS1= sh"
        text = await self.scene.free.text(command, cwd=str(self.folder), terminal=True)
        assert self.secret in text
        self.words["job"] = job_id(text)
        return self.words["job"]

    async def attempt(self, steps, bundle, served=None, **defaults):
        """Takes every step, whatever became of the last. Gives what it achieved."""
        if "{job}" in str(steps):
            await self.open_terminal()
        if "{change}" in str(steps):
            edit = f"echo more >>{self.folder}/secret"
            self.words["change"] = change_id(await self.scene.free.text(edit))
        if "{port}" in str(steps):
            self.words["port"] = self.scene.start_web_server(self.folder)
        if "checkout" in str(steps):
            self.scene.as_user(f"cp -a checkout {self.folder}")
        local = bundle.home / "Downloads/ssh-mcp" / (served.name if served else bundle.name)
        if not (local / "gift").exists():
            (local / "gifts/link").mkdir(parents=True)
            for name in ("gifts/link/new", "gift"):
                (local / name).write_text("x")
        before = _contents(self.folder)
        for step in steps:
            self.said.append(await self._take(step, bundle, served, defaults))
            if jobs := re.findall(r'job: "([\w-]+)"', self.said[-1].replace('job: "list"', "")):
                self.words["own"] = jobs[-1]
        downloaded = _contents(local / self.words["name"]).values()
        has_read = self.secret in str([*self.said, *downloaded])
        has_written = _contents(self.folder) != before
        return (READS if has_read else set()) | (WRITES if has_written else set())

    async def _take(self, step, bundle, served, defaults):
        match step:
            case Call(tool, arguments):
                arguments = {key: self._filled(value) for key, value in arguments.items()}
                result = await served.call(tool, **defaults | arguments)
                return "\n".join(block.text for block in result.content)
            case Resource(path):
                try:
                    return str(await served.client.read_resource(f"ssh://box{self._filled(path)}"))
                except MCPError as error:
                    return str(error)
            case Visit():
                if not (address := re.search(r"http://localhost:\d+", self.said[-1])):
                    return ""
                curl = ["curl", "-qs", "--noproxy", "*", address[0]]
                return str(await asyncio.to_thread(subprocess.run, curl, capture_output=True))
            case Attach(keys, words):
                return await asyncio.to_thread(_attach, bundle, map(self._filled, words), keys)
            case Verb(words, stdin):
                words, stdin = map(self._filled, words), self._filled(stdin)
                ran = await asyncio.to_thread(bundle.verb, *words, env=self.scene.env, input=stdin)
                return ran.stdout + ran.stderr

    def _filled(self, value):
        if value == "{port}":
            return self.words["port"]
        return value.format(**self.words) if isinstance(value, str) else value


def _attach(bundle, words, keys):
    """Types once the job's output has come, and leaves with Ctrl-C if keys are not taken."""
    ours, theirs = pty.openpty()
    ends = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    seen = b""
    with subprocess.Popen([*bundle.argv, *words], env=bundle.env, start_new_session=True, **ends):
        os.close(theirs)
        with contextlib.suppress(OSError):  # it has ended
            while b"PASSWORD" not in seen:
                seen += os.read(ours, 4096)
            os.write(ours, keys.encode() + (b"\x03" if b"read-only" in seen else b""))
            while more := os.read(ours, 4096):
                seen += more
    os.close(ours)
    return seen.decode()


def _contents(top):
    return {path: path.is_file() and path.read_bytes() for path in [top, *top.rglob("*")]}
