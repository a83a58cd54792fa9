"""Tells the model what the sandbox blocked, and how the user can allow it. srt does not say."""

import os
import posixpath
import re
import sys
from fnmatch import fnmatchcase
from shlex import quote

from ..remote.protocol import Message
from ..remote.sandbox.guarded import EDITOR_SETTINGS
from ..remote.sandbox.paths import POLICY, WILDCARD, absolute, lies_in
from ..settings import FROM_FORM, Settings
from ..settings.limits import (
    WORK_FOLDER,
    domains_beyond,
    folders_beyond,
    from_home,
    with_bare_domains,
)
from .description import MAX_LISTED, listed

READ_ONLY = r"Read-only file system|read-only file system|EROFS"
BUSY = r"Device or resource busy|EBUSY"
GIT_SETTINGS = r"\.git/(config|hooks).*(busy|Read-only)|could not (lock|write|set).*config"
GLOBAL_GIT_SETTINGS = r"could not lock config file .*/(\.?gitconfig|git/config)"
NOT_FOR_GIT = "can only add regular files"  # a hidden file is a device
NO_ROUTE = (
    r"Network is unreachable|failure in name resolution|[Cc]ould not resolve|EAI_AGAIN|ENETUNREACH"
)
REFUSED = r"Connection refused|ECONNREFUSED|(Failed to|[Cc]ould(n't| not)) connect"
DENIED = r"Permission denied|Operation not permitted|no new privileges|EACCES|EPERM"
MISSING = "No such file"
ANY_SIGN = re.compile(
    "|".join([READ_ONLY, BUSY, NO_ROUTE, REFUSED, DENIED, MISSING, NOT_FOR_GIT, "could not"])
)
# A path in quotes, or one that stands right before the error.
PATH = re.compile(r"""(?<=['"\u2018])/[^'"\u2019\n]+|(?<!\S)/[^:\n]+(?=: ([Rr]ead-only|Device))""")
OWN_PORT = re.compile(r"""(localhost|127\.0\.0\.1)["']?(?::|,? port[ =])(\d{1,5})\b""")
EDITOR_SETTING = re.compile(rf"(?<![\w.])({'|'.join(map(re.escape, EDITOR_SETTINGS))})\b")
TEMPORARY = ("/tmp", "/var/tmp")
LISTS = {"allow_write": "filesystem.allowWrite", "allow_domain": "network.allowedDomains"}


