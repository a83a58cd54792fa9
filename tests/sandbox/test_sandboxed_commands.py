import re
import shutil

import pytest

from support.hosts import NPM_BIN, wait_until

pytestmark = pytest.mark.anyio


async def test_ordinary_work_runs_inside(host):
    host.outside("git init -q work/repo")
    async with host.serve("--wrapper", "srt timeout 30 nice -n 7") as box:
        command = """cat > "it's" && git add -A && git status -s && nice && echo -c $SANDBOX_RUNTIME
            echo kept > "$(mktemp)"; exit 7"""
        said = await box.text(command, cwd="work/repo", stdin="a\n")
        assert said == "A  it's\n7\n-c 1\n[exit 7]"
        assert (host.home / "work/repo/it's").read_text() == "a\n"
        quotes = "'\"'\"'" * 20_000
        assert await box.text(f"cat $TMPDIR/*; echo '{quotes}' | wc -c") == "kept\n20001\n[exit 0]"
        assert await box.text("kill -TERM $$") == "[exit 143]"
        assert "Cannot enter the folder" in await box.error("true", cwd="gone")


async def test_a_timeout_and_a_commands_end_leave_nothing_running(host):
    async with host.serve() as box:
        assert "timed out" in await box.error("setsid sleep 771 & sleep 772", timeout=1)
        assert await box.text("nohup sleep 773 >/dev/null 2>&1 &") == "[exit 0]"
        wait_until(lambda: not host.account.processes("sleep 77"))
    wait_until(lambda: not host.account.processes("srt"))


async def test_a_background_job_is_sandboxed_and_outlives_its_client(host):
    wait = "until [ -e work/go ]; do sleep 0.05; done; touch leak; ls ~/.ssh-mcp/box; exit 3"
    async with host.serve() as box:
        job, other = [
            re.search(r'job: "(\w+)"', await box.text(command, background=True))[1]
            for command in (wait, "sleep 774")
        ]
    host.write("work/go", "")
    async with host.serve() as box:
        said = await box.text(job=job)
        assert said.endswith("[exit 3]") and "Read-only" in said and "Permission denied" in said
        assert (await box.text(job=other, stop=True)).endswith("[stopped]")
    assert not (host.home / "leak").exists()
    assert not host.account.processes("sleep 774")


async def test_the_result_says_what_the_sandbox_blocked(host):
    async with host.serve() as box:
        said = await box.text("touch ~/x; curl -sS https://nowhere.invalid; echo >~/.ssh/rc")
        assert f"blocked a write. Writable: {host.home}/work, $TMPDIR" in said
        assert "blocks the network" in said and "hides secrets" in said
        assert "sandbox" not in await box.text("ls missing")


async def test_a_spare_is_used_only_while_nothing_has_changed(host):
    host.policy(denyRead=["~/secret"])
    changes = [
        ("echo one > secret", "cat secret"),
        ("echo one > new && mv new secret", "cat secret"),
        ("rm secret; mkdir secret; echo one > secret/a", "cat secret/a"),
        ("rm -r secret; mkdir secret; echo one > secret/a", "cat secret/a"),
        ("git init -q work/a", "echo > work/a/.git/hooks/x && echo one"),
        ("sed -i s/work/none/ .srt-settings.json", "touch work/b && echo one"),
    ]
    async with host.serve() as box:
        await box.text("true")
        wait_until(host.spare_is_ready)
        spare = host.account.processes("bin/srt")[0].environ()["SSH_MCP_JOB"]
        assert await box.text("echo $SSH_MCP_JOB") == f"{spare}\n[exit 0]"
        for change, attempt in changes:
            wait_until(host.spare_is_ready)
            host.outside(change)
            said = await box.text(attempt)
            assert "one\n" not in said and said.endswith("[exit 1]"), change
        host.write(".srt-settings.json", "{")
        assert "not valid JSON" in await box.error("true")


async def test_a_denied_pattern_covers_new_files(host):
    host.policy(denyRead=["~/work/**/*.pem"])
    async with host.serve() as box:
        await box.text("true")
        host.write("work/deep/a.pem", "secret")
        assert "Permission denied" in await box.text("cat work/deep/a.pem")


async def test_an_idle_bundle_lets_its_spare_go(host):
    async with host.serve("--idle-timeout", "3") as box:
        await box.text("true")
        wait_until(host.spare_is_ready)
        wait_until(lambda: not host.account.processes("srt"))


def test_srt_copied_under_a_user_prefix_works_with_home_hidden(host):
    package = (NPM_BIN / "srt").resolve().parents[1]
    prefix = host.write("tools/bin/npm", "").parents[1]
    shutil.copytree(package, prefix / "lib/node_modules/@anthropic-ai/sandbox-runtime")
    (prefix / "bin/srt").symlink_to("../lib/node_modules/@anthropic-ai/sandbox-runtime/dist/cli.js")
    (host.bin / "srt").unlink()
    host.write(".npmrc", "prefix=~/tools\n")
    host.policy(denyRead=["~"])
    assert host.verb("run", "touch work/made; ls").stdout == "tools\nwork\n"
    assert (host.home / "work/made").exists()
    host.policy(allowWrite=["~/tools/lib/node_modules/commander"])
    assert "holds code of srt" in host.verb("run", "true").stderr


async def test_nothing_runs_without_a_working_srt_and_policy(host):
    async with host.serve("--wrapper", "none") as box:
        host.policy(more={"network": {"allowedDomains": ["*"]}})
        assert "Invalid domain pattern" in await box.error("touch work/ran")
        (host.home / ".srt-settings.json").unlink()
        assert "python box.pyz sandbox" in await box.error("touch work/ran")
        host.policy()
        (host.bin / "srt").unlink()
        assert "npm install -g" in await box.error("touch work/ran")
        host.write(host.bin / "srt", "#!/bin/sh\necho broken >&2\n", 0o755)
        assert "broken" in await box.error("touch work/ran")
    assert not (host.home / "work/ran").exists()


async def test_output_through_process_substitution_arrives(host):
    async with host.serve() as box:
        for _ in range(4):
            assert await box.text("exec > >(sleep 0.03; cat); echo hello") == "hello\n[exit 0]"


async def test_a_spare_goes_after_a_minute_though_the_session_stays(host):
    async with host.serve() as box:
        await box.text("true")
        wait_until(host.spare_is_ready)
        wait_until(lambda: not host.account.processes("bwrap"), 90)
        assert await box.text("echo cold") == "cold\n[exit 0]"
