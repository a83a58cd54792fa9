"""Words the question that asks the person for approval. It shows all that will run."""

import re
from typing import NamedTuple

from ..errors import Refused
from ..jobs.request import Request
from ..person.layout import Part, one_line
from ..person.text import visible
from ..remote.protocol import REVERTS_AFTER
from ..settings import wrapper
from ..ssh.host import Host

MAX_SHOWN = 120_000  # characters, which is the longest command
NAMES_ROOT = re.compile(r"\b(?:sudo|su|doas|pkexec|run0)\b")

Action = str | list[Part]  # a command, or a tool's own words for what it does


class Proposal(NamedTuple):
    """What the person is asked to allow."""

    action: Action
    stdin: bytes = b""
    folder: str | None = None
    sudo: bool = False
    revert: str = ""
    account: str = ""  # who it runs as, if the login does not decide that

    @classmethod
    def of(cls, request: Request) -> "Proposal":
        revert = request.revert.command if request.revert else ""
        return cls(request.command, request.stdin, request.folder or "~", request.sudo, revert)

    @classmethod
    def to_type(cls, job_id: str, keys: str) -> "Proposal":
        typing = Part(f"Type into the terminal of job {job_id}", keys)
        return cls([typing], account="whoever that terminal is logged in as by now, even root")

    @property
    def parts(self) -> list[Part]:
        action = [Part("Command", self.action)] if isinstance(self.action, str) else self.action
        more = [
            Part("Its input", self.stdin.decode(errors="backslashreplace")),
            Part(f"If no new login works within {REVERTS_AFTER} s, the host runs", self.revert),
        ]
        return action + [part for part in more if part.text]


def question(host: Host, proposal: Proposal, reason: str) -> str:
    """Only the first line names the host, so that a fleet can ask once for many.

    The folder and the reason quote the model, so they follow the lines that are all ours.
    """
    settings, parts = host.settings, proposal.parts
    if sum(len(part.text) for part in parts) > MAX_SHOWN:
        raise Refused(
            "ask",
            f"Nothing ran: this needs the user's approval, and is too long to show ({reason}).",
            f"Keep the command and its input under {MAX_SHOWN:,} characters.",
        )
    facts = {
        "Runs as": _account(host, proposal),
        "Runs under": settings.wrapper if wrapper.parse(settings.wrapper).wraps else "",
        "Folder": proposal.folder,
        "Why you are asked": reason,
    }
    place = "@".join(filter(None, [host.user, settings.host]))
    lines = [f"Allow this on {settings.name} ({place})?"]
    lines += [f"{name}: {one_line(fact)}" for name, fact in facts.items() if fact]
    return visible(host.secrets.mask("\n\n".join(["\n".join(lines), *map(str, parts)])))


def _account(host: Host, proposal: Proposal) -> str:
    if proposal.account:
        return proposal.account
    if proposal.sudo or host.user == "root":
        return "root"
    runs = (
        "\n".join(part.text for part in proposal.parts) if isinstance(proposal.action, str) else ""
    )
    if found := NAMES_ROOT.search(runs):
        return f"the login's account, but it uses {found[0]}, which can make it root"
    return "the login's account"