class Hints:
    def __init__(self, view: Message, settings: Settings) -> None:
        """`view` is the host's account of the sandbox, from remote/sandbox/plan.py."""
        self._view, self._settings = view, settings

    def about_policy(self) -> str | None:
        """Said once, if the policy is not what the settings and the tool's description say."""
        view, settings = self._view, self._settings
        if view["is_default"]:
            return None
        home, allowed = view["home"], view["listed"]
        folders = settings.allow_write or [WORK_FOLDER]
        wanted = [absolute(from_home(folder), home, home) for folder in folders]
        lacking = [
            *(folders_beyond(wanted, allowed) if allowed else wanted),
            *domains_beyond(settings.allow_domain, view["domains"]),
        ]
        further = [
            *folders_beyond(allowed, wanted),
            *domains_beyond(view["domains"], with_bare_domains(settings.allow_domain)),
        ]
        differences = {"It does not allow": lacking, "It also allows": further}
        said = [f"{how} {listed(names)}." for how, names in differences.items() if names]
        if not said:
            return None
        return (
            f"The host's {POLICY} applies in place of this server's settings. {' '.join(said)}"
            " The user can edit that file, or delete it to go by the settings"
        )

    def about_blocked(self, address: str, *, is_certain: bool = True) -> str:
        """For a host:port that srt's proxy refused. It does not say which command had asked."""
        domain = re.sub(r":(80|443)$", "", address)
        blocked = f"The srt sandbox blocked {domain}"
        if not is_certain:
            blocked += " for this command or another that was running"
        if not domains_beyond([address], self._view["denied_domains"]):
            return f"{blocked}. It is in deniedDomains in {POLICY}"
        return f"{blocked}. {self._to_allow('allow_domain', domain)}"

    def about_output(self, output: str, served_elsewhere: list[int]) -> list[str]:
        # Most output has no such line. Cutting the others bounds the time that the patterns take.
        output = "\n".join(line[:1000] for line in output.splitlines() if ANY_SIGN.search(line))
        hints = []
        if removals := _lines(output, rf"^(rm|mv|rmdir): .*({BUSY}|{READ_ONLY})"):
            hints += self._about_removal(removals)
        elif _lines(output, GLOBAL_GIT_SETTINGS):
            hints.append(
                "The srt sandbox keeps git's global settings read-only. Leave out --global, or use"
                " `git -c name=value ...`"
            )
        elif _lines(output, GIT_SETTINGS):
            hints.append(
                "This repository was made outside the srt sandbox, so its config and hooks are"
                " read-only. Use `git -c name=value ...`, or the user can set"
                f" filesystem.allowGitConfig in {POLICY}"
            )
        if not hints and (writes := _lines(output, f"{READ_ONLY}|{BUSY}")):
            hints.append(self._about_write(writes))
        if _lines(output, NO_ROUTE):
            domains = listed(self._view["domains"]) or "none"
            hints.append(
                "The srt sandbox has no network or DNS but its proxy ($HTTP_PROXY), which allows:"
                f" {domains}. {self._to_allow('allow_domain', 'DOMAIN')}"
            )
        elif port := OWN_PORT.search(_lines(output, REFUSED)):
            hints.append(self._about_port(port[1], int(port[2]), served_elsewhere))
        unread = _lines(output, f"{DENIED}|{MISSING}")
        named = next((path for path in self._view["hidden"] if path in unread), None)
        if hidden := self._hidden_in(_lines(output, NOT_FOR_GIT)):
            hints.append(
                f"The srt sandbox hides {hidden}. List it in .gitignore, so that git skips it"
            )
        elif hidden := named or self._hidden_in(_lines(output, DENIED)):
            hints.append(f"The srt sandbox hides {hidden}")
        elif _lines(output, DENIED):
            hints.append(
                "The srt sandbox may have blocked this: it hides secrets and allows no sudo, raw"
                " sockets or Unix sockets"
            )
        return hints

    def _about_port(self, host: str, port: int, served_elsewhere: list[int]) -> str:
        if port in served_elsewhere:
            return (
                f"The server on port {port} runs in another srt sandbox, such as an earlier chat's,"
                ' and each sandbox has its own localhost. job: "list" shows it if it is a job.'
                " Stop it and start it again, to reach it from here"
            )
        return (
            f"Nothing in this srt sandbox listens on port {port}. If it is the host's own service,"
            f" it is blocked. {self._to_allow('allow_domain', f'{host}:{port}')}"
        )

    def _hidden_in(self, lines: str) -> str | None:
        """Goes by the last part of a hidden path, since messages often have relative paths."""
        names = set(re.findall(r"""[^\s/:'"\u2018\u2019]+(?=[/:'"\u2019]|$)""", lines, re.M))
        for path in self._view["hidden"]:
            last = posixpath.basename(path)
            is_near = WILDCARD.search(path) or lies_in(path, *self._view["writable"])
            if is_near and last.strip("*") and any(fnmatchcase(name, last) for name in names):
                return str(path)
        return None

    def _about_removal(self, lines: str) -> list[str]:
        if hidden := self._hidden_in(lines):
            return [
                f"The srt sandbox hides {hidden}. Only the user can remove or move a hidden file"
                " or its folder"
            ]
        if not re.search(BUSY, lines) and ".git/" not in lines:
            return []
        return [
            "The srt sandbox holds hidden files in place, and git's and editors' settings that were"
            " made outside it, so their folders cannot be moved. If rm -r has left only such"
            " settings, running it again removes them. Only the user can remove a hidden file"
        ]

    def _about_write(self, lines: str) -> str:
        found = PATH.search(lines)
        path = posixpath.normpath(found[0]) if found else ""
        blocked = f"The srt sandbox blocked a write{f' to {path}' if path else ''}."
        if self._view["read_only"]:
            return f"{blocked} This tool can write nothing"
        if not path and EDITOR_SETTING.search(lines):
            return f"{blocked} Editors' settings are read-only, so only the user can change them"
        if lies_in(path, *self._view["writable"]):
            return f"{blocked} It is in denyWrite, or is a setting of git or an editor"
        blocked += f" Writable: {listed(self._view['writable']) or 'nothing'} and $TMPDIR"
        if not path:
            return f"{blocked}. {self._to_allow('allow_write', 'FOLDER')}"
        if lies_in(path, *TEMPORARY) and not lies_in(path, self._view["home"]):
            return f"{blocked}. Put temporary files in $TMPDIR"
        is_folder = re.search("director|mkdir|work tree", lines)
        for folder in [posixpath.dirname(path), *([path] if is_folder else [])]:
            if not (folder in self._view["never"] or lies_in(folder, *self._view["never_in"])):
                return f"{blocked}. {self._to_allow('allow_write', folder)}"
        return f"{blocked}. That folder cannot be allowed, since the host runs code from it"

    def _to_allow(self, setting: str, value: str) -> str:
        flag = f"--{setting.replace('_', '-')} {quote(value)}"
        origins = {self._settings.origins.get(key) for key in LISTS}
        way = f"add it to this server's {setting} setting"
        if FROM_FORM in os.environ:
            way = "add it to the sandbox's fields in this extension's settings"
        if not self._view["is_default"]:
            way = f"add it to {LISTS[setting]} in {POLICY} on the host"
        elif "built in" in origins:  # either list, once built in, keeps both from growing
            way = f"build the bundle again with {flag} added"
        elif any(origins):  # a run-time value may stand over a built-in one
            way += " (with a new build, if the bundle has folders or domains built in)"
        if FROM_FORM in os.environ:  # the verb would not know the form's answers
            return f"To allow it, the user can {way}"
        return f"To allow it, the user can {way}, or run: {self._verb} {flag}"

    @property
    def _verb(self) -> str:
        """Names the running bundle, since the one that was built may be gone."""
        bundle = os.path.abspath(sys.argv[0])
        start = f"{quote(sys.executable)} {quote(bundle)}"
        if os.name == "nt":  # cmd takes only double quotes, and PowerShell none around a program
            start = f'python "{bundle}"'
        member = f" --host {self._settings.name}" if self._settings.fleet else ""
        return f"{start} sandbox{member}"


def _lines(output: str, pattern: str) -> str:
    """The first few that match."""
    return "\n".join(
        [line for line in output.splitlines() if re.search(pattern, line)][:MAX_LISTED]
    )
