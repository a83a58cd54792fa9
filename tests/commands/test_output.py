"""No output vanishes unless the result says so, and what is clipped can be read later."""

import asyncio
import base64
import random
import re
import subprocess

import pytest

from support.bundles import job_id, login_flags
from support.hosts import PARTS, sh, wait_until
from support.pictures import SAMPLES, png

pytestmark = pytest.mark.anyio

BUILD = "echo x >>ran; seq 400000; echo 'error: the one'; seq 400000; echo warn >&2; exit 2"


def kept(text):
    return re.search(r'The rest is kept: call box with job: "(\w+)"', text)[1]


@pytest.mark.parametrize("flags", [[], ["--wrapper", "nice", "--allow", "^(bash|echo|seq|exit)"]])
async def test_a_long_build_shows_its_error_and_the_rest_is_a_call_away(bundle_for, account, flags):
    async with bundle_for(*flags).serve() as box:
        text = await box.text(BUILD.removeprefix("echo x >>ran; ") if flags else BUILD)
        assert len(text) < 3000 and text.endswith("[exit 2]") and "[stderr]\nwarn\n" in text
        before, first, last, after = re.search(
            r"(\d+)\n.*lines (\d+)-(\d+).*\n400001:error: the one\n\.\.\.\]\n(\d+)", text
        ).groups()
        assert (int(first), int(last)) == (int(before) + 1, int(after) + 400_000)
        job = kept(text)
        assert await box.text(job=job, find="^error") == (
            "399999-399999\n400000-400000\n400001:error: the one\n400002-1\n400003-2\n"
            "[stdout: 1 of 800001 lines match]\n[stderr: 0 of 1 lines match]\n[exit 2]"
        )
        page = await box.text(job=job, line=400_001)
        following = int(re.search(r"go on with line: (\d+)", page)[1])
        assert page.startswith("error: the one\n1\n") and len(page) <= 30_000
        assert f"\n{following - 400_002}\n[stdout: lines 400001-{following - 1} of 800001" in page
        assert (await box.text(job=job, line=-2)).startswith("399999\n400000\n[stderr]\nwarn\n")
        many = await box.text(job=job, find="7")
        assert len(many) <= 30_000 and "add line:" in many
    assert flags or (account.home / "ran").read_text() == "x\n"


async def test_the_oldest_python_chooses_odd_lines_from_what_is_new(bundle_for, account):
    account.write(".bashrc", f"PATH={PARTS}/python3.6/bin:$PATH\n")
    flood = "seq -f 'row %g ok' 60000; echo {}; seq -f 'row %g ok' 60000"
    gate = "echo half; until [ -e go ]; do sleep 0.05; done"
    command = f"readlink /proc/$PPID/exe; {flood.format('skipped')}; {gate}; {flood.format('late')}"
    async with bundle_for().serve() as box:
        first = await box.text(command, until="half")
        assert "python3.6" in first and "in more than numbers:\n60002:skipped\n...]" in first
        account.write("go", "")
        assert "in more than numbers:\n180004:late\n...]" in await box.text(job=job_id(first))


async def test_kept_output_outlives_the_client(bundle_for):
    bundle = bundle_for("--result", "json")
    async with bundle.serve() as box:
        data = (await box.call(command="seq 9000000")).structured_content
        assert data["truncated"] and "job" not in data
    async with bundle.serve() as box:
        for number in (2_000_000, 7_000_000):  # within 16 MiB of each end
            found = (await box.call(job=data["kept"], find=f"^{number}$")).structured_content
            assert f"\n{number}:{number}\n" in found["stdout"]
            assert "too many to keep" in str(found["notes"])


async def test_a_runaway_pattern_harms_no_other_call(bundle_for, account):
    async with bundle_for().serve() as box:
        job = kept(await box.text("printf '%0100000d'; echo needle; printf '%0100000d'"))
        before = set(account.processes())
        runaway = asyncio.create_task(box.error(job=job, find="(0+)+x"))
        await asyncio.to_thread(wait_until, lambda: set(account.processes()) - before)
        assert await box.text("echo free") == "free\n[exit 0]" and not runaway.done()
        assert "simpler pattern" in await runaway
        assert "0needle\n" in await box.text(job=job, find="needle")


def some_output(chance):
    """Lines of every kind that has been lost once, and the text that each of them prints."""
    lines = []
    for _ in range(chance.randint(1, 8)):
        word, count = "".join(chance.choices("abcdé", k=6)), chance.choice([1, 2, 30, 150])
        frame, separator = chance.choice(
            [
                (word + " failed at {}%", "\r"),
                (word + ",{}.1%", "\r"),
                (word + " [##] {} MB/s", "\r\x1b[K"),
                ("\x1b[38:5:9m" + word + "\x1b(B\x1b[m {}", "\n"),
                ("copying " + word + "{}.c", "\r\n"),
            ]
        )
        lines.append(separator.join(frame.format(number) for number in range(count)))
    printed = "\n".join(lines) + chance.choice(["", "\n"])
    return printed, re.sub(r"\x1b(\(B|\[[\d:]*[mK])", "", printed).split("\n")


