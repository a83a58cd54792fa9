import shutil

import pytest

from support.bundles import job_id
from support.hosts import NPM_BIN, PARTS, wait_until

pytestmark = pytest.mark.anyio


async def test_ordinary_work_runs_inside(host):
    host.outside("git init -q work/repo")
    async with host.serve("--wrapper", "srt timeout 30 nice -n 7") as box:
        command = """cat > "it's" && git add -A && git status -s && nice && echo -c $SANDBOX_RUNTIME
            echo kept > "$(mktemp)"; exit 7"""
        said = await box.text(command, cwd="work/repo", stdin="a\n")
        assert said == "A  it's\n7\n-c 1\n[exit 7]"
        assert (host.home / "work/repo/it's").read_text() == "a\n"
        assert "Cannot enter the folder" in await box.error("true", cwd="gone")


async def test_commands_behave_as_they_do_outside(host):
    async with host.serve() as box:
        quotes = "'\"'\"'" * 20_000
        assert await box.text(f"echo '{quotes}' | wc -c") == "20001\n[exit 0]"
        assert await box.text("kill -TERM $$") == "[exit 143]"
        assert await box.text("wc -c", stdin="x" * 3_000_000) == "3000000\n[exit 0]"
        assert await box.text("pgrep -f 'pytho[n]'; pkill -9 python") == "[exit 1]"
        assert "Cannot enter the folder" in await box.error("true", cwd="gone")
        assert await box.text("exec > >(sleep 0.03; cat); echo hello") == "hello\n[exit 0]"
        await box.text("seq 2000000 | tee >(gzip > work/a.gz) | tail -n 1")
        wait_until(lambda: host.outside("zcat work/a.gz | tail -n 1") == "2000000\n")
        assert len(host.sandboxes()) == 1


async def test_a_terminal_works_inside(host):
    async with host.serve() as box:
        said = await box.text("read -p 'Name? ' a </dev/tty; echo hi $a; cat", terminal=True)
        assert "Name?" in said and "waiting for input" in said
        assert "hi you" in await box.text(job=job_id(said), stdin="you\n")
        assert (await box.text(job=job_id(said), stdin="\x03")).endswith("[exit 130]")


async def test_only_the_path_the_locale_and_paths_enter(host):
    host.write("jdk/bin/java", "#!/bin/sh\necho java\n", 0o755)
    lines = "JAVA_HOME=~/jdk PATH=~/jdk/bin:$PATH LANG=C.UTF-8 TOKEN=s3cret KEY=/s3cret+b64"
    host.write(".bashrc", f"export {lines} HTTPS_PROXY=http://me:s3cret@127.0.0.1:1\n")
    async with host.serve() as box:
        said = await box.text("java; echo $JAVA_HOME $LANG; grep -s s3cre[t] /proc/*/environ")
    assert said == f"java\n{host.home}/jdk C.UTF-8\n[exit 2]"


async def test_a_background_job_is_sandboxed_and_outlives_its_client(host):
    wait = "until [ -e work/go ]; do sleep 0.05; done; touch leak; ls ~/.ssh-mcp/box.2; exit 3"
    async with host.serve() as box:
        job, other = [job_id(await box.text(c, background=True)) for c in (wait, "sleep 774")]
    host.write("work/go", "")
    async with host.serve() as box:
        said = await box.text(job=job)
        assert said.endswith("[exit 3]") and "Read-only" in said and "Permission denied" in said
        assert (await box.text(job=other, stop=True)).endswith("[stopped]")
    assert not (host.home / "leak").exists()
    wait_until(lambda: not host.account.processes("sleep 774") + host.account.processes("srt"))


