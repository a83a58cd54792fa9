"""Words the question that asks the person for approval. It shows all that will run."""

import re
from typing import NamedTuple

from ..errors import Refused
from ..jobs.host import Host
from ..person.text import visible

MAX_SHOWN = 120_000  # characters, which is the longest command
NAMES_ROOT = re.compile(r"\b(?:sudo|su|doas|pkexec|run0)\b")


class Proposal(NamedTuple):
    """What the person is asked to allow."""

    action: str  # a command, or a tool's own words for what it does
    stdin: str = ""
    folder: str | None = None
    sudo: bool = False


def question(host: Host, proposal: Proposal, reason: str) -> str:
    """Our own lines come first and the model's text is indented, so that it can forge none."""
    if len(proposal.action) + len(proposal.stdin) > MAX_SHOWN:
        raise Refused(
            "ask",
            f"Nothing ran: this needs the user's approval, and is too long to show ({reason}).",
            f"Keep the command and its input under {MAX_SHOWN:,} characters.",
        )
    place = "@".join(filter(None, [host.user, host.settings.host]))
    facts = [f"You are asked because {reason}.", f"Runs as: {_account(host, proposal)}"]
    facts += [f"Folder: {proposal.folder}"] if proposal.folder else []
    lines = [f"Allow this on {host.settings.name} ({place})?"]
    lines += [fact.replace("\n", r"\n") for fact in facts]
    lines += ["", _indented(proposal.action)]
    lines += ["", "Its input:", _indented(proposal.stdin)] if proposal.stdin else []
    return visible(host.secrets.mask("\n".join(lines)))


def _account(host: Host, proposal: Proposal) -> str:
    if proposal.sudo or host.user == "root":
        return "root"
    if found := NAMES_ROOT.search(f"{proposal.action}\n{proposal.stdin}"):
        return f"the login's account, and as root in the parts that use {found[0]}"
    return "the login's account"


def _indented(text: str) -> str:
    """A carriage return is spelled out even before a newline, where a shell takes it as text."""
    lines = text.removesuffix("\n").replace("\r", r"\r").split("\n")
    return "\n".join(f"    {line}" for line in lines)
