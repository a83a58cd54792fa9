"""Words the question that asks the person for approval. It shows all that will run."""

import re
from typing import NamedTuple

from ..errors import Refused
from ..jobs.request import Request
from ..person.text import visible
from ..remote.protocol import REVERTS_AFTER
from ..ssh.host import Host

MAX_SHOWN = 120_000  # characters, which is the longest command
NAMES_ROOT = re.compile(r"\b(?:sudo|su|doas|pkexec|run0)\b")


class Proposal(NamedTuple):
    """What the person is asked to allow."""

    action: str  # a command, or a tool's own words for what it does
    stdin: bytes = b""
    folder: str | None = None
    sudo: bool = False
    revert: str = ""

    @classmethod
    def of(cls, request: Request) -> "Proposal":
        revert = request.revert.command if request.revert else ""
        return cls(request.command, request.stdin, request.folder or "~", request.sudo, revert)


def question(host: Host, proposal: Proposal, reason: str) -> str:
    """Our own lines come first and the model's text is indented, so that it can forge none."""
    parts = {
        "": proposal.action,
        "Its input:": proposal.stdin.decode(errors="replace"),
        f"If no new login works in the next {REVERTS_AFTER} s, the host runs:": proposal.revert,
    }
    everything = "\n".join(parts.values())
    if len(everything.strip()) > MAX_SHOWN:
        raise Refused(
            "ask",
            f"Nothing ran: this needs the user's approval, and is too long to show ({reason}).",
            f"Keep the command and its input under {MAX_SHOWN:,} characters.",
        )
    place = "@".join(filter(None, [host.user, host.settings.host]))
    facts = [
        f"You are asked because {reason}.",
        f"Runs as: {_account(host, proposal.sudo, everything)}",
    ]
    facts += [f"Folder: {proposal.folder}"] if proposal.folder else []
    lines = [f"Allow this on {host.settings.name} ({place})?"]
    lines += [fact.replace("\n", r"\n") for fact in facts]
    for label, text in parts.items():
        lines += ["", *filter(None, [label]), _indented(text)] if text else []
    return visible(host.secrets.mask("\n".join(lines)))


def _account(host: Host, sudo: bool, text: str) -> str:
    if sudo or host.user == "root":
        return "root"
    if found := NAMES_ROOT.search(text):
        return f"the login's account, and as root in the parts that use {found[0]}"
    return "the login's account"


def _indented(text: str) -> str:
    """A carriage return is spelled out even before a newline, where a shell takes it as text."""
    lines = text.removesuffix("\n").replace("\r", r"\r").split("\n")
    return "\n".join(f"    {line}" for line in lines)
