import pytest

from limits.scene import Scene


@pytest.fixture
def new_scene(cleanup, new_account, sshd, build):
    return lambda: cleanup(Scene(new_account(), sshd, build))


@pytest.fixture
def scene(new_scene):
    return new_scene()


@pytest.fixture(scope="session")
def unlimited(build):
    return build()
