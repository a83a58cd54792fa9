"""What the account has for srt, and the commands that install what it lacks."""

from dataclasses import dataclass

from ..errors import NotStarted
from ..launch import aside, scripts
from ..launch.link import Link
from .policy import FILE, absolute

SRT_VERSION = "0.0.84"
INSTALL_SRT = f"npm install -g --prefix ~/.local @anthropic-ai/sandbox-runtime@{SRT_VERSION}"
INSTALL_NODE = (
    "curl -fsSL https://raw.githubusercontent.com/nvm-sh/nvm/v0.40.3/install.sh | bash"
    " && . ~/.nvm/nvm.sh && nvm install 22"
)
PACKAGES = {
    "bwrap": "bubblewrap",
    "socat": "socat",
    "rg": "ripgrep",
    "bash": "bash",
    "which": "debianutils",
}
ALLOW_BWRAP = (
    r"printf 'abi <abi/4.0>,\nprofile bwrap /usr/bin/bwrap flags=(unconfined) {\n  userns,\n}\n'"
    " | sudo tee /etc/apparmor.d/bwrap && sudo apparmor_parser -r /etc/apparmor.d/bwrap"
)
ALLOW_NAMESPACES = "sudo sysctl user.max_user_namespaces=15000 kernel.unprivileged_userns_clone=1"


@dataclass(frozen=True)
class Account:
    home: str
    uid: str
    srt: str
    node: str
    folders: list[str]  # where srt, node or a login's programs may be found
    policy: bytes | None
    checksum: str  # of the policy
    private: str  # holds `run`, where srt starts and keeps its sockets, and `tmp`, for commands


def script(name: str) -> str:
    return scripts.load(name, __package__)


async def ask(link: Link, text: str) -> tuple[list[tuple[str, str]], bytes]:
    """The marks and the output of a script, run outside the sandbox."""
    pieces = await aside.ask(link, "", text)
    return [*aside.marks(pieces)], b"".join(p for p in pieces if isinstance(p, bytes))


async def inspect(link: Link, srt: str) -> Account:
    """Raises if something is missing."""
    text = scripts.load("login.sh") + scripts.assign(srt=srt) + script("account.sh")
    marks, policy = await ask(link, text)
    said = dict(marks)
    if said.get("system") != "Linux":
        raise NotStarted(
            "Nothing ran. The srt wrapper needs a Linux host and an account with a home folder.",
            "Build the bundle with another wrapper.",
        )
    if steps := remedies([name for word, name in marks if word == "missing"], said):
        commands = "".join(f"\n  {command}" for command in steps.values())
        raise NotStarted(
            f"Nothing ran. The srt sandbox lacks {', '.join(steps)}.", f"On the host:{commands}"
        )
    if "unreadable" in said:
        raise NotStarted(f"Nothing ran. {FILE} cannot be read.", f"On the host: chmod 600 {FILE}")
    home = absolute(said["home"], "/", "/")
    return Account(
        home,
        said["uid"],
        absolute(said["srt"], home, home),
        said["node"],
        sorted({absolute(folder, home, home) for folder in said["folders"].split(":") if folder}),
        policy if "sum" in said else None,
        said.get("sum", ""),
        f"{said['tmp']}/ssh-mcp-{said['uid']}",
    )


def remedies(missing: list[str], said: dict[str, str]) -> dict[str, str]:
    """A command for each lack, in the order to run them."""
    steps = {}
    if programs := [name for name in PACKAGES if name in missing]:
        packages = " ".join(PACKAGES[name] for name in programs)
        steps[", ".join(programs)] = f"sudo apt-get install -y {packages}"
    if "no-userns" in said:
        command = ALLOW_BWRAP if said.get("apparmor") == "1" else ALLOW_NAMESPACES
        steps[f"user namespaces ({said['no-userns']})"] = command
    if "node" in missing:
        steps["node (20 or later)"] = INSTALL_NODE
    if "srt" in missing:
        steps["srt"] = INSTALL_SRT
    return steps
