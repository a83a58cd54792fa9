"""What the sandbox hides. The supervisor is outside it, and must keep none of that."""

import os
from fnmatch import fnmatchcase
from typing import List, NamedTuple

from ..protocol import Message


def lies_in(path: str, folder: str) -> bool:
    return f"{path}/".startswith(folder.rstrip("/") + "/")


class Sight(NamedTuple):
    """All paths are real ones. Without a sandbox the lists are empty."""

    denied: List[str]
    opened: List[str]  # visible again, inside a denied folder
    sealed: List[str]  # hidden whatever is opened
    patterns: List[str]

    def hides(self, path: str) -> bool:
        return (
            any(lies_in(path, folder) for folder in self.sealed)
            or any(fnmatchcase(f"{path}/", pattern) for pattern in self.patterns)
            or any(lies_in(path, one) and not self._reopens(one, path) for one in self.denied)
        )

    def _reopens(self, denied: str, path: str) -> bool:
        """Or leads to a folder that is opened."""
        inner = [one for one in self.opened if one != denied and lies_in(one, denied)]
        return any(lies_in(path, one) or lies_in(one, path) for one in inner)


def of_sandbox(plan: Message, roots: List[str]) -> Sight:
    """From the settings that srt was given. Our wildcards match more than srt's, never less."""
    settings = plan["sandbox"]["settings"]
    rules = settings["filesystem"]
    files = [item["path"] for item in settings["credentials"]["files"]]
    written = [*files, *(rule for rule in rules["denyRead"] if isinstance(rule, str))]
    patterns = [os.path.realpath(path) for path in written if set(path) & set("*?[")]

    def plain(entries: List[object]) -> List[str]:
        return [entry["path"] for entry in entries if isinstance(entry, dict)]

    def relevant(paths: List[str]) -> List[str]:
        real = map(os.path.realpath, paths)
        return [path for path in real if any(lies_in(path, r) or lies_in(r, path) for r in roots)]

    return Sight(
        relevant(plain(rules["denyRead"])),
        relevant(plain(rules["allowRead"] + rules["allowWrite"])),
        relevant([*files, "/proc", "/dev"]),  # a sandbox has its own of these two
        [pattern.replace("**/", "*") + "/*" for pattern in patterns],
    )
