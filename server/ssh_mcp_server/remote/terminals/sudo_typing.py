"""Types a password so that only sudo reads it, and none of it stays in the terminal.

Programs that read one terminal at the same time get its bytes by chance. So each sudo has a turn
in which the programs beside it are stopped. The turns take milliseconds, and the loop waits for
them.
"""

import contextlib
import os
import signal
import time
from typing import Callable, Dict, Iterable, List, Optional, Set

from .. import processes
from ..programs import ASKERS
from .device import Device
from .sight import Question, real_askers

STEP_WITHIN = 5  # seconds; only a host that is starved of CPU comes near it


class CannotKeepPrivate(Exception):
    """A process that we cannot stop is reading the terminal, or has taken it over."""


def type_password(
    device: Device, question: Question, askers: Set[int], password: bytes
) -> List[int]:
    """Gives those of the askers that took it. The others were not reading."""
    takers = []
    with contextlib.closing(_Turns(device, question)) as turns:
        if question.has_unseen_rival:
            turns.give_to(None)
            if device.is_being_read():
                raise CannotKeepPrivate
        with device.unechoed_keys():
            for pid in sorted(askers):
                if turns.give_to(pid) and offer(device, password, pid):
                    takers.append(pid)
        # Enter comes last, or one sudo could start a command that reads the next one's password.
        for pid in takers:
            turns.give_to(pid)
            offer(device, b"\n", pid)
    if len(takers) > 1 or (takers and not question.is_hidden):
        _wait_until(lambda: _keep_echo_on(device, takers))
    return takers


def _keep_echo_on(device: Device, takers: List[int]) -> bool:
    """Each sudo restores the modes that it found, and all but the first found echo off. Gives
    whether they have all done so."""
    are_done, modes = _are_idle(takers), device.modes()
    if not (modes.echoes or modes.is_raw):
        device.echo_lines()
    return are_done


class _Turns:
    def __init__(self, device: Device, question: Question) -> None:
        self._device, self._question = device, question
        self._stopped: Set[int] = set()

    def give_to(self, pid: Optional[int]) -> bool:
        """Whether that process is still a sudo that has not let its user in.

        A shell takes its terminal back if it believes that a whole job has stopped. So it gets
        time to hear of each step, and nothing is typed once it has taken the terminal.
        """
        if pid is not None and pid in self._stopped:
            self._stopped.remove(pid)
            _send({pid}, signal.SIGCONT)
            _wait_until(lambda: _are_idle([pid]))
        table = processes.table()
        members = {row.pid: row for row in table if row.group == self._question.group}
        askers = members.keys() & real_askers(table).keys()
        others = {other for other in (*askers, *self._question.rivals) if other != pid}
        if pid in askers:
            others |= _may_start_to_read(members, pid)
        if others:
            shells = {row.parent for row in members.values()} - {os.getpid(), *members}
            _wait_until(lambda: _are_idle(shells))
            self._stopped |= _send(others, signal.SIGSTOP)
            _wait_until(lambda: _are_idle(self._stopped) and _are_idle(shells))
        if self._device.front_group() != self._question.group:
            raise CannotKeepPrivate
        return pid in askers

    def close(self) -> None:
        _send(self._stopped, signal.SIGCONT)


def _may_start_to_read(members: Dict[int, processes.Process], asker: int) -> Set[int]:
    """Without those whose stop would stop the whole job: what started the asker, and an earlier
    sudo or its command."""
    sudos = {pid for pid, row in members.items() if row.name in ASKERS}
    found = {pid for pid, row in members.items() if not {pid, row.parent} & sudos}
    while asker in members:
        asker = members[asker].parent
        found.discard(asker)
    return found


def offer(device: Device, keys: bytes, reader: int) -> bool:
    """Typing wakes a process that reads. If this one sleeps on, the keys are taken back."""
    os.write(device.master, keys)
    _wait_until(lambda: not device.has_unread_input() or _are_idle([reader]))
    if not device.has_unread_input():
        return True
    device.take_back_input()
    return False


def _are_idle(pids: Iterable[int]) -> bool:
    rows: Iterable[Optional[processes.Process]]
    if processes.HAS_PROC:
        rows = map(processes.find, pids)
    else:
        rows = [row for row in processes.table() if row.pid in pids]
    return not any(row and row.is_busy for row in rows)


def _send(pids: Set[int], number: int) -> Set[int]:
    """Gives those that got it."""
    reached = set()
    for pid in pids:
        with contextlib.suppress(OSError):  # it has ended, or is root's
            os.kill(pid, number)
            reached.add(pid)
    return reached


def _wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + STEP_WITHIN
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.001)
