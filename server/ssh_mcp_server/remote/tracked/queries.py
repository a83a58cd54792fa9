"""Answers the request `changes`, by its `action`. All of them are safe to send again.

list      a summary of each change, newest first
show      the change `id`, and what an undo must know of this host
contents  what is kept under each of `digests`, in Base64
measure   the size of `folders`; it fails if they cannot be tracked
"""

import base64
import os
import stat
import sys

from ..forked import in_child
from ..loop import Loop
from ..peer import Peer
from ..protocol import Failure, Message
from . import changes, restore, scan, spans, undoable
from .archive import Archive
from .recorder import SCANS_WITHIN, as_failure, roots_of
from .sight import Sight
from .states import portable


def answer(loop: Loop, peer: Peer, request: Message) -> None:
    actions = {"list": _list, "show": _show, "contents": _contents, "measure": _measure}
    in_child(
        loop,
        lambda: actions[request["action"]](Archive(request["name"]), request),
        SCANS_WITHIN,
        lambda value: peer.answer(request, value),
        lambda failure: peer.fail(request, as_failure(failure)),
    )


def _list(archive: Archive, request: Message) -> Message:
    spans.end_abandoned(archive)
    return {"changes": [changes.summary(change) for change in archive.changes()]}


def _show(archive: Archive, request: Message) -> Message:
    change = changes.find(archive, request["change"])
    return {
        "change": change,
        "left_alone": undoable.left_alone(change),
        "needs_root": restore.needs_root(undoable.rows_of(change)),
        "python": portable(sys.executable),
        "home": portable(os.path.realpath(os.path.expanduser("~"))),
    }


def _contents(archive: Archive, request: Message) -> Message:
    found = {digest: archive.content(digest) for digest in request["digests"]}
    kept = {key: base64.b64encode(data).decode() for key, data in found.items() if data is not None}
    return {"contents": kept}


def _measure(archive: Archive, request: Message) -> Message:
    roots = roots_of(request["folders"])
    for root in filter(os.path.exists, roots):
        if not (os.path.isdir(root) and os.access(root, os.R_OK | os.X_OK)):
            cause = f"{portable(root)} is not a folder that this account can read."
            raise Failure("track", f"{cause}\nCorrect track.")
    entries = scan.walk(roots, Sight([], [], [], [])).values()
    files = [entry for entry in entries if stat.S_ISREG(entry[scan.MODE]) and not entry[scan.NOTE]]
    size = sum(entry[scan.SIZE] for entry in files)
    if size > scan.MAX_KEPT:
        most = f"the most is {scan.MAX_KEPT / 1e6:.0f} MB"
        raise scan.too_large(roots, f"{size / 1e6:,.0f} MB in {len(files):,} files, and {most}")
    missing = [portable(root) for root in roots if not os.path.exists(root)]
    return {"entries": len(entries), "bytes": size, "missing": missing}
