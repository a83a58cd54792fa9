"""Real PowerShell 7 behind an sshd whose banner says Windows."""

import contextlib

import pytest

from support.bundles import login_flags
from support.hosts import PARTS, Sshd


@pytest.fixture(scope="session")
def pwsh():
    return PARTS / "conda/powershell/pwsh"


@pytest.fixture(scope="session")
def windows_sshd(tmp_path_factory, pwsh):
    config = [
        "VersionAddendum for_Windows",
        f"SetEnv PATH={pwsh.parent}:/usr/bin:/bin"
        " POWERSHELL_TELEMETRY_OPTOUT=1 POWERSHELL_UPDATECHECK=Off",
    ]
    with contextlib.closing(Sshd(tmp_path_factory.mktemp("sshd"), *config)) as server:
        yield server


@pytest.fixture
def windows(build, account, windows_sshd):
    """`windows(*flags)` builds a bundle for that host."""
    return lambda *flags, via=windows_sshd: build(*login_flags(account, via), *flags)
