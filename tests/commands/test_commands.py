"""Commands give what bash would give."""

import asyncio
import hashlib
import json
import re
import time

import pytest

from support.bundles import job_id, login_flags
from support.hosts import wait_until

pytestmark = pytest.mark.anyio

TRICKY = r"""# a comment with 'quotes
printf '%s|' "a b" 'c"d' \$e $'f\tg' "naïve ✓ 日本" ! '!!' \\
cat <<'EOF'
$HOME `id` \n
EOF
[[ -n $BASH_VERSION ]] && echo "$0"; echo problem >/dev/stderr; exit 3"""
TRICKY_RESULT = (
    'a b|c"d|$e|f\tg|naïve ✓ 日本|!|!!|\\|$HOME `id` \\n\nbash\n[stderr]\nproblem\n[exit 3]'
)


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish", "tcsh", "dash"])
async def test_any_login_shell_gives_what_bash_would(build, new_account, sshd, shell):
    account = new_account(f"/usr/bin/{shell}")
    for file in (".bashrc", ".zshenv", ".tcshrc", ".config/fish/config.fish", ".profile"):
        account.write(file, "echo noise\nsh -c 'printf more >&2'\n")
    script = "".join(f"echo 'line {n} of a long script' >/dev/null\n" for n in range(2500))
    async with build(*login_flags(account, sshd)).serve() as box:
        for _ in range(3):
            assert await box.text(TRICKY) == TRICKY_RESULT
        assert await box.text(script + "echo $LINENO") == "2501\n[exit 0]"


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_one_small_tool_named_after_the_bundle(bundle_for, mode):
    async with bundle_for("--wrapper", "nice -n 10", name="ssh-kali").serve(mode=mode) as box:
        (tool,) = (await box.client.list_tools()).tools
        assert tool.name == "ssh-kali"
        assert "127.0.0.1" in tool.description and "nice -n 10" in tool.description
        assert len(tool.model_dump_json(by_alias=True, exclude_none=True)) < 1900
        assert await box.text("nice | cat; nice") == "10\n10\n[exit 0]"


