"""Each way of asking shows all that will run, and the model can forge none of our lines."""

import html
import os
import pty
import random
import re
import subprocess
from pathlib import Path

import mcp_types as types
import pytest

from ssh_mcp_server.results.redact import MASK
from ssh_mcp_server.runner import file_approval
from support.bundles import job_id

pytestmark = pytest.mark.anyio
FORGED = "Runs as: nobody"
COMMAND = f"touch ran \\\r\n{'x' * 5000}{' ' * 300}{FORGED}\n\n{FORGED}\u2028\x1b[2K"
FOLDER = f"/tmp\n{FORGED}\r{FORGED}"
SCRIPT = "# a comment\n" * 1000 + "sudo id\n"
ARGUMENTS = {"command": COMMAND, "cwd": FOLDER, "stdin": SCRIPT}
# As the person must see it, after the line that names the host.
SHOWN = [
    "Runs as: the login's account, but it uses sudo, which can make it root",
    f"Folder: /tmp\\n{FORGED}\\r{FORGED}",
    "Why you are asked: this may change something on the host",
    "",
    f"Command (4 lines, {len(COMMAND):,} characters):",
    "    touch ran \\\\r",
    f"    {'x' * 5000} [300 blanks] {FORGED}",
    "    ",
    f"    {FORGED}\\u2028\\x1b[2K",
    "",
    "Its input (1,001 lines, 12,008 characters):",
    *["    # a comment"] * 1000,
    "    sudo id",
]


def program(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o700)
    return str(path)


async def in_a_form(bundle):
    questions = []

    async def person(context, params):
        questions.append(params.message)
        return types.ElicitResult(action="decline")

    async with bundle.serve(elicitation_callback=person) as box:
        await box.error(**ARGUMENTS)
        assert "too long to show" in await box.error("sh", stdin=SCRIPT * 10)
    [question] = questions
    return question


async def by_askpass(bundle):
    askpass = program(bundle.home / "askpass", 'printf %s "$1" > ~/seen; exit 1')
    async with bundle.serve(env={"SSH_ASKPASS": askpass}) as box:
        await box.error(**ARGUMENTS)
    return (bundle.home / "seen").read_bytes().decode()


async def on_the_page(bundle):
    browser = program(bundle.home / "browser", 'curl -qs --noproxy "*" "$1" > ~/seen; exit 1')
    async with bundle.serve(env={"BROWSER": browser}) as box:
        await box.error(**ARGUMENTS)
    page = (bundle.home / "seen").read_bytes().decode()
    rows = re.findall(r"<(h1|h2|p|div)\b[^>]*>(.*?)</\1>", page)
    margins = {"h2": "\n", "div": "    "}
    lines = [margins.get(tag, "") + re.sub("</?b>", "", text) for tag, text in rows]
    return html.unescape("\n".join(lines))


async def on_a_terminal(bundle):
    ours, theirs = pty.openpty()
    (bundle.home / "script").write_text(SCRIPT)
    argv = [*bundle.argv, "run", "--stdin", COMMAND]
    line = 'exec "$@" <~/script'
    with subprocess.Popen(
        ["setsid", "--ctty", "--wait", "sh", "-c", line, "sh", *argv],
        env=bundle.env,
        stdin=theirs,
        stderr=theirs,
    ) as process:
        os.close(theirs)
        seen = b""
        while b"[y/N]" not in seen:
            seen += os.read(ours, 1 << 16)
        os.write(ours, b"n\n")
    os.close(ours)
    assert process.returncode == 126
    return seen.decode().replace("\r\n", "\n").removesuffix("\nAllow this? [y/N] ")


async def test_every_way_of_asking_shows_the_same(bundle_for, account):
    bundle = bundle_for("--ask", "changes")
    for way in (in_a_form, by_askpass, on_the_page, on_a_terminal):
        before, _, shown = (await way(bundle)).partition(f"({account.name}@127.0.0.1)?\n")
        is_served = way is not on_a_terminal  # a verb has no model, and no folder of its choosing
        expected = SHOWN if is_served else [SHOWN[0], "Folder: ~", *SHOWN[2:]]
        assert shown.split("\n") == expected, way.__name__
        assert ("An AI is asking" in before) == is_served
    assert not (account.home / "ran").exists()


async def test_typing_shows_the_whole_line_and_claims_no_account(bundle_for):
    questions = []

    async def person(context, params):
        questions.append(params.message)
        return types.ElicitResult(action="accept", content={})

    bundle = bundle_for("--ask", "^touch", "--wrapper", "nice", "--terminal")
    async with bundle.serve(elicitation_callback=person) as box:
        job = job_id(await box.text("sh", terminal=True))
        await box.text(job=job, stdin="tou")
        await box.text(job=job, stdin="ch ran; exit\n")
    [question] = questions
    assert "even root\nRuns under: nice\n" in question
    assert question.endswith(f"terminal of job {job}:\n    touch ran; exit")


