import contextlib
from pathlib import Path

import pytest

from support.booted import Booted


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """In a parallel run these tests stay in one process, so that only one machine runs."""
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker(pytest.mark.xdist_group("booted"))
            item.add_marker(pytest.mark.timeout(900))


@pytest.fixture
def booted(tmp_path_factory):
    """A machine that has just booted. A test may break it or lock itself out."""
    with contextlib.closing(Booted(tmp_path_factory.mktemp("booted"))) as machine:
        machine.resume()
        yield machine


@pytest.fixture
def admin(booted):
    return booted.new_account()
