"""The keychain from inside a built bundle: GNOME Keyring on a private bus, and Wine's vault."""

import subprocess

import pytest

from support.bundles import BARE_PYTHON
from support.hosts import sh, wait_until
from support.wine import on_windows, wine

INSIDE = """
import contextlib, io, runpy, sys
archive, sys.argv[1:] = sys.argv[1], ["--version"]
with contextlib.suppress(SystemExit), contextlib.redirect_stdout(io.StringIO()):
    runpy.run_path(archive, run_name="__main__")
from dataclasses import replace
from ssh_mcp_server.records.secrets import Secrets
from ssh_mcp_server.settings import Settings, values
box = Settings("box", host="one", user="me")
"""
STORE = INSIDE + 'Secrets(box).store("sudo_password", "s\\xe9cret")'
READ = f"""{INSIDE}
jump = (values.Hop("bastion"),)
for change in [dict(host="two"), dict(user="you"), dict(port=2), dict(name="b"), dict(jump=jump)]:
    assert Secrets(replace(box, **change)).read("sudo_password") is None
assert Secrets(box).read("password") is None and Secrets(box).has("sudo_password")
assert Secrets(box, dict(MCP_BOX_SUDO_PASSWORD="set")).read("sudo_password") == "set"
assert "keyring" not in sys.modules
print(ascii(Secrets(box).read("sudo_password")), Secrets(box).mask("a s\\xe9cret"))
Secrets(box).forget("sudo_password")
assert not Secrets(box).has("sudo_password")
"""


def inside(bundle, program, **env):
    argv = [*BARE_PYTHON, "-c", program, bundle.pyz]
    return subprocess.run(argv, env=bundle.env | env, capture_output=True, text=True)


def files_with(folder, text):
    files = [file for file in folder.rglob("*") if file.is_file()]
    return [file for file in files if text.encode() in file.read_bytes()]


@pytest.fixture
def desktop(tmp_path):
    """The runtime folder of a desktop whose keyring is unlocked."""
    bus = f"unix:path={tmp_path}/bus"
    env = {"HOME": tmp_path, "XDG_RUNTIME_DIR": tmp_path, "DBUS_SESSION_BUS_ADDRESS": bus}
    quiet = {"env": env, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    daemons = [subprocess.Popen(["dbus-daemon", "--session", f"--address={bus}"], **quiet)]
    try:
        wait_until((tmp_path / "bus").exists)
        keyring = ["gnome-keyring-daemon", "--foreground", "--unlock", "--components=secrets"]
        daemons.append(subprocess.Popen(keyring, stdin=subprocess.PIPE, **quiet))
        with daemons[1].stdin as password:
            password.write(b"login password")
        names = ["--print-reply", "--dest=org.freedesktop.DBus", "/"]
        names.append("org.freedesktop.DBus.ListNames")
        wait_until(lambda: "freedesktop.secrets" in sh("dbus-send", "--session", *names, env=env))
        yield str(tmp_path)
    finally:
        for daemon in reversed(daemons):
            daemon.terminate()
            daemon.wait()


def test_a_secret_is_kept_for_one_bundle_user_and_host(build, desktop):
    bundle = build()
    stored = inside(bundle, STORE, XDG_RUNTIME_DIR=desktop)  # as a client starts it: no bus named
    assert stored.returncode == 0, stored.stderr
    assert files_with(bundle.home, "cret") == []
    elsewhere = inside(bundle, READ, XDG_RUNTIME_DIR=str(bundle.home))
    assert "No system keychain" in elsewhere.stderr and "BOX_SUDO_PASSWORD" in elsewhere.stderr
    read = inside(bundle, READ, XDG_RUNTIME_DIR=desktop)
    assert (read.stdout, read.stderr) == ("'s\\xe9cret' a ***\n", "")


def test_with_no_keychain_nothing_is_stored(build):
    bundle = build()
    other = {"PYTHON_KEYRING_BACKEND": "keyring.backends.null.Keyring"}
    stored = inside(bundle, STORE, XDG_RUNTIME_DIR=str(bundle.home), **other)
    assert "No system keychain" in stored.stderr
    assert files_with(bundle.home, "") == []


def test_windows_keeps_it_in_the_credential_manager(build, tmp_path):
    pyz, home = on_windows(build("--platform", "windows-x64").pyz), on_windows(tmp_path)
    at_home = f"import os; os.environ['USERPROFILE'] = {home!r}\n"
    stored, read = wine("-c", at_home + STORE, pyz), wine("-c", at_home + READ, pyz)
    assert (stored.stderr, read.stderr) == (b"", b"")
    assert read.stdout == b"'s\\xe9cret' a ***\r\n"
