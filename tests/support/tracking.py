"""A tracked folder, and ways to see what is in it that share nothing with the product's."""

import os
import re
import stat
from pathlib import Path

from support.bundles import login_flags


def change_id(text):
    return re.findall(r"Change ([0-9a-f]{8}): ", text)[-1]


def picture(folder):
    """All that an undo must put back."""
    found = {}
    for path in [Path(folder), *Path(folder).rglob("*")]:
        facts = path.lstat()
        content = path.read_bytes() if stat.S_ISREG(facts.st_mode) else None
        target = os.readlink(path) if path.is_symlink() else None
        found[path] = (facts.st_mode, facts.st_uid, facts.st_gid, content, target)
    return found


class Project:
    """An account whose ~/app is tracked."""

    def __init__(self, account, server, bundle):
        self.account, self.bundle = account, bundle
        self.flags = login_flags(account, server)
        self.folder = self.write("a.conf", "one\ntwo\nthree\n").parent
        self.store = account.home / ".ssh-mcp/box.changes1"

    def write(self, name, content, mode=0o644):
        return self.account.write(f"app/{name}", content, mode)

    def serve(self, *flags, **options):
        return self.bundle.serve(*self.flags, *map(str, flags), **options)

    def verb(self, *args, **options):
        return self.bundle.verb(*args, *self.flags, **options)