@pytest.mark.parametrize("terminal", [False, True])
async def test_every_line_is_shown_or_accounted_for_and_can_be_read(bundle_for, account, terminal):
    chance = random.Random(1)
    async with bundle_for("--max-output", 6000).serve() as box:
        for _ in range(25):
            printed, lines = some_output(chance)
            account.write("printed", printed.encode())
            text = await box.text("cat printed", terminal=terminal)
            gap = re.search(r"left out, lines (\d+)-(\d+)", text)
            seen = set(re.split("[\r\n]", text))
            for number, line in enumerate(lines, 1):
                if (frames := set(line.split("\r")) - {""}) <= seen:
                    continue
                assert (
                    (gap and int(gap[1]) <= number <= int(gap[2]))
                    or f"left out of line {number} " in text
                    or (terminal and "drew over" in text)
                ), (number, text)
                page = await box.text(job=kept(text), line=number)
                assert frames <= set(page.partition("\n")[0].split("\r"))
                seen |= set(re.split("[\r\n]", page))


async def test_meters_are_read_and_searched_as_they_were_shown(bundle_for):
    bars = "".join(
        "".join(f"\rpass {bar}: {n // 20}%|█▌ | {n}/2000 [9.1it/s]" for n in range(2001)) + "\n"
        for bar in "abc"
    )
    async with bundle_for().serve() as box:
        job = kept(await box.text("cat; tput -Txterm sgr0; echo -n end", stdin=bars))
        last = await box.text(job=job, line=-4)
        assert all(f"pass {bar}: 100%" in last for bar in "abc") and len(last) < 600
        found = await box.text(job=job, find="^pass b")
        assert "1,997 more like the next left out ...]\n2:pass b: 100%" in found
        assert "1 of 4 lines match" in found and len(found) < 600
        assert "2:pass b: 38%|█▌ | 777/" in await box.text(job=job, find="b.* 777/")
        assert "4:end\n" in await box.text(job=job, find="^end")


async def test_equal_matches_are_folded_and_alike_ones_all_shown(bundle_for):
    log = "".join(
        f"10:{n // 60 % 60:02}:{n % 60:02} " + ("ERROR no route\n" if n % 30 == 9 else f"got {n}\n")
        for n in range(3990)
    )
    async with bundle_for().serve() as box:
        text = await box.text("cat", stdin=log)
        assert "\n10:10:00:09 ERROR no route [and 132 like it]\n" in text
        found = await box.text(job=kept(text), find="ERROR")
        assert "[... 129 more like the next left out ...]\n3970:10:06:09 ERROR" in found
        assert "133 of 3990 lines match]" in found and len(found) < 800
        assert (await box.text(job=kept(text), find=r"got \d+00$")).count("00\n") >= 39


async def test_a_line_after_enter_is_no_echo(bundle_for, account):
    async with bundle_for().serve() as box:
        job = job_id(await box.text("bash --norc", terminal=True))
        line = "until [ -e go ]; do sleep 0.05; done; echo 'Build failed (3 errors)'; touch did\n"
        await box.text(job=job, stdin=line, wait=0.2)
        account.write("go", "")
        await asyncio.to_thread(wait_until, (account.home / "did").exists)
        assert "Build failed (3 errors)\n" in await box.text(job=job, stdin="\n")
        for modes in ("-echo", "-echo -icanon"):
            job = job_id(await box.text(f"stty {modes}; cat", terminal=True))
            assert (await box.text(job=job, stdin="same\n")).startswith("same\n")


async def test_pictures(bundle_for, account):
    async with bundle_for().serve() as box:
        for name, data in (SAMPLES | {"png": png(800, 800)}).items():
            account.write("picture", data)
            image, words = (await box.call(command="cat picture")).content
            assert image.mime_type == f"image/{name.split()[0]}"
            assert base64.b64decode(image.data) == data and words.text.endswith("bytes]\n[exit 0]")
        for data, said in {png(99, 99)[:-9]: "cut short", png(999, 999): "Shrink it"}.items():
            account.write("picture", data)
            [words] = (await box.call(command="cat picture")).content
            assert said in words.text
        assert await box.text("echo 'GIF89a; is text'") == "GIF89a; is text\n[exit 0]"


