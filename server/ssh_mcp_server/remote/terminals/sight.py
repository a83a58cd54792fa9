"""One look at a terminal: what its programs wait for, and whether the real sudo is asking.

Whatever we type or report is decided from a single look. Two looks can disagree, since sudo may
reach its prompt between them.
"""

import os
from typing import Container, Dict, List, NamedTuple, Optional

from .. import processes
from ..processes import Process
from ..programs import ASKERS
from ..protocol import SUDO_PROMPT
from .device import Device, Modes
from .system_calls import waits_for

Waits = Dict[int, Optional[str]]  # by pid, as `waits_for` says


class Question(NamedTuple):
    """The terminal is waited on, and the real sudo, su or doas has not yet let its user in."""

    group: int  # of processes; it is in front
    askers: Dict[int, str]  # by pid. In a pipeline there may be several, and not all need ask.
    prompt: str
    is_hidden: bool  # the answer would not be shown
    rivals: List[int]  # other processes of ours that may take what is typed
    has_unseen_rival: bool  # one of root's, of which we cannot tell
    is_settled: bool  # no process of the group is at work, and none changed while we looked

    @property
    def is_theirs_alone(self) -> bool:
        return not (self.rivals or self.has_unseen_rival)


class Sight(NamedTuple):
    # `input`, `password` or `connection`; None while it works; `quiet` if we cannot tell.
    waiting: Optional[str]
    reader: str = ""  # the name of a program that is seen to wait for input
    takes_keys: bool = False  # a key would be read now, and not be left for a later program
    question: Optional[Question] = None


WORKING = Sight(None)


def look(device: Device, prompt: str, since_typing: float) -> Sight:
    """`prompt` is the unfinished last line of what has been printed."""
    group = device.front_group()
    if not group:
        return Sight("quiet")
    # The terminal comes before the processes, so whoever put it in this state is among them.
    modes, is_read = device.modes(), device.is_being_read()
    # Mostly the first process is the one that waits, and the whole table is slow to read.
    leader = processes.find(group) if modes.echoes or modes.is_raw else None
    table = [leader] if leader else []
    waits = {row.pid: waits_for(row.pid, device.name, since_typing) for row in table}
    if "input" not in waits.values():
        table = processes.table()
        front = (row.pid for row in table if row.group == group)
        waits = {pid: waits_for(pid, device.name, since_typing) for pid in front}
    members = [row for row in table if row.pid in waits]
    askers = {pid: name for pid, name in real_askers(table).items() if pid in waits}
    if device.modes() != modes or device.has_unread_output() or _any_busy(members, askers):
        return WORKING  # things moved while we looked, or a prompt is on its way
    question = _question(askers, members, waits, modes, prompt, is_read) if askers else None
    if question and question.is_theirs_alone:
        return Sight("password" if question.is_hidden else "input", "", True, question)
    if _any_busy(members, waits):
        return Sight(None, question=question)
    if not (question or prompt):  # an asker is checking an answer, and pauses after a wrong one
        waits.update(dict.fromkeys(askers))
    return _of_programs(members, waits, modes, prompt, is_read)._replace(question=question)


def real_askers(table: List[Process]) -> Dict[int, str]:
    """A name or a prompt proves nothing, but only a setuid program runs as root for our account.

    Once it has let its user in, it has a child, or it has become root's altogether. That child
    has the same name at first.
    """
    named = {row.pid for row in table if row.name in ASKERS}
    parents = {row.parent for row in table}
    return {
        row.pid: ASKERS[row.name]
        for row in table
        if row.pid in named
        and row.pid not in parents
        and row.parent not in named
        and processes.runs_as_root(row.pid)
        and _is_ours(row.pid)
    }


def _question(
    askers: Dict[int, str],
    members: List[Process],
    waits: Waits,
    modes: Modes,
    prompt: str,
    is_read: bool,
) -> Optional[Question]:
    # sudo-rs waits in `poll`, so only its prompt shows it. Outside Linux, even that may be empty.
    if not (is_read or (not modes.echoes and (prompt or not processes.HAS_PROC))):
        return None
    others = [row for row in members if row.pid not in askers]
    # Outside Linux we can tell of no process, so that is no ground for suspicion there.
    unknown = [row for row in others if waits[row.pid] == "quiet" and processes.HAS_PROC]
    if modes.is_raw and any(row.name in ASKERS for row in others):
        return None  # an earlier sudo passes every key on to its command
    unknown = [row for row in unknown if row.name not in ASKERS]
    rivals = [row.pid for row in others if waits[row.pid] == "input"]
    rivals += [row.pid for row in unknown if _is_ours(row.pid)]
    has_unseen_rival = any(row.pid not in rivals for row in unknown)
    group = members[0].group
    members_now = [row for row in processes.table() if row.group == group]
    is_settled = members_now == members and not _any_busy(members, waits)
    return Question(group, askers, prompt, not modes.echoes, rivals, has_unseen_rival, is_settled)


def _of_programs(
    members: List[Process], waits: Waits, modes: Modes, prompt: str, is_read: bool
) -> Sight:
    reader = next((row.name for row in members if waits[row.pid] == "input"), "")
    found = set(waits.values())
    # Under hidepid, a setuid program is not in the table at all.
    shows_sudo_prompt = not modes.echoes and not modes.is_raw and SUDO_PROMPT in prompt
    if (is_read or shows_sudo_prompt) and not found & {"input", "running"}:
        found.add("quiet")
    if found == {None} and not modes.is_by_line:
        found.add("quiet")  # it takes single keys, perhaps through another process, as tmux does
    waiting = next((what for what in ("input", "quiet", "connection") if what in found), None)
    if waiting not in ("input", "quiet"):
        return Sight(waiting)
    takes_keys = bool(reader or is_read or (prompt and not modes.echoes))
    return Sight("password" if modes.hides_line else waiting, reader, takes_keys)


def _any_busy(members: List[Process], pids: Container[int]) -> bool:
    return any(row.is_busy for row in members if row.pid in pids)


def _is_ours(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True
