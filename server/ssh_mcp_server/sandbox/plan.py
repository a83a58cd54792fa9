"""Checks a policy against its host, and writes the shell text that applies it."""

import json
import posixpath
import re
import shlex
from dataclasses import dataclass

from ..errors import NotStarted
from ..launch import scripts
from ..launch.link import Link
from ..settings import Settings
from . import account as accounts
from .account import Account
from .policy import FILE, Policy, absolute
from .protect import Protection
from .survey import survey

ATTEMPTS = 3


@dataclass(frozen=True)
class Plan:
    account: Account
    policy: Policy
    protection: Protection
    hidden: list[str]
    script: str


def read_policy(content: bytes, account: Account, settings: Settings) -> Policy:
    return Policy(content, account.home, absolute(settings.cwd or "~", account.home, account.home))


async def make(link: Link, settings: Settings, srt: str) -> Plan:
    for _ in range(ATTEMPTS):
        account = await accounts.inspect(link, srt)
        if account.policy is None:
            raise NotStarted(
                f"Nothing ran. The host has no srt policy, {FILE}.",
                f"To write one: python {settings.name}.pyz sandbox",
            )
        if plan := await _plan(link, account, read_policy(account.policy, account, settings)):
            return plan
    raise NotStarted(f"Nothing ran. {FILE} keeps changing.", "Try again.")


async def _plan(link: Link, account: Account, policy: Policy) -> Plan | None:
    found = await survey(link, account, policy)
    protection = Protection(account, policy, found)
    depth = policy.get("mandatoryDenySearchDepth")
    watch = scripts.assign(
        srt_private=account.private,
        srt_depth=depth if isinstance(depth, int) and depth > 0 else 3,
        srt_watched=shlex.join(found.watched),
        srt_listed=shlex.join([*found.listed, *(f"{account.private}/{n}" for n in ("run", "tmp"))]),
        srt_roots=shlex.join(protection.writable),
        srt_pinned=shlex.join(protection.pinned),
    ) + accounts.script("watch.sh")
    marks, _ = await accounts.ask(link, watch + "basis")
    if dict(marks).get("sum") != account.checksum:
        return None
    if folder := dict(marks).get("unusable"):
        raise NotStarted(
            f"Nothing ran. srt needs {folder} as a folder of this account's own.",
            "Remove what is there, and check that /tmp has room.",
        )
    guarded = protection.to_guard([path for word, path in marks if word == "guarded"])
    copies = [path for word, path in marks if word == "copy"]
    ours = [absolute(path, account.home, "/") for path in (FILE, "~/.ssh", "~/.ssh-mcp", *copies)]
    hidden = list(dict.fromkeys([*ours, *protection.hidden]))
    mounts = " ".join(re.sub(r"[ \t\\]", lambda c: f"\\{ord(c[0]):03o}", p) for p in guarded)
    given = scripts.assign(
        srt_program=account.srt,
        srt_path=posixpath.dirname(account.node),
        srt_settings=json.dumps(protection.settings(guarded, copies), separators=(",", ":")),
        srt_basis="\n".join(f"\x1e {word} {detail}" for word, detail in marks),
        srt_denied=shlex.join([*hidden, *protection.read_only, *guarded]),
        srt_seal=f"srt_hidden={shlex.quote(shlex.join(hidden))} srt_guarded={shlex.quote(mounts)}\n"
        + scripts.load("spawn.sh")
        + accounts.script("seal.sh"),
    )
    return Plan(account, policy, protection, hidden, watch + given + accounts.script("enclose.sh"))
