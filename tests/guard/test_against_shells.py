"""Compares the guard's reading of random lines with what real shells start.

The lines run in an empty folder, on a private PATH whose `aa` and `zz` only log their arguments.
"""

import os
import random
import re
import shlex
import shutil
import subprocess

import pytest

from ssh_mcp_server.guard import unfold

SEED = int(os.environ.get("GUARD_SEED", "1"))
ROUNDS = int(os.environ.get("GUARD_ROUNDS", "400"))
RUNNERS = ("bash", "sh", "env", "nice", "timeout", "xargs", "find", "stdbuf")
ALLOW = (rf"^(aa|eval|command|{'|'.join(RUNNERS)})( |$)",)

TEXTS = ["a", "zz", "a b", "", "; zz", "$(zz)", "`zz`", "'", '"', "\\", "#", "\nzz", ")", "é", "*"]
# Every part of each form runs exactly once. L is a line, C a simple command, Q a quoted line.
FORMS = [
    *("L; L", "L\nL", "L && L", "C | C", "C | C | C\nC 2>&1", "C |& C", "C & L", "! C || L"),
    *("( L )", "{ L\n}", "((C); C)", "C # ; zz '\nL", "C &&\n\n L", "C \\\n 2>&1", "time C"),
    *("if L; then L; fi", "if ! C; then :; elif C\nthen L; fi", "for v in zz; do L; done"),
    *("case zz in (a|zz) L;; esac", "case a in\n zz) ;;\n a) L ;& b) L\nesac", "v=zz C", "2>&1 C"),
    *(": $( L )", ': "a$( L\n)"', "v=$( L )", ": <( L )", ": ${u:-$( L )}", ": $((1$( C )))"),
    *(": `aa`", "v=(zz $( C ))", "[[ zz == zz$( C ) ]]", ": <<< $( C )"),
    *("{ C <<'E' 2>&1 | C\n$(zz)\nE\n}", "{ C <<E; C\nzz '`aa`' \\$(zz)\nE\n}"),
    *("{ C <<-E <<\\F\n\t$(aa a)\n\tE\n`zz`\nF\n}", ": \"$(aa <<'E'\nit's ) zz\nE\n)\""),
    *("bash -c Q", "bash -o pipefail -uc 'aa' zz", "eval Q", "command C", "env -u zz v=zz C"),
    *("nice -n 1 timeout -k 9 --signal TERM 9 C", "stdbuf -oL -e 0 C", "find . -prune -exec C \\;"),
]
# None of these can form a path outside the folder, or a loop without end.
PIECES = [
    *" \t\n;&|()<>{}'\"`\\#$!=*-",
    *("\\\n", "zz", " zz ", "aa", "E", "\nE\n", "<<E", "<<'E'", "$(", "${v", "$'", '$"', "$(("),
    *(
        "\\'",
        "&>",
        ">&",
        "2",
        " /dev/null ",
        ";;",
        " esac ",
        " in ",
        "v=",
        ":-",
        "aa=zz;",
        "\r",
        " -c ",
    ),
]


def spell(text, rng):
    double = '"' + re.sub(r'([$`"\\])', r"\\\1", text) + '"'
    escaped = "".join("'\n'" if char == "\n" else "\\" + char for char in text) or "''"
    c_string = "$'" + "".join(f"\\x{ord(c):02x}" if c.isascii() else c for c in text) + "'"
    return rng.choice([shlex.quote(text), shlex.quote(text), double, double, escaped, c_string])


def simple(rng):
    words = [
        "".join(spell(rng.choice(TEXTS), rng) for _ in range(rng.randint(1, 2)))
        for _ in range(rng.randint(0, 2))
    ]
    return " ".join([rng.choice(["aa", "aa", "a'a'", "\\aa"]), *("x" + word for word in words)])


def line(rng, depth):
    fill = {
        "L": lambda: line(rng, depth - 1),
        "C": lambda: simple(rng),
        "Q": lambda: shlex.quote(line(rng, depth - 1)),
    }
    form = rng.choice(FORMS) if depth else "C"
    return re.sub(r"\b[LCQ]\b", lambda found: fill[found[0]](), form)


def mutated(rng):
    pieces = re.findall(r"\w+|\W", line(rng, rng.randint(0, 2)).replace(": ", "aa "))
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(len(pieces) + 1)
        pieces[at : at + rng.randint(0, 1)] = rng.choices(PIECES, k=rng.randint(0, 3))
    return "".join(pieces)


@pytest.fixture
def started(tmp_path):
    """`started(shell, line)` gives the stand-ins' argument lists and the files that appeared."""
    path, folder, log = tmp_path / "bin", tmp_path / "work", tmp_path / "log"
    path.mkdir()
    folder.mkdir()
    for name in RUNNERS:
        (path / name).symlink_to(shutil.which(name))
    for name in ("aa", "zz"):
        (path / name).write_text(f"#!/bin/sh\nprintf '%s\\037' {name} \"$@\" END >> {log}\n")
        (path / name).chmod(0o755)

    def run(shell, text):
        log.write_text("")
        ended, held = os.pipe()  # every descendant holds it, so none can outlast the run
        subprocess.run(
            [path / shell, "-c", "--", text],
            cwd=folder,
            env={"PATH": str(path), "HOME": str(folder)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            pass_fds=[held],
            timeout=30,
        )
        os.close(held)
        with open(ended, "rb") as pipe:
            pipe.read()
        calls = log.read_bytes().decode().split("\x1fEND\x1f")[:-1]
        return sorted(call.split("\x1f") for call in calls), list(folder.iterdir())

    return run


def test_the_guard_reads_exactly_the_commands_that_bash_starts(started):
    rng = random.Random(SEED)
    for _ in range(ROUNDS):
        text = line(rng, rng.randint(1, 3))
        read = [[c.name, *c.args] for c in unfold.read(text).commands if c.name in ("aa", "zz")]
        assert sorted(read) == started("bash", text)[0], text


@pytest.mark.parametrize("shell", ["bash", "sh"])
def test_nothing_else_runs_or_is_written_under_an_allow_list(started, verdict, shell):
    rng = random.Random(SEED)
    passed = 0
    for _ in range(ROUNDS * 20):
        text = mutated(rng)
        if re.search(r"zz|>", text) and verdict(text, allow=ALLOW, interactive=False) == "runs":
            passed += 1
            calls, files = started(shell, text)
            assert ([call for call in calls if call[0] != "aa"], files) == ([], []), text
    assert passed > ROUNDS
