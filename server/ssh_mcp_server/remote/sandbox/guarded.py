"""Finds the settings of git and editors in writable folders. Those programs run what they say.

Keeping them read-only saves the user's own hooks and remotes. It cannot make git safe to run
outside: a command can always add a repository of its own, as a submodule for example.
"""

import contextlib
import os
from typing import Iterator, List, Optional

from .paths import entries

EDITOR_SETTINGS = (".mcp.json", ".vscode", ".idea", ".claude")
GIT_SETTINGS = ("hooks", "config")
# git copies this from the sandbox's template. It lies among the hooks, where no command can add
# it to a repository that is guarded.
MADE_INSIDE = "hooks/made-in-sandbox"


def find_guarded(roots: List[str], depth: int, private: str) -> List[str]:
    """Those to keep read-only, down to `depth` levels below each root."""

    def search(folder: str, levels: int, made_at: Optional[int]) -> Iterator[str]:
        """`made_at` is when a command made the repository that holds this folder, if one did."""
        git = os.path.join(folder, ".git")
        if os.path.lexists(git):
            made_at = _changed_at(f"{git}/{MADE_INSIDE}")
            if not made_at:
                yield from _git_settings(git)
        for entry in entries(folder):
            if entry.name in EDITOR_SETTINGS:
                if not made_at or (_changed_at(entry.path) or 0) < made_at:
                    yield entry.path
            elif levels > 1 and _is_searched(entry) and entry.path != private:
                found = list(search(entry.path, levels - 1, made_at))
                if found and not _is_emptied(entry.path):
                    yield from found

    return [path for root in roots for path in search(root, depth, None) if _could_change(path)]


def _is_searched(entry: "os.DirEntry[str]") -> bool:
    return entry.is_dir(follow_symlinks=False) and entry.name not in (".git", "node_modules")


def _git_settings(git: str) -> List[str]:
    if os.path.islink(git) or not os.path.isdir(git):
        return [git]
    if not os.path.isfile(f"{git}/config"):
        return []
    with contextlib.suppress(OSError):
        os.mkdir(f"{git}/hooks")  # srt can hold only what exists
    return [f"{git}/{name}" for name in GIT_SETTINGS]


def _is_emptied(folder: str) -> bool:
    """Whether it holds only what `rm -r` had to leave, which must not block a new clone."""
    for entry in entries(folder):
        if entry.name == ".git":
            is_left = all(inner.name in GIT_SETTINGS for inner in entries(entry.path))
        elif entry.name in EDITOR_SETTINGS:
            is_left = True
        else:
            is_left = _is_searched(entry) and _is_emptied(entry.path)
        if not is_left:
            return False
    return True


def _could_change(path: str) -> bool:
    is_writable = os.access(path, os.W_OK) or os.access(os.path.dirname(path), os.W_OK)
    return is_writable and os.path.exists(path) and not os.path.islink(path)


def _changed_at(path: str) -> Optional[int]:
    """Unlike the other times of a file, no command can set this one."""
    try:
        return os.lstat(path).st_ctime_ns
    except OSError:
        return None
