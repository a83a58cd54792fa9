import os
import random
import shutil
import signal
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="inotify is Linux's")
AT_THE_LIMIT = """
import sys
from ssh_mcp_server.remote.loop import Loop
from ssh_mcp_server.remote.sandbox.watch import Watch
with open("/proc/sys/user/max_inotify_watches", "w") as limit:  # of this namespace alone
    limit.write("20")
watch = Watch(Loop(), lambda: None)
watch.add_path(sys.argv[1], "hidden", "**/key")
watch.catch_up(60)
print(watch.changed, watch.failure.detail)
"""


@pytest.fixture
def loop():
    from ssh_mcp_server.remote.loop import Loop

    handler = signal.getsignal(signal.SIGCHLD)
    yield Loop()
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGCHLD, handler)


@pytest.mark.quick
@pytest.mark.parametrize("pattern", ["**/key", "*/key", "a/**/k*", "?/[ab]/key"])
def test_every_new_match_is_noticed_and_little_else(loop, tmp_path, pattern):
    from ssh_mcp_server.remote.sandbox.watch import Watch

    chance, noticed, needless = random.Random(pattern), 0, 0

    def somewhere():
        return tmp_path.joinpath(*chance.choices("abc", k=chance.randint(1, 3)))

    def change():
        folder, other, kind = somewhere(), somewhere(), chance.random()
        if kind < 0.5:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / chance.choice(["key", "other", "other"])).touch()
        elif kind < 0.7:
            shutil.rmtree(folder, ignore_errors=True)
        elif folder.exists() and not other.exists() and not other.is_relative_to(folder):
            os.renames(folder, other)

    (tmp_path / "stays").touch()
    watch = Watch(loop, lambda: None)
    watch.add_path(str(tmp_path), "hidden", pattern)
    watch.catch_up(60)
    for _ in range(200):
        before = set(tmp_path.glob(pattern))
        change()
        assert watch.catch_up(60)
        if set(tmp_path.glob(pattern)) - before:
            assert watch.changed
            noticed += 1
        elif watch.changed:
            needless += 1
        watch.changed.clear()
    watch.close()
    assert noticed > 3 * needless


def test_a_tree_that_cannot_be_watched_is_not_taken_as_unchanged(tmp_path):
    for number in range(30):
        (tmp_path / str(number)).mkdir()
    argv = ["unshare", "--map-root-user", sys.executable, "-c", AT_THE_LIMIT, tmp_path]
    said = subprocess.run(argv, capture_output=True, text=True, check=True).stdout
    assert said.startswith("{'hidden'}") and "fs.inotify.max_user_watches" in said
