"""Finds what runs outside the sandbox on this host, and where the policy's paths lead."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from importlib import resources

from ..errors import NotStarted
from ..launch import scripts
from ..launch.link import Link
from .account import INSTALL_SRT, SRT_VERSION, Account, ask
from .policy import FILE, PROGRAMS, Policy, absolute

# Shells read these, so what they source, run or put on the PATH counts too.
LOGIN_FILES = """
    ~/.profile ~/.bash_profile ~/.bash_login ~/.bashrc ~/.bash_aliases ~/.bash_logout ~/.zshenv
    ~/.zprofile ~/.zshrc ~/.zlogin ~/.zlogout ~/.cshrc ~/.tcshrc ~/.login ~/.kshrc ~/.ssh/rc
    ~/.ssh/environment ~/.pam_environment ~/.config/fish/config.fish ~/.config/fish/conf.d
    /etc/profile /etc/profile.d /etc/bash.bashrc /etc/zsh /etc/environment"""
# Nothing in these may be writable either.
PLACES = f"""
    {FILE} ~/.ssh ~/.ssh-mcp ~/.gitconfig ~/.npmrc ~/.forward ~/.xprofile ~/.xsessionrc ~/.vimrc
    ~/.vim ~/.emacs.d ~/.tmux.conf ~/.oh-my-zsh ~/.claude ~/.vscode-server ~/.nvm ~/.volta
    ~/node_modules ~/.node_modules ~/.config/autostart ~/.config/environment.d ~/.config/fish
    ~/.config/git ~/.config/nvim ~/.config/nvm ~/.config/systemd ~/.config/systemd/user
    ~/.config/tmux ~/.local/lib ~/.local/share/applications ~/.local/share/bash-completion
    ~/.local/share/fnm ~/.local/share/systemd /boot /etc/cron.d /etc/cron.daily /etc/cron.hourly
    /etc/cron.monthly /etc/cron.weekly /etc/crontab /etc/init.d /etc/ld.so.conf.d
    /etc/ld.so.preload /etc/pam.d /etc/passwd /etc/ssh /etc/sudoers /etc/sudoers.d /etc/systemd
    /lib /lib64 /proc /run/systemd /sys /usr/lib /usr/local/lib /var/spool/cron"""


@dataclass(frozen=True)
class Way:
    real: str
    links: list[str]  # the symbolic links passed
    exists: bool


@dataclass(frozen=True)
class Place:
    """Something that a sandboxed command must not be able to change."""

    path: str
    way: Way
    why: str
    whole: bool = False  # all that lies in it too


@dataclass(frozen=True)
class Survey:
    ways: dict[str, Way]  # of the policy's paths
    places: list[Place]
    watched: list[str]  # any change to one of these calls for a new survey
    listed: list[str]  # and so does making, removing or replacing one of these
    srt_folder: str | None


async def survey(link: Link, account: Account, policy: Policy) -> Survey:
    def on_host(*paths: str) -> list[str]:
        return [absolute(path, account.home, account.home) for path in paths]

    whole = on_host(*PLACES.split(), *LOGIN_FILES.split(), f"/run/user/{account.uid}/systemd")
    programs = on_host(*(p for p in map(policy.get, PROGRAMS) if isinstance(p, str) and "/" in p))
    question = {
        "home": account.home,
        "srt": account.srt,
        "node": account.node,
        "scripts": on_host(*LOGIN_FILES.split()),
        "places": [*whole, *account.folders, *programs, *on_host("~/bin")],
        "paths": [entry.path for entry in policy.entries],
    }
    program = resources.files(__package__).joinpath("survey.js").read_text(encoding="utf-8")
    given = scripts.assign(node=account.node, program=program, question=json.dumps(question))
    _, reply = await ask(link, given + 'NODE_OPTIONS= "$node" -e "$program" "$question" 2>&1')
    try:
        found = json.loads(reply.splitlines()[-1])
    except (ValueError, IndexError):
        raise NotStarted(
            f"Nothing ran. Checking the srt policy failed: {reply[-400:]!r}.",
            f"Check that {account.node} works on the host.",
        ) from None
    _check_srt(found["version"], found["seccomp"] or policy.get("seccomp.applyPath"))

    reasons = dict.fromkeys(account.folders, "is searched for programs outside the sandbox")
    reasons |= {path: f"is used by {file}" for path, file in found["named"].items()}
    reasons |= dict.fromkeys(on_host(FILE), "is the policy")
    usual = "is used outside the sandbox"
    places = [
        Place(path, Way(**way), reasons.get(path, usual), path in whole)
        for path, way in (found["places"] | found["links"]).items()
    ]
    places += [
        Place(path, Way(path, [], True), "holds code of srt or node", whole=True)
        for path in filter(None, found["libraries"])
    ]
    ways = {path: Way(**way) for path, way in found["paths"].items()}
    read = {*found["scripts"], *account.folders, account.srt, account.node}
    watched = _steps(place.way for place in places if place.path in read)
    at_home = [place.way for place in places if place.whole and place.path.startswith(account.home)]
    return Survey(ways, places, watched, _steps([*ways.values(), *at_home]), found["folder"])


def _steps(ways: Iterable[Way]) -> list[str]:
    return sorted({step for way in ways for step in [way.real, *way.links]})


def _check_srt(version: str | None, has_seccomp: object) -> None:
    def numbers(text: str) -> list[int]:
        return [int(number) for number in re.findall(r"\d+", text)]

    if version and numbers(version) < numbers(SRT_VERSION):
        raise NotStarted(
            f"Nothing ran. srt {version} is older than {SRT_VERSION}.",
            f"Remove it and, on the host: {INSTALL_SRT}",
        )
    if version and not has_seccomp:
        raise NotStarted(
            "Nothing ran. srt has no seccomp filter for this processor, so it cannot block"
            " Unix sockets.",
            f"Use an x64 or arm64 host; on one, repair srt with: {INSTALL_SRT}",
        )
