import contextlib

import pytest

from support.bundles import Built, login_flags
from support.hosts import Account, Dropbear, Sshd
from support.relay import Relay

USE_WINE = ("test_platforms.py", "test_windows_folder.py", "test_powershell_commands.py")
# Behind the supervisor's one channel, a test sees no difference between the SSH clients unless it
# has a server or a link of its own, or is in one of these files.
SEE_THE_CARRIER = (
    "test_commands.py",
    "test_faults.py",
    "test_small_hosts.py",
    "test_properties.py",
    "test_records.py",
)
OWN_LINKS = {"new_sshd", "new_relay", "dropbear"}


def pytest_addoption(parser):
    parser.addoption("--via", choices=["paramiko", "ssh"], help="the SSH client that bundles use")


def pytest_configure(config):
    config.addinivalue_line("markers", "carrier: tests/run runs it again with --via ssh")


def sees_the_carrier(item):
    if "build" not in item.fixturenames:  # only a built bundle takes --via
        return False
    if item.path.parent.name == "commands":
        return item.path.name in SEE_THE_CARRIER or not OWN_LINKS.isdisjoint(item.fixturenames)
    return item.path.parent.name == "tools"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """In a parallel run, tests that share /tmp/claude or the Wine prefix stay in one process."""
    for item in items:
        if sees_the_carrier(item):
            item.add_marker(pytest.mark.carrier)
        if item.path.parent.name == "sandbox":
            item.add_marker(pytest.mark.xdist_group("srt"))
        elif item.path.name in USE_WINE:
            item.add_marker(pytest.mark.xdist_group("wine"))


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture
def cleanup():
    """`cleanup(thing)` returns the thing and closes it after the test."""
    with contextlib.ExitStack() as stack:
        yield lambda thing: stack.enter_context(contextlib.closing(thing))


@pytest.fixture
def new_account(cleanup, tmp_path):
    return lambda shell="/bin/bash": cleanup(Account(tmp_path, shell))


@pytest.fixture
def new_sshd(cleanup, tmp_path_factory):
    return lambda *config, **how: cleanup(Sshd(tmp_path_factory.mktemp("sshd"), *config, **how))


@pytest.fixture
def new_relay(cleanup):
    return lambda server, **options: cleanup(Relay(server.port, **options))


@pytest.fixture
def account(new_account):
    return new_account()


@pytest.fixture(scope="session")
def sshd(tmp_path_factory):
    with contextlib.closing(Sshd(tmp_path_factory.mktemp("sshd"))) as server:
        yield server


@pytest.fixture(scope="session")
def dropbear(tmp_path_factory):
    with contextlib.closing(Dropbear(tmp_path_factory.mktemp("dropbear"))) as server:
        yield server


@pytest.fixture(scope="session")
def build(tmp_path_factory, pytestconfig):
    """`build(*flags, name="box")` runs the builder."""
    cache = tmp_path_factory.mktemp("cache")
    via = pytestconfig.getoption("via")
    return lambda *flags, **options: Built(
        tmp_path_factory.mktemp("bundle"), cache, *map(str, flags), via=via, **options
    )


@pytest.fixture
def bundle_for(build, account, sshd):
    """`bundle_for(*flags)` builds a bundle that logs in to `account` on `sshd`."""
    return lambda *flags, **options: build(*login_flags(account, sshd), *flags, **options)
