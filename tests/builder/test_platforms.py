"""Windows runs under Wine. For the other platforms the native files are inspected."""

import json
import os
import shutil
import struct

import platformdirs
import pytest
from mcp import Client, StdioServerParameters
from uv import find_uv_bin

from ssh_mcp_build.platforms import PYTHONS, TRIPLES
from ssh_mcp_templates.start import this_platform
from support.building import ROOT, about, library_files, member, run_builder
from support.bundles import BARE_PYTHON
from support.hosts import sh
from support.wine import WINE, on_windows, wine

NATIVE = ["_cffi_backend", "bcrypt/", "cryptography/", "nacl/", "pydantic_core/"]
MACHINES = {
    0x8664: "windows-x64",
    0xAA64: "windows-arm64",
    0x1000007: "macos-x64",
    0x100000C: "macos-arm64",
    62: "linux-x64",
    183: "linux-arm64",
}


def platforms_of(binary):
    def at(layout, offset):
        return struct.unpack_from(layout, binary, offset)[0]

    if binary.startswith(b"MZ"):
        return {MACHINES[at("<H", at("<I", 60) + 4)]}
    if binary.startswith(b"\x7fELF"):
        return {MACHINES[at("<H", 18)]}
    if binary.startswith(b"\xca\xfe\xba\xbe"):  # a universal Mach-O
        return {MACHINES[at(">I", 8 + 20 * n)] for n in range(at(">I", 4))}
    return {MACHINES[at("<I", 4)]}


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("platforms")
    for args in (["box"], ["everywhere", "--platform", "all"]):
        done = run_builder(*args, cwd=folder)
        assert done.returncode == 0, done.stderr
    yield folder / "dist"
    shutil.rmtree(folder)


@pytest.fixture
def windows_login(account, sshd, tmp_path):
    key = shutil.copy(account.key, tmp_path / "Zoë's key")
    return [
        *("--host", f"{account.name}@127.0.0.1:{sshd.port}", "--key", on_windows(key)),
        *("--known-hosts", on_windows(tmp_path / "known_hosts")),
    ]


def test_the_default_covers_three_systems_in_60_mb(dist):
    carried = about(dist / "box.pyz")["libraries"]
    assert len(carried) == 3 and carried.keys() > {"windows-x64", "macos-arm64"}
    assert all(list(layers) == ["3.11", "3.12", "3.13", "3.14"] for layers in carried.values())
    assert (dist / "box.mcpb").stat().st_size <= 60_000_000
    manifest = json.loads(member(dist / "box.mcpb", "manifest.json"))
    assert manifest["compatibility"] == {"platforms": ["darwin", "linux", "win32"]}


@pytest.mark.parametrize("platform", TRIPLES)
def test_each_native_file_is_there_for_the_right_processor(dist, platform):
    for python in PYTHONS:
        files = library_files(dist / "everywhere.pyz", platform, python)
        native = [name for name in files if name.endswith((".so", ".pyd", ".dll", ".dylib"))]
        assert [name for name in native if platform not in platforms_of(files[name])] == []
        for package in NATIVE:
            [name] = [name for name in native if name.startswith(package)]
            is_stable_abi = ".abi3." in name or name.count(".") == 1
            assert is_stable_abi or python.replace(".", "") in name
        assert ("win32/win32job.pyd" in files) == platform.startswith("windows")


def test_windows_runs_a_command_with_a_key_at_a_windows_path(dist, windows_login):
    done = wine(on_windows(dist / "box.pyz"), "run", *windows_login, "echo é; exit 3")
    assert (done.stdout, done.returncode) == ("é\n".encode(), 3), done.stderr


@pytest.mark.anyio
async def test_windows_serves_from_what_install_wrote(dist, windows_login, account, tmp_path):
    pyz, config = on_windows(dist / "box.pyz"), tmp_path / "claude_desktop_config.json"
    place = ["claude-desktop", "--config", on_windows(config)]
    done = wine(pyz, "install", *place, *windows_login)
    assert done.returncode == 0, done.stderr
    entry = json.loads(config.read_text())["mcpServers"]["box"]
    # Under Wine, Python cannot start with a plain file as its stderr.
    args = ["-c", 'exec wine "$@" 2> >(cat >&2)', "wine", entry["command"], *entry["args"]]
    server = StdioServerParameters(command="bash", args=args, env=WINE)
    try:
        async with Client(server) as client:
            result = await client.call_tool("box", {"command": "whoami"})
    finally:
        wine(pyz, "uninstall", *place)
    lines = result.content[0].text.splitlines()
    assert (lines[0], lines[-1]) == (account.name, "[exit 0]")
    assert json.loads(config.read_text()) == {"mcpServers": {}}


def test_windows_can_import_all_that_runs_on_the_client(dist):
    program = f"""
import atexit, importlib, pkgutil, runpy, sys
@atexit.register
def import_all():
    import ssh_mcp_server as server
    for module in pkgutil.walk_packages(server.__path__, "ssh_mcp_server."):
        if ".remote." not in module.name:
            print(importlib.import_module(module.name).__name__)
sys.argv[1:] = ["--version"]
runpy.run_path({on_windows(dist / "box.pyz")!r}, run_name="__main__")
"""
    done = wine("-c", program)
    assert done.stderr == b"" and b"ssh_mcp_server.verbs.run" in done.stdout


def test_windows_clears_no_code_that_a_running_bundle_holds(dist, tmp_path):
    held, unused = (f"server-{digit * 16}" for digit in "01")
    program = f"""
import pathlib, sys
sys.path.append({on_windows(dist / "box.pyz")!r})
sys.path.append({on_windows(ROOT / "server/ssh_mcp_server/clients")!r})
import _start, unpacked
runtime = pathlib.Path({on_windows(tmp_path)!r})
assert _start._hold(runtime / {held!r})
unpacked.clear(runtime)
"""
    for layer in (held, unused):
        (tmp_path / layer).mkdir()
        (tmp_path / layer / "in-use").touch()
    done = wine("-B", "-c", program)
    assert (done.stderr, os.listdir(tmp_path)) == (b"", [held])


def test_the_builder_runs_on_windows_and_its_bundle_runs_here(dist, tmp_path, monkeypatch):
    # It gets this machine's libraries, because uv's downloads sometimes hang under Wine 8.
    cache = platformdirs.user_cache_path("ssh-mcp-build")
    shutil.copytree(cache, tmp_path / "local/ssh-mcp-build/Cache")
    monkeypatch.setenv("WIN_PD_OVERRIDE_LOCAL_APPDATA", on_windows(tmp_path / "local"))
    target = ["--target", tmp_path / "site", "--python-platform", TRIPLES["windows-x64"]]
    sh(find_uv_bin(), "pip", "install", *target, "--python-version", "3.12", ROOT)
    program = f"import sys; sys.path.insert(0, {on_windows(tmp_path / 'site')!r})\n"
    program += "from ssh_mcp_build.cli import main; main()"
    flags = ["--platform", this_platform(), "--out", on_windows(tmp_path), "--cwd", "~/%OS%"]
    done = wine("-c", program, "box", *flags)
    assert done.returncode == 0 and b"Fetching" not in done.stderr, done.stderr
    assert " ~/%OS% " in sh(*BARE_PYTHON, tmp_path / "box.pyz", "config", env={"HOME": tmp_path})