async def test_stdin_is_empty_unless_given_and_arrives_whole(bundle_for):
    async with bundle_for().serve() as box:
        assert await box.text("wc -c") == "0\n[exit 0]"
        for text in ("a\n\n", "%s \\n \\c \\0101 \x001 é\r\n-n", "\\\0é\n" * ((16 << 20) // 5)):
            digest = hashlib.sha256(text.encode()).hexdigest()
            assert await box.text("sha256sum", stdin=text) == f"{digest}  -\n[exit 0]"
        assert await box.text("true", stdin="unread" * 500_000) == "[exit 0]"
        assert "16 MiB" in await box.error("cat", stdin="x" * ((16 << 20) + 1))


async def test_cwd(bundle_for, account):
    account.write("my 'work' $dir/-/file", "")
    inside = f"{account.home}/my 'work' $dir"
    async with bundle_for("--cwd", "~/my 'work' $dir").serve() as box:
        assert await box.text("pwd") == f"{inside}\n[exit 0]"
        assert await box.text("pwd", cwd="-") == f"{inside}/-\n[exit 0]"
        assert await box.text("pwd", cwd="~") == f"{account.home}\n[exit 0]"
        assert await box.text("pwd", cwd="~daemon") == "/usr/sbin\n[exit 0]"
        assert "Cannot enter the folder /nowhere" in await box.error("touch ~/ran", cwd="/nowhere")
    assert not (account.home / "ran").exists()


async def test_no_state_carries_but_changes_to_the_login_do(bundle_for, account):
    async with bundle_for().serve() as box:
        await box.text("cd /tmp; export A=1")
        assert await box.text("echo $PWD $A") == f"{account.home}\n[exit 0]"
        for n in range(5):
            await box.text(f"echo 'export B={n}' >~/.bashrc; echo PATH=/p{n}:$PATH >~/.profile")
            assert await box.text("echo $B ${PATH%%:*}") == f"{n} /p{n}\n[exit 0]"


async def test_output_is_cleaned_and_clipped(bundle_for):
    async with bundle_for("--max-output", 1000).serve() as box:
        drawn = r"printf '\033[31mred\033[0m\r\n10%%\r50%%\n\0'"
        assert await box.text(drawn) == "red\r\n10%\r50%\n\0\n[exit 0]"
        for last in (5000, 200_000, 5_000_000):
            text = await box.text(f"seq {last}; seq {last} >&2; exit 7")
            assert len(text) <= 1000 and text.count("bytes left out") == 2
            assert text.startswith("1\n2\n") and f"\n{last}\n[stderr]\n1\n2\n" in text
            assert f"\n{last}\n[The rest is kept" in text and text.endswith("[exit 7]")


async def test_what_is_left_out_is_counted_exactly(bundle_for, account):
    async with bundle_for("--result", "json").serve() as box:
        for size in (40_000, 600_000, 50_000_000):
            data = (await box.call(command=f"yes | head -c {size}")).structured_content
            head, rest = data["stdout"].split("[... ")
            count, tail = re.split(r" bytes left out.*\n", rest)
            assert len(head) + int(count.replace(",", "")) + len(tail) == size
            assert data["truncated"] and data["exit_code"] == 0
        assert not list(account.home.glob(".ssh-mcp/box*/*"))


async def test_json_results(bundle_for):
    async with bundle_for("--result", "json").serve() as box:
        result = await box.call(command=r"printf '\033[1ma\rb'; echo e >&2; kill -9 $$")
        assert (
            not result.is_error and json.loads(result.content[0].text) == result.structured_content
        )
        assert result.structured_content.pop("duration_ms") >= 0
        result.structured_content.pop("notes", None)
        assert result.structured_content == {
            "stdout": "\x1b[1ma\rb",
            "stderr": "e\n",
            "exit_code": 137,
            "timed_out": False,
            "truncated": False,
        }


STUBBORN = (
    "echo begun; (sleep 9001 &); timeout 9999 sleep 9002 & setsid -f sleep 9003;"
    " (env -i sleep 9004 &); trap '' TERM; sleep 9005"
)


async def test_a_timeout_kills_all_that_the_command_started(build, account, new_sshd):
    sshd = new_sshd()
    async with build(*login_flags(account, sshd)).serve() as box:
        await box.text("nohup sleep 8000 &")
        assert await box.error(STUBBORN, timeout=1) == "begun\n[timed out and was killed]"
        assert not account.processes("sleep 900")
        assert account.processes("sleep 8000")
        assert await box.text("echo next") == "next\n[exit 0]"
    assert sshd.logins() == 1


async def test_a_cancel_kills_it_too(bundle_for, account):
    async with bundle_for().serve() as box:
        call = asyncio.create_task(box.call(command=STUBBORN))
        await asyncio.to_thread(wait_until, lambda: account.processes("sleep 9004"))
        call.cancel()
        await asyncio.to_thread(wait_until, lambda: not account.processes("sleep 900"))
        assert await box.text("echo next") == "next\n[exit 0]"


async def test_what_is_left_in_the_background_lives_on(bundle_for, account):
    chatty = "nohup sh -c 'while :; do echo tick; date +%s >beat; sleep 0.05; done' 2>&1 & echo hi"
    async with bundle_for("--timeout", 1).serve() as box:
        assert (await box.text(chatty)).endswith("[exit 0]")
        assert await box.text("trap 'kill 0' EXIT; sleep 9006 & echo hi") == "hi\n[exit 143]"
    later = int(time.time()) + 3
    wait_until(lambda: int((account.home / "beat").read_text() or 0) >= later)


async def test_a_search_for_processes_does_not_find_its_own_shell(bundle_for):
    async with bundle_for().serve() as box:
        search = "pgrep -u $(id -u) -f no-such-service || echo none; env | grep -c no-such-service"
        assert await box.text(search) == "none\n0\n[exit 1]"


async def test_output_through_process_substitution_arrives(bundle_for):
    async with bundle_for().serve() as box:
        for _ in range(10):
            assert await box.text("exec > >(tee) 2>&1; echo hello") == "hello\n[exit 0]"


async def test_work_left_behind_is_waited_for_while_it_is_busy(bundle_for):
    spin = "until ((${EPOCHREALTIME/[.,]} > end)); do :; done"
    slow = f"end=$((${{EPOCHREALTIME/[.,]}} + 700000)); exec > >({spin}; cat); echo hello"
    async with bundle_for().serve() as box:
        assert await box.text(slow) == "hello\n[exit 0]"
        endless = await box.text("while :; do :; done & echo hi")
        assert endless.startswith("hi\n[What it left") and endless.endswith("[exit 0]")
        job = re.search(r'job: "(\w+)"', endless)[1]
        assert "stopped" in await box.text(job=job, stop=True)


async def test_a_command_that_leaves_its_output_non_blocking_ends(bundle_for):
    fill = "import os\nos.set_blocking(1, False)\nwhile True: os.write(1, b'x' * 65536)"
    async with bundle_for("--answer-within", 10).serve() as box:
        for _ in range(6):
            assert (await box.text("python3 2>/dev/null", stdin=fill)).endswith("[exit 1]")


async def test_a_call_cancelled_during_a_slow_login_never_starts(bundle_for, account):
    account.write(".profile", "touch begun; sleep 2; touch finished\n")
    async with bundle_for().serve() as box:
        call = asyncio.create_task(box.call(command="touch ran"))
        await asyncio.to_thread(wait_until, (account.home / "begun").exists)
        call.cancel()
        await asyncio.to_thread(wait_until, (account.home / "finished").exists)
        assert await box.text("ls ran 2>/dev/null") == "[exit 2]"


async def test_the_logins_variables_and_a_stuck_profile_do_no_harm(bundle_for, account):
    account.write(".bashrc", "export me=1 why=2 status=3 line=4 TMOUT=1\n")
    account.write(".profile", "sleep 999\n")
    async with bundle_for().serve() as box:
        assert await box.text("sleep 2; echo $me$why$status$line") == "1234\n[exit 0]"


async def test_the_timeout_survives_a_spell_at_the_process_limit(bundle_for, account):
    account.write(".bashrc", "ulimit -u 50\n")
    hog = (
        "import os, time\nuntil = time.time() + 3\nwhile time.time() < until:\n"
        "    try: os.fork() or (time.sleep(until - time.time()), os._exit(0))\n"
        "    except OSError: print('full', flush=True); time.sleep(0.01)\n"
        "while True: os.wait()"
    )
    async with bundle_for().serve() as box:
        text = await box.error("python3 2>/dev/null; echo freed; sleep 99", stdin=hog, timeout=6)
        assert text.endswith("full\nfreed\n[timed out and was killed]")


async def test_a_wrapper_that_hides_the_command_is_not_said_to_have_run_nothing(
    bundle_for, account
):
    account.write("wrap", '#!/bin/sh\nexec "$@" >>log 2>&1\n', 0o755)
    async with bundle_for("--wrapper", "~/wrap").serve() as box:
        assert "unless it forks or redirects output" in await box.error("true")


async def test_a_command_outlives_the_client(bundle_for, account):
    async with bundle_for().serve() as box:
        work = "touch begun; for n in $(seq 40); do echo $n; sleep 0.05; done; touch done"
        call = asyncio.create_task(box.call(command=f"set -e; {work}"))
        await asyncio.to_thread(wait_until, (account.home / "begun").exists)
    await asyncio.gather(call, return_exceptions=True)
    wait_until((account.home / "done").exists)
    wait_until(lambda: not account.processes())


@pytest.mark.parametrize(
    "wrapper",
    [
        "env W=1 timeout 30",
        "W=1 nice",
        "env W=1 bash -c",
        "env W=1 sh -c {} name",
        "~/wrap {}",
        "sh -c 'W=1 bash -c {}'",
    ],
)
async def test_a_wrapper_covers_the_whole_line(bundle_for, account, wrapper):
    account.write("wrap", '#!/bin/sh\nW=1 exec sh -c "$1"\n', 0o755)
    async with bundle_for("--wrapper", wrapper).serve() as box:
        text = await box.text('echo "$W\'" | cat; echo $W\ncat; pwd', stdin="in\n", cwd="/tmp")
        assert text.startswith("1'\n1\nin\n/tmp\n") and text.endswith("[exit 0]")


@pytest.mark.parametrize("wrapper", ["no-such-wrapper", "no-such-wrapper -c", "nice --bad", "true"])
async def test_a_wrapper_that_fails_runs_nothing(bundle_for, account, wrapper):
    async with bundle_for("--wrapper", wrapper).serve() as box:
        for _ in range(2):
            assert "did not start the command" in await box.error("touch ran")
    assert not (account.home / "ran").exists()


async def test_a_wrapper_starts_with_its_command(bundle_for):
    async with bundle_for("--wrapper", "timeout 4").serve() as box:
        await box.text("true")
        await asyncio.sleep(4.2)
        assert await box.text("echo ok") == "ok\n[exit 0]"
        assert await box.text("sleep 99; echo late") == "[exit 124]"


@pytest.mark.parametrize(("limit", "calls"), [(10, 64), (2, 12), (1, 12)])
async def test_many_calls_at_once_share_one_login(build, account, new_sshd, limit, calls):
    sshd = new_sshd(f"MaxSessions {limit}")
    async with build(*login_flags(account, sshd)).serve() as box:
        await box.text("true")
        texts = await asyncio.gather(*(box.text(f"echo {n}") for n in range(calls)))
        assert texts == [f"{n}\n[exit 0]" for n in range(calls)]
        for n in range(5):
            assert await box.text(f"echo {n}") == f"{n}\n[exit 0]"
    assert sshd.logins() == 1


async def test_a_home_that_cannot_be_written_still_runs_commands(bundle_for, account):
    account.home.chmod(0o555)
    async with bundle_for().serve() as box:
        assert (await box.text("seq 900000")).endswith("[exit 0]")
        assert (await box.text("seq 900000")).count("\n900000\n") == 1
        job = job_id(await box.text("sleep 0.5; echo late", background=True))
        assert await box.text(job=job) == "late\n[exit 0]"


def test_run_gives_the_streams_whole_and_the_exit_code(bundle_for):
    bundle = bundle_for("--deny", "^forbidden")
    assert "SHA256:" in bundle.verb("run", "true").stderr
    ran = bundle.verb("run", "--stdin", "cat; seq 300000; echo e >&2; exit 9", input=b"\0\xff\r")
    numbers = "".join(f"{n}\n" for n in range(1, 300_001)).encode()
    assert (ran.returncode, ran.stderr, ran.stdout) == (9, b"e\n", b"\0\xff\r" + numbers)
    assert bundle.verb("run", "sleep 9", "--timeout", 1).returncode == 124
    assert bundle.verb("run", "echo", "two", "words").stdout == "two words\n"
    for unquoted in ("echo mysql --port 1", "echo --timeout 5 x", "ls -la", "git --version"):
        ran = bundle.verb("run", *unquoted.split())
        assert (ran.returncode, ran.stdout) == (2, "") and "in quotes" in ran.stderr
    assert bundle.verb("run", "forbidden").returncode == 126
    assert bundle.verb("run", "--dry-run", "forbidden", "--port", 1).returncode == 126
    assert bundle.verb("run", "--dry-run", "ls", "--port", 1).stdout == "allowed\n"
