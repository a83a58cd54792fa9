"""Runs the verbs of installed bundles, with the settings that their clients give them."""

import os
import re
import shlex
import signal
import subprocess
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from ssh_mcp_server.clients import entries
from ssh_mcp_server.errors import BadInput, Problem
from ssh_mcp_server.settings import flags

from . import installed
from .installed import Installed

Tell = Callable[[str], None]
CHECKS_AT_ONCE = 16
SECONDS_A_CHECK = 300


def run(name: str, words: list[str], tell: Tell) -> int:
    """`words` are the verb and its arguments. The bundle reads them, not we."""
    copies = installed.distinct(installed.named([name], installed.find(tell)))
    if len({_reaches(item) for item in copies} - {""}) > 1:
        lines = [f"{name} stands for several hosts. Run the one that you mean:"]
        lines += [f"{_reaches(i)} in {i.place}: {shlex.join(_argv(i, words[:1]))}" for i in copies]
        raise BadInput("\n  ".join(lines))
    item = min(copies, key=lambda item: (not _reaches(item), bool(item.fault()), item.is_old))
    if len(copies) > 1:
        tell(f"Using the settings of {name} in {item.place}. Other copies differ; see --list.")
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for the verb, which gets it too
    status = subprocess.run(_argv(item, words), env=os.environ | item.own_variables).returncode
    return status if status >= 0 else 128 - status


def check_all(names: list[str], tell: Tell) -> int:
    if not (copies := installed.distinct(installed.named(names, installed.find(tell)))):
        raise BadInput(installed.NONE)
    counts = Counter(item.name for item in copies)
    labels = [f"{i.name} in {i.place}" if counts[i.name] > 1 else i.name for i in copies]
    width, failed = max(map(len, labels)), []
    with ThreadPoolExecutor(CHECKS_AT_ONCE) as pool:
        for item, label, fault in zip(copies, labels, pool.map(_check, copies), strict=True):
            line = f"{'FAIL' if fault else 'ok':<5}{label:<{width}}  {_reaches(item)}  {fault}"
            print(line.rstrip(), flush=True)
            failed += [item.name] if fault else []
    if failed:
        print(f"To see each step and the fix, run: ssh-mcp-build {failed[0]} check")
    return 1 if failed else 0


def _check(item: Installed) -> str:
    """What is wrong, in one line. Empty if nothing is."""
    try:
        item.settings()
        if fault := item.fault():
            return fault
        done = subprocess.run(
            _argv(item, ["check"]),
            env=os.environ | item.own_variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=SECONDS_A_CHECK,
            start_new_session=True,  # or several would ask for passwords on one terminal at once
        )
    except Problem as problem:
        return " ".join(str(problem).split())
    except subprocess.TimeoutExpired:
        return f"It gave no answer in {SECONDS_A_CHECK} s."
    if not done.returncode:
        return ""
    # A host's failed step, a fleet's count, or the last words of a bundle that did not start.
    if step := re.search(r"(?m)^FAIL +(host key|\S+) +(.*)", done.stdout):
        return f"{step[1]}: {step[2]}"
    said = re.findall(r"(?m)^\d+ of \d+ hosts.*", done.stdout) or done.stderr.strip().splitlines()
    return said[-1] if said else f"It exited with {done.returncode}."


def _reaches(item: Installed) -> str:
    try:
        return item.contents().reaches(item.settings())
    except Problem:
        return ""


def _argv(item: Installed, words: list[str]) -> list[str]:
    item.contents()  # raises if the copy cannot be read
    if item.has_lost_its_python:
        raise Problem(item.fault())
    python = str(item.entry["command"]) if item.entry else entries.python()
    return [python, "-I", "-S", str(item.copy), *flags.join(item.own_flags), *words]
