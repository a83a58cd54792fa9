"""The audit log, the log and `check`."""

import json
import stat

import pytest

from support.bundles import login_flags
from support.hosts import free_port

pytestmark = pytest.mark.anyio


async def test_each_call_leaves_one_line_without_secrets_or_output(bundle_for, tmp_path):
    audit, log = tmp_path / "new/audit.jsonl", tmp_path / "log"
    bundle = bundle_for("--audit-log", audit, "--log-file", log, "--log-level", "debug")
    async with bundle.serve(env={"MCP_BOX_PASSPHRASE": 'planted"é'}) as box:
        await box.text("echo 'planted\"é' out$((6*7))\nexit 3")
        await box.error("vim")
        await box.error("sleep 9", timeout=1)
    lines = map(json.loads, audit.read_text().splitlines())
    ran, refused, killed = (line for line in lines if line["format"] == 1)
    assert ran["command"] == "echo '***' out$((6*7))\nexit 3"
    assert (ran["host"], ran["verdict"], ran["exit_code"]) == ("127.0.0.1", "allowed", 3)
    assert ran["time"].endswith("+00:00") and ran["duration_ms"] >= 0
    assert (refused["verdict"], refused["rule"]) == ("refused", "interactive")
    assert killed["outcome"] == "timeout"
    assert "exited" in log.read_text()
    for file in (audit, log):
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
        assert "planted" not in file.read_text() and "out42" not in file.read_text()


@pytest.mark.parametrize("path", ["/dev/full", "/dev/null/log", "/tmp"])
async def test_nothing_runs_unrecorded(bundle_for, account, path):
    async with bundle_for("--audit-log", path).serve() as box:
        assert "audit log" in await box.error("touch ran")
    assert not (account.home / "ran").exists()


async def test_a_failed_call_says_what_check_would(bundle_for):
    async with bundle_for().serve("--user", "nobody") as box:
        text = await box.error("true")
        assert "was reached as nobody@" in text and "its host key is ssh-ed" in text


def steps(checked):
    return [" ".join(line[:15].split()) for line in checked.stdout.splitlines()]


def test_check_prints_each_step(bundle_for):
    checked = bundle_for("--wrapper", "nice").verb("check")
    passed = [step.removeprefix("ok ") for step in steps(checked) if step != "note"]
    assert passed == ["settings", "route", "host key", "login", "shell", "wrapper", "latency"]
    assert checked.returncode == 0


def test_check_names_the_step_that_fails(build, account, sshd):
    bundle = build(*login_flags(account, sshd))
    for flags, step in [
        (["--timeout", "soon"], "settings"),
        (["--port", free_port()], "route"),
        (["--host-key", "SHA256:" + "A" * 43], "host key"),
        (["--user", "nobody"], "login"),
        (["--cwd", "/nowhere"], "shell"),
        (["--wrapper", "no-such-wrapper"], "wrapper"),
    ]:
        checked = bundle.verb("check", *flags)
        assert (checked.returncode, f"FAIL {step}" in steps(checked)) == (1, True), checked.stdout
