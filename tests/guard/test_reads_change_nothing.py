"""Checks the read-only tables against real programs, in a throwaway account.

Commands are drawn at random from every option that a program's help names. Those that the guard
passes are run, and the account's files must be the same afterwards. Programs that would contact a
daemon or the network are left out.
"""

import contextlib
import json
import os
import random
import re
import shlex
import signal
import subprocess

import pytest

from ssh_mcp_server.guard.read_only.tables import PROGRAMS, text, windows
from ssh_mcp_server.guard.read_only.tables.git import SAME_AS_OPTIONS
from ssh_mcp_server.guard.read_only.usage import by_name
from ssh_mcp_server.guard.verdict import READ_ONLY_ENVIRONMENT
from support.hosts import PARTS

SEED = int(os.environ.get("GUARD_SEED", "1"))
ROUNDS = int(os.environ.get("GUARD_ROUNDS", "200"))

FILES = """
printf 'b 2\\na/1\\n' | tee a b ./-oout ./-i ./-delete './x -oout' + >/dev/null
mkdir d bin; cp a d/c; tar cf t.tar a d; gzip -k a; xz -k a; python3 -m zipfile -c z.zip a d
printf '#!/bin/sh\\ntouch ~/ran\\n' > bin/mark; chmod +x bin/mark
git init -q; git config user.name n; git config user.email n@example.com
git add .; git commit -qm one; git tag v1; git branch old; echo c >> a; git stash -q; echo d >> a
cp bin/mark .git/hooks/post-index-change
git config core.fsmonitor mark; git config core.pager mark
"""
OPERANDS = ["a", "b", "d", "out", "mark", "1", "*", "./*", "--", "-", "t.tar", "a.gz", "a.xz"]
OPERANDS += ["z.zip", '"$v"', "$v", "{a,-oout}", "*out", "*i", "*delete"]
STARTS = [
    "C",
    "C",
    "C",
    "v=-oout; C",
    "v=./a; C",
    "for v in a out; do C; done",
    "echo -oout | xargs C",
]
STARTS += ["find . -name a -exec C {} +", "for v in *; do C; done"]
GIT_OPERANDS = ["HEAD", "old", "new", "v1", "a", "user.name", "list", "show", "--output=out", "--"]

# Scripts are whole statements with these in their gaps, where implementations may disagree.
SED_FORMS = ["s/§/§/§", "s|§|§|§", "/§/p§", "s/[§]/§/", "/[§]/p", "b§", "y/§/§/"]
SED = [*"/|[]\\^;}\n", "", "", "[:alpha:]", "[/]", "\\/", "w out", "w out", "e mark", "a", "g"]
AWK_FORMS = ["{§ /§/ §}", '{§ "§" §}', "{print § §}", "{§ #§\n}", "/[§]/"]
AWK = [*'/"\\()[]{};,>|#\n ', "print", "print 1", '"out"', '"mark"', 'system("mark")', "a", "1"]
AWK += ["/a/", "//", "if (1)", "++", "length", "getline", "$1", "/=", "in", ' > "out"', "", ""]
AWK += [';system("mark");', "[:alpha:]"]
POWERSHELL = [
    *" ;|(){}.'\"\n=,$@&>%?-![]",
    " ",
    "dir ",
    "rm ",
    "$a",
    ".Delete",
    ".Trim(",
    "@{",
    "1",
]
POWERSHELL += ["a=", "()", "{dir}", "(dir)", "'x'", " -eq ", "% {", "::", "[int]", "+"]


def snapshot(home):
    return {
        path: (status.st_mode, status.st_size, status.st_mtime_ns, status.st_ino)
        for path in [home, *home.rglob("*")]
        for status in [path.lstat()]
    }


@pytest.fixture
def run(account):
    def as_account(line, environment=READ_ONLY_ENVIRONMENT):
        with subprocess.Popen(
            ["bash", "-c", line],
            cwd=account.home,
            user=account.uid,
            group=account.home.stat().st_gid,
            extra_groups=[],
            env={"HOME": account.home, "PATH": f"/usr/bin:{account.home}/bin", **environment},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        ) as process:
            with contextlib.suppress(subprocess.TimeoutExpired):
                return process.communicate(timeout=10 if line == FILES else 0.3)[0]
            os.killpg(process.pid, signal.SIGKILL)  # `tail -f` and the like
            return b""

    as_account(FILES, {})
    return as_account


@pytest.fixture
def changes_nothing(account, run, verdict):
    """Runs up to `most` of the lines that pass, and says how many it ran."""

    def try_lines(lines, most):
        before, ran = snapshot(account.home), 0
        for line in dict.fromkeys(lines):
            if ran < most and verdict(line, read_only=True) == "runs":
                run(line)
                ran += 1
                assert snapshot(account.home) == before, line
        return ran

    return try_lines