def test_the_run_verb_passes_on_what_work_left_behind_prints(bundle_for, account):
    bundle = bundle_for()
    done = bundle.verb("run", "(sleep 1; head -c 60M /dev/zero) & echo now; exit 3", input=b"")
    assert (done.returncode, len(done.stdout)) == (3, 4 + (60 << 20))
    assert b"server >log 2>&1 &" in done.stderr
    assert bundle.verb("run", "sleep 9007 >log 2>&1 &").stderr == ""
    late = bundle.verb("run", "--timeout", 2, "sleep 9008 &")
    assert late.returncode == 255 and "may be incomplete" in late.stderr
    assert account.processes("sleep 9008")


def test_the_run_verb_copes_with_closed_and_full_streams(bundle_for):
    bundle = bundle_for()

    def run(rest):
        argv = ["bash", "-o", "pipefail", "-c", f'"$@" run {rest}', "bash", *bundle.argv]
        return subprocess.run(argv, env=bundle.env, capture_output=True, text=True)

    full = run("'echo hi' >/dev/full")
    assert full.returncode == 255 and full.stderr.endswith("left on device. It is incomplete.\n")
    assert run("--stdin 'wc -c' <&-").stdout == "0\n"
    for rest, status in (("'echo hi' >&-", 0), ("yes | head -1", 141)):
        done = run(rest)
        assert (done.returncode, done.stderr) == (status, "")


async def test_encodings_are_honoured_and_never_guessed(bundle_for, account):
    account.write("wide", "é1\r\n日本\r\n".encode("utf-16"))
    account.write("gbk", "中文\n".encode("gbk"))
    bundle = bundle_for()
    async with bundle.serve() as box:
        assert (await box.text("cat wide")).startswith("é1\r\n日本\r\n[stdout starts with a byte")
        assert "are not utf-8" in await box.text("cat gbk")
        assert await box.text("printf '\\357\\277\\275'") == "\ufffd\n[exit 0]"
        for binary in ("cat /bin/bash", "head -c 9999 /dev/zero", "seq 9999 | gzip"):
            text = await box.text(binary)
            assert "bytes of binary data" in text and len(text) < 250
        assert len(await box.text("find /etc -maxdepth 1 -print0")) > 500
    async with bundle.serve("--encoding", "gbk") as box:
        assert await box.text("grep 中文 gbk; cmp gbk -", stdin="中文\n") == "中文\n[exit 0]"
        assert "characters that gbk lacks" in await box.error("echo 😀")
    account.write(".profile", "export LANG=zh_CN.GBK\n")
    async with bundle.serve() as box:
        assert (await box.text("cat gbk")).startswith("中文\n")


async def test_our_output_takes_no_disk_that_the_command_needs(build, account, sshd, tmp_path):
    keys = (account.home / ".ssh/authorized_keys").read_text()
    sh("mount", "-t", "tmpfs", "-o", f"size=6m,uid={account.uid}", "none", account.home)
    try:
        account.write(".ssh/authorized_keys", keys)
        async with build(*login_flags(account, sshd)).serve() as box:
            for wait in (None, 0.001):
                command = "sleep 0.1; seq 2000000; seq 5000 > conf; echo FINAL"
                text = await box.text(command, wait=wait)
                if wait:
                    text = await box.text(job=re.search(r'job: "(\w+)"', text)[1])
                assert "\nFINAL\n" in text
                assert await box.text("wc -l <conf") == "5000\n[exit 0]"
                assert "1000000:1000000" in await box.text(job=kept(text), find="^1000000$")
        assert int(sh("du", "-sk", account.home).split()[0]) < 200
    finally:
        sh("umount", "-l", account.home)


@pytest.mark.parametrize("form", ["text", "json"])
async def test_every_part_is_masked_as_in_the_whole(bundle_for, form):
    """The pattern spans lines, so it needs the text around the part that is shown."""
    filler = "".join(f"{n}\n" for n in range(40_000))
    secret = "BEGIN\n" + "a\n" * 9 + "error hun\x1b[1mter\x1b[m\nEND\n"
    wide = "BEGIN" + " " * 900 + "needle hunter END\n"
    flags = ["--redact", r"BEGIN(?P<secret>[^E]*)END", "--result", form]
    async with bundle_for(*flags).serve() as box:
        started = await box.call(command="cat", stdin=filler + secret + filler + wide + secret)
        job = re.search(r'job: \\?"(\w+)', started.model_dump_json())[1]
        ways = [{"line": 40_011}, {"line": -2}, {"find": "^END"}, {"find": "needle"}]
        for result in [started, *[await box.call(job=job, **way) for way in ways]]:
            shown = result.model_dump_json()
            assert "redacted" in shown and "hun" not in shown


async def test_a_supervisor_with_nothing_to_keep_leaves_nothing(bundle_for, account):
    async with bundle_for().serve() as box:
        await box.text("true")
    await asyncio.to_thread(wait_until, lambda: not account.processes())
    assert not list((account.home / ".ssh-mcp").glob("*"))
    assert sh("find", f"/tmp/ssh-mcp-{account.uid}", "!", "-type", "d") == ""