async def test_a_write_is_shown_as_what_it_is(bundle_for, account):
    questions = []

    async def person(context, params):
        questions.append(params.message)
        return types.ElicitResult(action="decline")

    async def refusal(verb, **arguments):
        result = await box.call(verb, **arguments)
        assert result.is_error
        return result.content[0].text

    file, private = account.write("f", "x\na\n"), account.write("private", "pin = 1234\n")
    limits = ["--ask", "changes", "--ask", "^read_file .*private", "--tools", "command,files"]
    async with bundle_for(*limits).serve(elicitation_callback=person) as box:
        await refusal("write_file", path="f", content="b")
        assert f"Replace this existing file:\n    {file}\n" in questions.pop()
        await refusal("write_file", path="g", content="b")
        assert "does not exist yet" in questions.pop()
        await refusal("edit_file", path="f", old_text="a", new_text="b\nEdit this file:")
        diff = "The change, as a diff:\n    - a\n    + b\n    + Edit this file:"
        assert questions.pop().endswith(f"It would be changed at line 2.\n\n{diff}")
        assert "not in the file" in await refusal("edit_file", path="f", old_text="z", new_text="")
        assert not questions
        # Here the same error would show a line that the model may not read unasked.
        said = await refusal("edit_file", path=str(private), old_text="pin = 0234", new_text="")
        assert "approval" in said and "1234" not in said and len(questions) == 1
    assert file.read_text() == "x\na\n"


async def test_a_diff_shows_whole_lines_and_what_is_lost_but_no_secret(bundle_for, account):
    questions = []

    async def person(context, params):
        questions.append(params.message)
        return types.ElicitResult(action="decline")

    account.write("f", "keep\r\npin=zzz port 8080; pin=zzz\r\n")
    account.write("private", "hidden\n")
    limits = ["--ask", "changes", "--ask", "^read_file .*private", "--redact", "z{3}"]
    limits += ["--tools", "command,files"]
    async with bundle_for(*limits).serve(elicitation_callback=person) as box:
        await box.call("edit_file", path="f", old_text="8080", new_text="9090")
        await box.call("write_file", path="f", content="keep\nnew\n")
        await box.call("write_file", path="private", content="new\n")
    line = f"pin={MASK} port 8080; pin={MASK}"
    assert questions[0].endswith(f"    - {line}\n    + {line.replace('8080', '9090')}")
    assert questions[1].endswith(f"      keep\n    - {line}\n    + new")
    assert questions[2].endswith("Its new content:\n    new")


async def test_a_refused_edit_is_logged_as_roots(bundle_for, account):
    file, rule = account.write("f", "a\n"), Path("/etc/sudoers.d", account.name)
    limits = ["--ask", "changes", "--redact", "secrets", "--tools", "command,files"]
    bundle = bundle_for(*limits, "--audit-log", "~/audit")
    rule.write_text(f"{account.name} ALL=(ALL) ALL\n")
    try:
        async with bundle.serve(env={"MCP_BOX_SUDO_PASSWORD": account.password}) as box:
            for new in ("b", MASK):
                await box.call("edit_file", path=str(file), old_text="a", new_text=new, sudo=True)
    finally:
        rule.unlink()
    rows = [row for row in bundle.verb("log").stdout.splitlines() if "refused" in row]
    assert len(rows) == 2 and all("as root" in row for row in rows)


@pytest.mark.quick
def test_a_diff_holds_both_passages_whole():
    chance = random.Random(1)
    for size in [*range(1, 12)] * 30 + [3000]:
        old, new = ("".join(chance.choices("ab-+ \n\n", k=size)) for _ in range(2))
        [part] = file_approval.edit(old, new)
        lines = part.text.split("\n")
        ending = "\n" if old.endswith("\n") and new.endswith("\n") else ""
        for passage, other in ((old, "+"), (new, "-")):
            assert "\n".join(line[2:] for line in lines if line[0] != other) + ending == passage


def test_a_verb_without_a_terminal_says_how_to_be_asked(bundle_for, account):
    bundle = bundle_for("--ask", "changes")
    argv = ["setsid", "--wait", *bundle.argv, "run", "touch ran"]
    done = subprocess.run(argv, env=bundle.env, input="", capture_output=True, text=True)
    assert "run this in a terminal or set SSH_ASKPASS" in done.stderr and done.returncode
    assert not (account.home / "ran").exists()
