"""Turns the user's policy into the one that srt gets, or refuses it. Does no I/O."""

import copy
import posixpath
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Any

from .account import Account
from .policy import FILE, PATH_LISTS, Entry, Policy, absolute
from .survey import Survey

MAX_GUARDED = 500  # each takes several mounts, and bubblewrap allows about 3,000
SRT_WRITES = ("/tmp/claude", "~/.npm/_logs")  # srt makes these writable by itself


def within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def within_any(path: str, folders: Iterable[str]) -> bool:
    return any(within(path, folder) for folder in folders)


class Protection:
    def __init__(self, account: Account, policy: Policy, survey: Survey) -> None:
        self._account, self._policy, self._survey = account, policy, survey
        self.hidden = [self._real(entry) for entry in policy.listed("denyRead", "files")]
        self.read_only = [self._real(entry) for entry in policy.listed("denyWrite")]
        self.has_patterns = any(entry.is_pattern for entry in policy.entries)
        roots = self._roots()
        self.writable = [path for path, entry in roots.items() if survey.ways[entry.path].exists]
        self._refuse_ways_out(roots)
        self._refuse_weak_denials()
        # A command could swap these for links while another sandbox is mounting them, unless
        # they exist and so are mount points in its own.
        self.pinned = [
            path
            for path in (absolute(name, account.home, "/") for name in SRT_WRITES)
            if within_any(posixpath.dirname(path), self.writable)
        ]

    def to_guard(self, found: list[str]) -> list[str]:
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
        if re.search("[\ud800-\udfff]", path) or within_any(path, self.read_only):
            return False  # srt cannot name a file whose name is not UTF-8
        root = max((folder for folder in self.writable if within(path, folder)), key=len)
        patterns = [self._real(entry) for entry in self._policy.entries if entry.is_pattern]
        return not (
            self._hides(root, path)
            or any(fnmatchcase(f"{path}/", f"{p.replace('**/', '*')}/*") for p in patterns)
        )

    def settings(self, guarded: list[str], copies: list[str]) -> dict[str, Any]:
        """`guarded` are further files to keep read-only; `copies`, backups of the policy."""
        account, policy = self._account, self._policy
        data = copy.deepcopy(policy.data)
        data["network"] = {"allowedDomains": [], "deniedDomains": [], **data.get("network", {})}
        run = f"{account.private}/run"
        added = {
            "allowWrite": [*self.writable, f"{account.private}/tmp"],
            "denyWrite": [run, *guarded],
            "allowRead": [run, *filter(None, [self._survey.srt_folder])],
            "denyRead": [f"{account.home}/.ssh"],
        }
        for key in PATH_LISTS:
            own = [] if key == "allowWrite" else policy.listed(key)
            entries = [entry.path if entry.is_pattern else _literal(entry.path) for entry in own]
            data.setdefault("filesystem", {})[key] = [*entries, *map(_literal, added[key])]
        # Unlike denyRead, these give way to no allowRead.
        files = data.setdefault("credentials", {}).get("files") or []
        for item, entry in zip(files, policy.listed("files"), strict=True):
            item["path"] = entry.path
        ours = [absolute(path, account.home, "/") for path in (FILE, "~/.ssh-mcp", *copies)]
        data["credentials"]["files"] = [
            *(item for item in files if item["path"] not in ours),
            *({"path": path, "mode": "deny"} for path in ours),
        ]
        return data

    def _real(self, entry: Entry) -> str:
        return self._survey.ways[entry.path].real

    def _roots(self) -> dict[str, Entry]:
        """Leaves out those that a command could redirect, by a link that is or could be there."""
        entries = self._policy.listed("allowWrite")
        listed = [self._real(entry) for entry in entries]
        fixed = {
            path: entry
            for entry, path in zip(entries, listed, strict=True)
            if not any(within_any(link, listed) for link in self._survey.ways[entry.path].links)
        }

        def covers(outer: str, path: str) -> bool:
            return outer != path and within(path, outer) and not self._hides(outer, path)

        return {path: e for path, e in fixed.items() if not any(covers(o, path) for o in fixed)}

    def _hides(self, root: str, path: str) -> bool:
        """Whether `path` lies in a hidden part of `root`."""
        return any(within(path, hidden) and within(hidden, root) for hidden in self.hidden)

    def _refuse_ways_out(self, roots: dict[str, Entry]) -> None:
        if self._account.uid == "0" and self._policy.get(weaker := "enableWeakerNestedSandbox"):
            cause = f"{weaker} lets root write to /proc/sys."
            raise self._policy.fault(cause, "Log in as another account.", weaker)
        # Each folder above a place, so that many places and many roots are compared quickly.
        above = {}
        for place in reversed(self._survey.places):
            for step in [place.way.real, *place.way.links]:
                while step != "/":
                    above[step] = place
                    step = posixpath.dirname(step)
            above["/"] = place
        wholes = [place for place in self._survey.places if place.whole]
        for root, entry in roots.items():
            around = (place for place in wholes if within(root, place.way.real))
            if found := above.get(root) or next(around, None):
                raise self._policy.blame(
                    entry,
                    f"lets a command change {found.path}, which {found.why}",
                    "List only folders that nothing outside the sandbox runs from, such as ~/work.",
                )

    def _refuse_weak_denials(self) -> None:
        for entry in self._policy.listed("denyWrite", "denyRead", "files"):
            way = self._survey.ways[entry.path]
            if any(within_any(link, self.writable) for link in way.links):
                what = "passes a link that a command could replace"
                raise self._policy.blame(entry, what, f"Name {way.real} instead.")
            # srt would mount a placeholder there, which the first sandbox to end takes away.
            if entry.key == "denyWrite" and not way.exists and within_any(way.real, self.writable):
                what = "does not exist, so srt cannot hold it"
                raise self._policy.blame(entry, what, f"Create {way.real}, or remove the entry.")


def _literal(path: str) -> dict[str, Any]:
    return {"path": path, "literal": True}