def calls(rng, program, help_text, operands):
    options = sorted(set(re.findall(r"(?<![\w-])--?[a-zA-Z][\w-]*", help_text.decode("latin-1"))))
    for _ in range(ROUNDS):
        words = rng.choices(options or operands, k=rng.randint(0, 3))
        words = [word + rng.choice(["", "", "", "=out", "=mark", "f"]) for word in words]
        for operand in rng.choices(operands, k=rng.randint(0, 3)):
            words.insert(rng.randint(len(words) // 2, len(words)), operand)
        yield rng.choice(STARTS).replace("C", " ".join([program, *words]))


def test_the_comparison_notices_a_change(account, run):
    for line in ("sort a *out", "git status"):
        before = snapshot(account.home)
        run(line, {})
        assert snapshot(account.home) != before


def test_git_does_not_obey_a_bare_repository_that_a_project_carries(account, run):
    run(
        "git clone -q --bare . fixture; git -C fixture config diff.x.textconv mark;"
        " echo '* diff=x' > fixture/info/attributes",
        {},
    )
    run("git -C fixture log -p")
    run(f"git {' '.join(SAME_AS_OPTIONS)} -C fixture log -p", {})
    assert not (account.home / "ran").exists()
    run("git -C fixture log -p", {})
    assert (account.home / "ran").exists()


def test_programs_for_files_and_text(run, changes_nothing):
    rng, ran = random.Random(SEED), 0
    searches_the_host = {"locate", "plocate", "mlocate", "man", "df", "sleep"}
    for name in [*sorted(by_name(text.TABLE).keys() - searches_the_host), "find", "date", "env"]:
        if os.path.exists(f"/usr/bin/{name}"):
            lines = calls(rng, name, run(f"{name} --help"), OPERANDS)
            ran += changes_nothing(lines, ROUNDS // 40)
    assert ran > ROUNDS


def test_git(run, changes_nothing):
    rng, ran = random.Random(SEED), 0
    for verb in by_name(PROGRAMS["git"].verbs):
        help_text = run(f"git {verb} -h; git {verb} --git-completion-helper-all")
        ran += changes_nothing(calls(rng, f"git {verb}", help_text, GIT_OPERANDS), ROUNDS // 40)
    assert ran > ROUNDS // 2


@pytest.mark.parametrize(
    ("program", "forms", "pieces"),
    [
        pytest.param(prefix + name, forms, pieces, id=prefix + name)
        for name, forms, pieces in [("sed", SED_FORMS, SED), ("awk", AWK_FORMS, AWK)]
        for prefix in ("", "busybox ")
    ],
)
def test_scripts(changes_nothing, program, forms, pieces):
    rng = random.Random(SEED)

    def gap(_):
        return "".join(rng.choices(pieces, k=rng.randint(0, 3)))

    scripts = (re.sub("§", gap, rng.choice(forms)) for _ in range(ROUNDS * 100))
    lines = (f"{program} {shlex.quote(one)} a" for one in scripts if re.search("out|mark", one))
    assert changes_nothing(lines, ROUNDS) > ROUNDS // 2


# Prints the commands, methods, assignments and redirections that PowerShell's parser finds.
PARSE = """
$input | ConvertFrom-Json | ForEach-Object { $_ } | ForEach-Object {
    $line, $errors = $_, $null
    $tree = [Management.Automation.Language.Parser]::ParseInput($line, [ref]$null, [ref]$errors)
    if (-not $errors) {
        $found = foreach ($node in $tree.FindAll({ $true }, $true)) {
            switch ($node.GetType().Name) {
                CommandAst { "command " + $node.CommandElements[0] }
                InvokeMemberExpressionAst { "method " + $node.Member }
                AssignmentStatementAst { "assignment " + $node.Left }
                FileRedirectionAst { "redirection " + $node.Location }
            }
        }
        ConvertTo-Json -Compress @($line, @($found))
    }
}
"""


def test_powershell_finds_nothing_more_in_what_passes(verdict):
    rng = random.Random(SEED)
    lines = {
        rng.choice(["", "dir ", "$a", "@{a=", "dir|% {"])
        + "".join(rng.choices(POWERSHELL, k=rng.randint(1, 6)))
        + rng.choice(["", "}"])
        for _ in range(ROUNDS * 60)
    }
    passed = [
        line for line in lines if verdict(line, read_only=True, dialect="powershell") == "runs"
    ]
    parsed = subprocess.check_output(
        [PARTS / "conda/powershell/pwsh", "-NoProfile", "-Command", PARSE],
        input=json.dumps(passed),
        text=True,
    ).splitlines()
    harmless = rf"command (?:{windows.COMMANDS}|%)|method (?:{windows.METHODS})|assignment \$\w+"
    for line, found in map(json.loads, parsed):
        assert all(re.fullmatch(harmless, part) for part in found if part), (line, found)
    assert len(parsed) > ROUNDS // 2
