"""What the account has for srt, and the commands that install what it lacks."""

import glob
import json
import os
import re
import shutil
import subprocess
import sys
from typing import List, Optional

from .paths import absolute, lies_in, text_of
from .remedies import (
    ALLOW_BWRAP,
    ALLOW_NAMESPACES,
    INSTALL_NODE,
    INSTALL_SRT,
    OWN_BWRAP_FOLDER,
    SRT_VERSION,
)
from .text import refusal

# The programs that srt runs, and Debian's package for each.
PACKAGES = {
    "bwrap": "bubblewrap",
    "socat": "socat",
    "rg": "ripgrep",
    "bash": "bash",
    "which": "debianutils",
}
# A login file that failed, or one for another shell, may be all that puts these on the PATH.
NODE_FOLDERS = (
    "~/.nvm/versions/node/*/bin",
    "~/.config/nvm/versions/node/*/bin",
    "~/.local/share/fnm/node-versions/*/installation/bin",
)
NPM_FOLDERS = ("~/.local/bin", "~/.npm-global/bin", "~/.npm-packages/bin", "~/.volta/bin")
XDG = {"~/.config": "XDG_CONFIG_HOME", "~/.local/share": "XDG_DATA_HOME"}
PROCESSORS = {"x86_64": "x64", "aarch64": "arm64"}
APPARMOR_RESTRICTS = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns"


class Account:
    def __init__(self, srt: str) -> None:
        """Refuses if something is missing."""
        self.home = os.path.normpath(os.path.expanduser("~"))
        if sys.platform != "linux" or not os.path.isdir(self.home):
            raise refusal(
                "The srt wrapper needs a Linux host and an account with a home folder.",
                "Choose another wrapper.",
            )
        os.chdir(self.home)
        self.folders = _program_folders()  # where srt, node or a login's programs may be found
        found = shutil.which(os.path.expanduser(srt), path=":".join(self.folders))
        node = _find_node([os.path.dirname(found), *self.folders] if found else self.folders)
        on_path = filter(os.path.isabs, os.environ["PATH"].split(":"))
        beside_node = [os.path.dirname(node)] if node else []
        self.path_of_srt = ":".join([OWN_BWRAP_FOLDER, *beside_node, *on_path])
        _refuse_lacks(self.path_of_srt, node, found)
        assert found and node
        self.srt, self.node = os.path.abspath(found), node
        self.package = _package_of(self.srt)

    def paths(self, *written: str) -> List[str]:
        """Paths that start with ~ or /, in each place where this account may keep them."""
        moved = [
            os.environ[variable] + path[len(usual) :]
            for path in written
            for usual, variable in XDG.items()
            if os.environ.get(variable) and lies_in(path, usual)
        ]
        return [absolute(path, self.home, self.home) for path in [*written, *moved]]

    def require_seccomp(self) -> None:
        """A shim's srt cannot be looked at, but the probes try a Unix socket."""
        program = f"vendor/seccomp/{PROCESSORS.get(os.uname().machine)}/apply-seccomp"
        if self.package and not os.path.exists(f"{self.package}/{program}"):
            raise refusal(
                "srt has no seccomp filter for this processor, so it cannot block Unix sockets.",
                f"Use an x64 or arm64 host; on one, repair srt with: {INSTALL_SRT}",
            )


def _refuse_lacks(path: str, node: Optional[str], srt: Optional[str]) -> None:
    """With a command for each lack, in the order to run them."""
    remedies = {}
    missing = [name for name in PACKAGES if not shutil.which(name, path=path)]
    if missing:
        packages = " ".join(PACKAGES[name] for name in missing)
        remedies[", ".join(missing)] = f"sudo apt-get install -y {packages}"
    bwrap = shutil.which("bwrap", path=path)
    if bwrap:
        tried = _run(bwrap, "--unshare-user", "--unshare-net", "--ro-bind", "/", "/", "true")
        if tried.returncode:
            remedy = ALLOW_BWRAP if text_of(APPARMOR_RESTRICTS) == "1\n" else ALLOW_NAMESPACES
            remedies[f"user namespaces ({os.fsdecode(tried.stdout).strip()})"] = remedy
    if not node:
        remedies["node (20 or later)"] = INSTALL_NODE
    if not srt:
        remedies["srt"] = INSTALL_SRT
    if remedies:
        commands = "\n  ".join(["On the host:", *remedies.values()])
        raise refusal(f"The srt sandbox lacks {', '.join(remedies)}.", commands)


def _program_folders() -> List[str]:
    folders = os.environ["PATH"].split(":")
    for pattern in NODE_FOLDERS:
        versions = glob.glob(glob.escape(os.path.expanduser("~")) + pattern[1:])
        folders += sorted(versions, key=_numbers, reverse=True)
    prefixes = re.findall(r"(?m)^prefix *= *(.*\S)", text_of(".npmrc"))
    folders += [prefix.replace("${HOME}", "~") + "/bin" for prefix in prefixes]
    folders += [*NPM_FOLDERS, "/usr/local/bin"]
    return list(dict.fromkeys(os.path.abspath(os.path.expanduser(f)) for f in folders if f))


def _find_node(folders: List[str]) -> Optional[str]:
    for folder in folders:
        node = shutil.which("node", path=folder)
        if node and re.match(rb"v([2-9]\d|\d{3})\.", _run(node, "--version").stdout):
            return os.path.abspath(node)
    return None


def _package_of(srt: str) -> Optional[str]:
    """The folder of srt's code. None for a shim, which is some other program that starts srt."""
    package = os.path.dirname(os.path.dirname(os.path.realpath(srt)))
    try:
        manifest = json.loads(text_of(f"{package}/package.json"))
    except ValueError:
        return None
    if manifest.get("name") != "@anthropic-ai/sandbox-runtime":
        return None
    if _numbers(manifest["version"]) < _numbers(SRT_VERSION):
        raise refusal(
            f"srt {manifest['version']} is older than {SRT_VERSION}.",
            f"Remove it and, on the host: {INSTALL_SRT}",
        )
    return package


def _run(*argv: str) -> "subprocess.CompletedProcess[bytes]":
    return subprocess.run(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


def _numbers(text: str) -> List[int]:
    return [int(number) for number in re.findall(r"\d+", text)]
