"""Turns the user's policy into the one that srt gets, or refuses it."""

import copy
import os
import sys
from fnmatch import fnmatchcase
from typing import Any, Dict, List

from ..protocol import Message
from .account import Account
from .folder import Private
from .paths import POLICY, entries, follow, lies_in, links_in
from .places import Places
from .policy import PATH_LISTS, SECRETS, Entry, Policy
from .text import is_utf8

MAX_GUARDED = 500  # each takes several mounts, and bubblewrap allows about 3,000
# Whatever the policy says: itself, jobs' files, the keys that `setup` made, and git's passwords.
ALWAYS_HIDDEN = (POLICY, "~/.ssh-mcp", "~/.local/share/ssh-mcp", "~/.config/git/credentials")
# srt makes these writable unasked.
SRT_WRITES = ("/tmp/claude", "/private/tmp/claude", "~/.npm/_logs", "~/.claude/debug")


class Protection:
    def __init__(self, account: Account, policy: Policy, places: Places, private: Private) -> None:
        self._account, self._policy, self._private = account, policy, private
        self._always_hidden = [*account.paths(*ALWAYS_HIDDEN), private.sockets]
        listed = [entry.path for entry in policy.entries]
        self.ways = {p: follow(p) for p in [*listed, *account.paths(*ALWAYS_HIDDEN, "~/.ssh")]}
        shown = [entry.path for entry in policy.listed("allowRead")]
        links = _linked_secrets([p for p in account.paths(*SECRETS) if p in listed], account.home)
        self._keys = account.paths("~/.ssh")
        self._keys += [os.path.realpath(link) for link in links if link not in shown]
        denied = map(self._real, policy.listed("denyRead", "files"))
        self.hidden = [*denied, *self._keys, *self._always_hidden]
        roots = self._roots()
        self.writable = [path for path, entry in roots.items() if self.ways[entry.path].exists]
        self._refuse_ways_out(roots, places)
        self._refuse_weak_denials()
        # A command could swap these for links while another sandbox is mounting them, unless
        # they exist and so are mount points in its own.
        self.pinned = [
            path
            for path in account.paths(*SRT_WRITES)
            if lies_in(os.path.dirname(path), *self.writable)
        ]

    def to_guard(self, found: List[str]) -> List[str]:
        """Those of git's and editors' settings that the policy leaves writable."""
        if len(found) > MAX_GUARDED:
            raise self._policy.fault(
                f"Its writable folders hold over {MAX_GUARDED:,} git and editor settings to guard.",
                "List narrower folders, or lower mandatoryDenySearchDepth.",
                "allowWrite",
            )
        return [path for path in dict.fromkeys(found) if self._needs_guard(path)]

    def _needs_guard(self, path: str) -> bool:
        if path.endswith("/.git/config") and self._policy.get("filesystem.allowGitConfig"):
            return False
        if not is_utf8(path) or lies_in(path, *map(self._real, self._policy.listed("denyWrite"))):
            return False
        root = max((folder for folder in self.writable if lies_in(path, folder)), key=len)
        patterns = [self._real(entry) for entry in self._policy.entries if entry.is_pattern]
        return not (
            self._hides(root, path)
            or any(fnmatchcase(f"{path}/", f"{p.replace('**/', '*')}/*") for p in patterns)
        )

    def settings(self, guarded: List[str], copies: List[str], read_only: bool) -> Message:
        """`guarded` are further files to keep read-only; `copies`, backups of the policy."""
        policy, run = self._policy, self._private.run
        data = copy.deepcopy(policy.data)
        data["network"] = {"allowedDomains": [], "deniedDomains": [], **data.get("network", {})}
        usual = [*self.writable, self._private.tmp, self._private.cache]
        writable = [] if read_only else usual
        needed = [os.path.realpath(sys.base_prefix), *(usual if read_only else [])]
        # srt opens none that is a link, and denying it would deny whatever it leads to.
        unasked = [path for path in self._account.paths(*SRT_WRITES) if not os.path.islink(path)]
        unasked = [path for path in unasked if not lies_in(follow(path).real, *writable)]
        added = {
            "allowWrite": writable,
            "denyWrite": [run, *guarded, *unasked],
            "allowRead": [
                run,
                *filter(None, [self._account.package]),
                *(path for path in needed if lies_in(path, *self.hidden)),
            ],
            "denyRead": self._keys,
        }
        for key in PATH_LISTS:
            own = [] if key == "allowWrite" else policy.listed(key)
            paths = [entry.path if entry.is_pattern else _literal(entry.path) for entry in own]
            data.setdefault("filesystem", {})[key] = [*paths, *map(_literal, added[key])]
        # Unlike denyRead, these give way to no allowRead.
        files = data.setdefault("credentials", {}).get("files") or []
        for item, entry in zip(files, policy.listed("files")):
            item["path"] = entry.path
        ours = [*self._always_hidden, *copies]
        data["credentials"]["files"] = [
            *(item for item in files if item["path"] not in ours),
            *({"path": path, "mode": "deny"} for path in ours),
        ]
        return data

    def _real(self, entry: Entry) -> str:
        return self.ways[entry.path].real

    def _roots(self) -> Dict[str, Entry]:
        """Leaves out those that a command could redirect, by a link that is or could be there."""
        listed = [self._real(entry) for entry in self._policy.listed("allowWrite")]
        fixed = {
            self._real(entry): entry
            for entry in self._policy.listed("allowWrite")
            if not any(lies_in(link, *listed) for link in self.ways[entry.path].links)
        }

        def covers(outer: str, path: str) -> bool:
            return outer != path and lies_in(path, outer) and not self._hides(outer, path)

        return {path: e for path, e in fixed.items() if not any(covers(o, path) for o in fixed)}

    def _hides(self, root: str, path: str) -> bool:
        """Whether `path` lies in a hidden part of `root`."""
        return any(lies_in(path, hidden) and lies_in(hidden, root) for hidden in self.hidden)

    def _refuse_ways_out(self, roots: Dict[str, Entry], places: Places) -> None:
        weaker = "enableWeakerNestedSandbox"
        if os.getuid() == 0 and self._policy.get(weaker):
            cause = f"{weaker} lets root write to /proc/sys."
            raise self._policy.fault(cause, "Log in as another account.", weaker)
        for root, entry in roots.items():
            found = places.reached_from(root)
            if found:
                raise self._policy.blame(
                    entry,
                    f"lets a command change {found.path}, which {found.why}",
                    "List only folders that nothing outside the sandbox runs from, such as ~/work.",
                )
            for folder in self._account.paths(*SRT_WRITES):
                if root != folder and lies_in(root, folder):
                    what = "is part of a folder that srt opens whole or not at all"
                    raise self._policy.blame(entry, what, f"List {folder} instead.")

    def _refuse_weak_denials(self) -> None:
        for entry in self._policy.listed("denyWrite", "denyRead", "files"):
            way = self.ways[entry.path]
            if any(lies_in(link, *self.writable) for link in way.links):
                what = "passes a link that a command could replace"
                raise self._policy.blame(entry, what, f"Name {way.real} instead.")
            # srt would mount a placeholder there, which the first sandbox to end takes away.
            if entry.key == "denyWrite" and not way.exists and lies_in(way.real, *self.writable):
                what = "does not exist, so srt cannot hold it"
                raise self._policy.blame(entry, what, f"Create {way.real}, or remove the entry.")


def _linked_secrets(folders: List[str], home: str) -> List[str]:
    """All that ~/.ssh links to. Other tools' folders also link to programs, which stay visible."""
    links = [link for folder in folders for link in links_in(folder)]
    found = [link for link in links if os.path.isfile(link) and not os.access(link, os.X_OK)]
    unvisited, visited = [f"{home}/.ssh"], set()
    for folder in unvisited:
        real = os.path.realpath(folder)
        if real in visited or lies_in(os.path.realpath(home), real):
            continue
        visited.add(real)
        found += [folder] if os.path.islink(folder) else []
        found += filter(os.path.isfile, links_in(folder))
        unvisited += [entry.path for entry in entries(folder) if os.path.isdir(entry.path)]
    return found


def _literal(path: str) -> Dict[str, Any]:
    return {"path": path, "literal": True}
