import contextlib
import json
import shutil
from pathlib import Path

import psutil
import pytest

from support.bundles import login_flags
from support.hosts import NODE, NPM_BIN, sh


def _parent_name(process):
    with contextlib.suppress(psutil.NoSuchProcess, AttributeError):  # either may have ended
        return process.parent().name()


class Host:
    """An account with srt under nvm, where no non-interactive PATH leads, and a work folder."""

    def __init__(self, account, sshd, bundle):
        self.account, self.bundle = account, bundle
        self.home, self.write = account.home, account.write
        self.flags = login_flags(account, sshd)
        self.bin = self.write(".nvm/versions/node/v22.12.0/bin/npm", "").parent
        (self.bin / "node").symlink_to(NODE)
        (self.bin / "srt").symlink_to(NPM_BIN / "srt")
        self.write("work/notes", "")
        self.policy()

    def policy(self, **filesystem):
        more = filesystem.pop("more", {})
        policy = {"filesystem": {"allowWrite": ["~/work"], **filesystem}, **more}
        return self.write(".srt-settings.json", json.dumps(policy, indent=2))

    def outside(self, command):
        return sh("runuser", "-u", self.account.name, "--", "sh", "-c", command, cwd=self.home)

    def serve(self, *flags):
        return self.bundle.serve(*self.flags, *flags)

    def verb(self, *args):
        return self.bundle.verb(*args, *self.flags)

    def sandboxes(self):
        """The inner process of each."""
        return [
            process
            for process in self.account.processes("ssh-mcp")
            if process.info["cmdline"][0] == "ssh-mcp" and _parent_name(process) == "apply-seccomp"
        ]

    def fake_srt(self, script):
        (self.bin / "srt").unlink()
        self.write(self.bin / "srt", script, 0o755)


@pytest.fixture(scope="session")
def bundle(build):
    return build("--wrapper", "srt")


@pytest.fixture
def host(account, sshd, bundle):
    yield Host(account, sshd, bundle)
    usual = Path(f"/tmp/ssh-mcp-{account.uid}")
    for folder in [usual, *usual.parent.glob(f"{usual.name}.*")]:
        shutil.rmtree(folder, ignore_errors=True)
