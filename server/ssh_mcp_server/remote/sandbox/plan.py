"""Checks the policy against the host, and says how to apply it. This runs in a forked child.

`wanted` is what the client's settings say: `srt`, `cwd`, `folders`, `usual_folder` and `domains`.
"""

import contextlib
import glob
import os
from typing import List, Optional

from ..protocol import Message
from . import ports
from .account import Account
from .folder import Private, private_folders
from .guarded import find_guarded
from .paths import POLICY, absolute, lies_in, read_policy, steps
from .places import Places
from .policy import Policy
from .protection import Protection
from .text import refusal
from .watch import stamp_of

GUARDED_DEPTH = 3  # srt's default for mandatoryDenySearchDepth
# Where these programs would write in the home, which is read-only.
CACHES = {"XDG_CACHE_HOME": "", "npm_config_cache": "/npm", "GOMODCACHE": "/go"}


def make(wanted: Message, read_only: bool) -> Message:
    """Two plans with equal `sandbox` parts can share a sandbox. `basis` is what this one was
    checked against, and `view` is what the client needs for its hints."""
    policy_stamp, content = stamp_of(POLICY), read_policy()
    account, private = Account(wanted["srt"]), private_folders()
    for folder in account.paths("~/.ssh", "~/.ssh-mcp"):  # srt hides only what exists
        with contextlib.suppress(OSError):
            os.mkdir(folder, 0o700)
    policy = parse(content, account, wanted)
    if content is None:
        policy = policy.extended(wanted, "The allow_write setting cannot be used: ")
    if not policy.get("seccomp.applyPath"):
        account.require_seccomp()
    places = Places(account, policy)
    protection = Protection(account, policy, places, private)
    listed = [entry.path for entry in policy.listed("allowWrite")]
    if content is None and not read_only and not all(map(os.path.exists, listed)):
        make_writable(listed, "Correct the allow_write setting.")
        protection = Protection(account, policy, places, private)
    for folder in protection.pinned:
        _make_folder(folder)

    depth = policy.get("mandatoryDenySearchDepth")
    depth = min(depth, 10) if isinstance(depth, int) and depth > 0 else GUARDED_DEPTH
    roots = [] if read_only else protection.writable
    guarded = protection.to_guard(find_guarded(roots, depth, os.path.dirname(private.run)))
    # A repository that loses these may have been removed, and then needs no guarding.
    objects = [f"{os.path.dirname(path)}/objects" for path in guarded if path.endswith("/hooks")]
    return {
        "sandbox": _sandbox(account, policy, protection, private, guarded, read_only),
        "programs": [*map(os.path.dirname, [account.srt, account.node]), *account.folders],
        "basis": {
            "policy_stamp": policy_stamp,
            "contents": places.contents,
            "stamp": places.stamp,
            "names": [*places.names, *objects],
            "roots": roots,
            "depth": depth,
        },
        "view": {
            "home": account.home,
            "is_default": content is None,
            "read_only": read_only,
            "listed": listed,
            "writable": protection.writable,
            "hidden": protection.hidden,
            "domains": policy.domains("allowedDomains"),
            "denied_domains": policy.domains("deniedDomains"),
            "never_in": list(places.whole),
            "never": [folder for folder in places.above if not lies_in(folder, *places.whole)],
        },
    }


def parse(content: Optional[bytes], account: Account, wanted: Message) -> Policy:
    """An empty policy if the host has none."""
    base = absolute(wanted["cwd"], account.home, account.home)
    return Policy(b"{}" if content is None else content, account.home, base)


def make_writable(folders: List[str], fix: str) -> None:
    for folder in folders:
        try:
            if not os.path.exists(folder):
                os.makedirs(folder)
        except OSError as error:
            raise refusal(f"{folder} cannot be made on the host: {error.strerror}.", fix) from None


def _make_folder(path: str) -> None:
    with contextlib.suppress(OSError):
        os.makedirs(path, 0o700)
    if os.path.islink(path) or not os.path.isdir(path):
        fix = "Remove what is there, and check that the disk has room."
        raise refusal(f"srt needs {path} as a folder.", fix)


def _sandbox(
    account: Account,
    policy: Policy,
    protection: Protection,
    private: Private,
    guarded: List[str],
    read_only: bool,
) -> Message:
    copies = glob.glob(glob.escape(os.path.expanduser(POLICY)) + "?*")
    copies = sorted(filter(os.path.isfile, copies))
    plain = [entry.path for entry in policy.entries if not entry.is_pattern] + protection.hidden
    mounted = {
        *steps(way for path, way in protection.ways.items() if path in plain),
        *protection.hidden,
        *guarded,
        *copies,
        *private,
    }
    patterns = [entry.base_and_pattern for entry in policy.entries if entry.is_pattern]
    credentials = [item for item in policy.items("credentials.envVars") if isinstance(item, dict)]
    relays, own_names = ports.routes(policy)
    # srt's own list also has the private networks, which only its proxy can reach.
    variables = dict.fromkeys(["NO_PROXY", "no_proxy"], ",".join(own_names))
    # A sandbox's /dev/shm is its own, and goes with it.
    variables["TMPDIR"] = "/dev/shm" if read_only else private.tmp
    cache = "/dev/shm/cache" if read_only else private.cache
    variables.update((name, cache + folder) for name, folder in CACHES.items())
    return {
        "srt": account.srt,
        "path_of_srt": account.path_of_srt,
        "private": private._asdict(),
        "read_only": read_only,
        "settings": protection.settings(guarded, copies, read_only),
        "hidden": protection.hidden,
        "guarded": guarded,
        "mounts": [*((path, "") for path in sorted(mounted)), *patterns],
        "withheld": [item.get("name") for item in credentials],
        "masked": [item.get("name") for item in credentials if item.get("mode") == "mask"],
        "relays": relays,
        "variables": variables,
    }
