"""The host's scan and store, in this process."""

import json
import os
import time

import pytest

from ssh_mcp_server.remote.protocol import Failure
from ssh_mcp_server.remote.tracked import archive as archives
from ssh_mcp_server.remote.tracked import scan, spans
from ssh_mcp_server.remote.tracked.sight import Sight

pytestmark = pytest.mark.quick

ALL, NO_SCAN = Sight([], [], [], []), scan.Scan(0, {})


@pytest.fixture
def archive(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "app").mkdir()
    return archives.Archive("box")


def test_a_file_that_changed_just_before_a_scan_is_read_again(archive, tmp_path):
    """On a disk that counts in seconds, a second write can leave all of its facts as they were."""
    file, roots = tmp_path / "app/file", [str(tmp_path / "app")]
    file.write_text("new")
    stale = scan.take(roots, ALL, NO_SCAN, archive)
    stale.entries[str(file)][scan.NOTE] = "=" + archive.keep(b"old")
    changed = scan.differences(stale, scan.take(roots, ALL, stale, archive))
    assert [path for path, _, _ in changed] == [str(file)]
    settled = stale._replace(began=stale.began + 2 * scan.CLOCK_STEP)
    assert scan.take(roots, ALL, settled, archive) is settled


def test_links_swapped_in_after_the_walk_are_not_followed(archive, tmp_path, monkeypatch):
    for name in ("app/folder/key", "app/file", "app/pipe", "outside/key"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    walk, app = scan.walk, tmp_path / "app"

    def walk_and_swap(*arguments):
        entries = walk(*arguments)
        for name, target in (("folder", "outside"), ("file", "outside/key")):
            (app / name).rename(tmp_path / name)
            (app / name).symlink_to(tmp_path / target)
        (app / "pipe").unlink()
        os.mkfifo(app / "pipe")
        return entries

    monkeypatch.setattr(scan, "walk", walk_and_swap)
    assert not scan.take([str(app)], ALL, NO_SCAN, archive).digests()
    assert not archive.names("contents")


def test_the_store_is_not_tracked_and_too_many_entries_are_refused(archive, tmp_path, monkeypatch):
    assert sorted(scan.walk([str(tmp_path)], ALL)) == [str(tmp_path), str(tmp_path / "app")]
    monkeypatch.setattr(scan, "MAX_ENTRIES", 1)
    with pytest.raises(Failure, match="over 1 entries"):
        scan.walk([str(tmp_path)], ALL)


def test_the_oldest_changes_go_and_take_their_contents(archive, monkeypatch):
    digests = [archive.keep(bytes([days]) * 10_000) for days in range(5)]
    for number, days in enumerate([0, 1, 2, 31]):
        row = {"before": {"sha256": digests[number]}, "after": None}
        archive.write(
            f"changes/{number:08}", json.dumps({"id": f"{number:08}", "files": [row]}).encode()
        )
        os.utime(f"{archive.folder}/changes/{number:08}", (0, time.time() - days * 86400))
    for most, staying in ((10**6, 3), (25_000, 2)):
        monkeypatch.setattr(archives, "MAX_BYTES", most)
        archive.sweep({digests[4]})
        assert [int(change["id"]) for change in archive.changes()] == list(range(staying))
        assert set(archive.names("contents")) == {*digests[:staying], digests[4]}


def test_commands_of_one_call_that_overlap_keep_the_first_state(archive, tmp_path):
    file = tmp_path / "app/file"
    about = {"id": "0000000a", "undoes": None, "title": "", "owner": None}
    about |= {"roots": [str(file.parent)], "sight": ALL}
    outer, inner = (spans.new(about | {"job": job}, 0, False) for job in "ab")
    locks = [spans.claim(archive, span["name"]) for span in (outer, inner)]
    spans.advance(archive, None, outer)
    file.write_text("half")
    spans.advance(archive, None, inner)
    file.write_text("half and the rest")
    spans.advance(archive, inner, None)
    [row] = spans.advance(archive, outer, None)["files"]
    assert row["before"] is None and archive.content(row["after"]["sha256"]) == b"half and the rest"
    for lock in locks:
        os.close(lock)
