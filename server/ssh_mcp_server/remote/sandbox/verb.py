"""The host's half of the `sandbox` verb: adds to the policy's file. This runs in a forked child."""

import os
import shutil
import time
from typing import Optional

from ..protocol import Message
from . import plan
from .account import Account
from .folder import private_folders
from .paths import POLICY, read_policy
from .places import Places
from .policy import SECRETS
from .protection import Protection
from .text import refusal


def extend_policy(wanted: Message) -> Message:
    """`wanted` is as for a plan, and also has the paths to keep `hidden`."""
    content, account, private = read_policy(), Account(wanted["srt"]), private_folders()
    old = plan.parse(content, account, wanted)
    places = Places(account, old)
    Protection(account, old, places, private)  # which names the file's own faults by line
    new = old.extended(wanted, "")
    Protection(account, new, places, private)
    writable = new.listed("allowWrite")
    plan.make_writable(
        [e.path for e in writable if e.written in wanted["folders"] or e not in old.entries],
        "Give a folder on the host, and quote a ~ so that your own shell leaves it alone.",
    )
    is_changed = new.data != old.data
    return {
        "programs": [account.srt, account.node],
        "is_changed": is_changed,
        "backup": _write(new.content, content) if is_changed else None,
        "writable": [entry.path for entry in writable],
        "domains": new.domains("allowedDomains"),
        "hidden": [entry.path for entry in new.listed("denyRead") if entry.written not in SECRETS],
    }


def _write(new: bytes, old: Optional[bytes]) -> Optional[str]:
    """Returns the path of the old policy's backup."""
    if read_policy() != old:
        raise refusal(f"{POLICY} changed meanwhile.", "Try again.")
    os.umask(0o077)
    path, backup = os.path.expanduser(POLICY), None
    try:
        if old is not None:
            stem = path + time.strftime(".%Y%m%d-%H%M%S")
            while os.path.lexists(f"{stem}.bak"):
                stem += "+"
            backup = shutil.copyfile(path, f"{stem}.bak")
        # In place: a new file would not be hidden from the sandboxes that are running.
        with open(path, "wb") as file:
            file.write(new)
    except OSError as error:
        fix = f"If it was cut short, restore it from {backup}." if backup else ""
        raise refusal(f"{POLICY} cannot be written: {error.strerror}.", fix) from None
    return backup
