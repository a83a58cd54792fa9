from pathlib import Path

import pytest

from support.tracking import Project


@pytest.fixture(scope="session")
def bundle(build):
    return build("--track", "app")


@pytest.fixture
def project(account, sshd, bundle):
    return Project(account, sshd, bundle)


@pytest.fixture
def grant_sudo(account):
    rule = Path("/etc/sudoers.d", account.name)
    yield lambda tag: rule.write_text(f"{account.name} ALL=(ALL) {tag} ALL\n")
    rule.unlink(missing_ok=True)