async def test_the_read_tool_can_write_nothing(host):
    # The guard takes this for the real cat, so only the kernel can stop it.
    places = "~/work/notes ~/work/new ~/.npm/_logs/a /tmp/ssh-mcp-$(id -u)/tmp/a"
    write = f"for f in {places}; do touch $f 2>/dev/null && echo $f; done; chmod 0 ~/work/notes"
    host.write("bin/cat", f'#!/bin/sh\n{write}\n/bin/cat "$@"\n', 0o755)
    host.write(".npm/_logs/old", "")
    async with host.serve() as box:
        await box.text("echo text > work/notes")
    host.policy(denyRead=["~"], allowRead=["~/bin"])
    async with host.serve("--tools", "read") as box:
        hidden = (await box.call("read", command="cat work/notes")).content[0].text
        host.policy()
        said = (await box.call("read", command="cat work/notes")).content[0].text
    assert "text\n" in hidden
    assert said.startswith("text\n[stderr]\nchmod:") and "This tool can write nothing" in said


def test_it_works_on_the_oldest_python_in_the_c_locale(host):
    host.write(".bashrc", f"PATH={PARTS}/python3.6/bin:$PATH; export LC_ALL=C\n")
    host.write("wörk/geheim", "secret")
    host.outside("git init -q wörk/ä")
    done = host.verb("sandbox", "--allow-write", "~/wörk", "--deny-read", "~/wörk/**/geheim")
    assert done.returncode == 0, done.stdout + done.stderr
    ran = host.verb("run", "python3 -V; cd wörk; cat geheim; touch ä/.git/hooks/a; touch é; ls é")
    assert ran.stdout.startswith("Python 3.6") and ran.stdout.endswith("\né\n")
    assert "Permission denied" in ran.stderr and "Read-only" in ran.stderr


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
        host.policy()
        host.fake_srt("#!/bin/sh\necho broken >&2\n")
        assert "srt did not start: broken" in await box.error("touch work/ran")
        (host.bin / "srt").unlink()
        assert "npm install -g" in await box.error("touch work/ran")
    assert not (host.home / "work/ran").exists()


async def test_without_a_policy_the_settings_make_one(host):
    policy = host.home / ".srt-settings.json"
    policy.unlink()
    host.write(".aws/credentials", "secret")
    async with host.serve("--allow-write", "~/site", "--allow-domain", "*.a.invalid") as box:
        said = await box.text("touch site/a; cat .aws/credentials 2>/dev/null")
        (tool,) = (await box.client.list_tools()).tools
        assert "Writable: ~/site and $TMPDIR. Network: *.a.invalid, a.invalid" in tool.description
        assert said == "[exit 1]"
        assert (host.home / "site/a").exists() and not policy.exists()
        assert "add it to this server's allow_write setting" in await box.text("touch ~/work/a")
        host.policy()
        said = await box.text("touch site/b")
        assert f"does not allow {host.home}/site, *.a.invalid" in said and "Read-only" in said
        assert f"It also allows {host.home}/work." in said
        assert await box.text("true") == "[exit 0]"
    policy.unlink()
    refused = host.verb("run", "true", "--allow-write", "~").stderr
    assert 'The allow_write setting cannot be used: allowWrite "~" lets a command' in refused


async def test_a_terminal_takes_no_input_once_the_policy_has_changed(host):
    host.write("work/secret", "TOKEN")
    async with host.serve("--tools", "command,files") as box:
        old = job_id(await box.text("bash --norc", terminal=True))
        host.policy(denyRead=["~/work/secret"])
        assert "policy has changed" in await box.error(job=old, stdin="cat ~/work/secret\n")
        assert "[stopped]" in await box.text(job=old, stop=True)
        new = job_id(await box.text("bash --norc", terminal=True))
        assert "denied" in await box.text(job=new, stdin="cat ~/work/secret\n", until="denied")
        hidden = await box.call("read_file", path="work/secret")
        blocked = await box.call("write_file", path="elsewhere", content="")
        assert "hidden by the srt sandbox" in hidden.content[0].text
        assert "srt sandbox may be" in blocked.content[0].text


async def test_what_the_sandbox_will_not_keep_or_change_is_named(host):
    host.write("work/app/.vscode/settings.json", "{}")
    host.write("work/app/main.py", "")
    async with host.serve() as box:
        said = await box.text("echo >.vscode/settings.json", cwd="work/app")
        assert "Editors' settings are read-only" in said
    assert "ends with this run" in host.verb("run", "sleep 9 >/dev/null 2>&1 &").stderr
    assert "ends with this run" not in host.verb("run", "true && true 2>&1").stderr
