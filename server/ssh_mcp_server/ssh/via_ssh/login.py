"""Logs in by the system's ssh, under our host-key rules and with our answers to its prompts."""

import asyncio
import contextlib
import os
import re
import sys

from ...errors import ConnectFailed, Problem
from ...threads import in_thread, start_thread
from .. import agent, keys, process
from ..login import Login
from ..session import Session
from ..text import printable
from . import askpass
from . import session as sessions
from .command_line import literal
from .host_keys import HostKeyCheck
from .key_files import KeyFiles
from .progress import Progress
from .session import SshSession

# Ends the master and removes its folder when our end of its stdin closes, even if we are killed.
WATCHDOG = 'exec 3<&0; (read -r _ <&3; rm -rf -- "$0"; kill 0) >/dev/null 2>&1 & exec "$@" 3<&-'
SECONDS_BETWEEN_PINGS = 3
# How many may go unanswered. ssh cannot be patient just at first, while PAM opens the session.
PINGS, PINGS_IF_SLOW = 2, 13
NO_AGENT = (
    "forward_agent is on, but this machine has no SSH agent to forward. The user can start one,"
    " and name it in SSH_AUTH_SOCK or the ssh config's IdentityAgent."
)
TOO_OLD = Problem(
    "This ssh is too old to be given a password or a passphrase.", "Install OpenSSH 8.5 or later."
)
PASSPHRASE_PROMPT = re.compile(r"Enter passphrase for key '(.*)': ?")


async def log_in(login: Login, through: Session | None, why: str) -> Session:
    session = SshSession(login, through)
    session.carrier = f"ssh, because {why}"
    if login.forwards_agent and agent.is_missing(login.target):
        session.line.set(ForwardAgent="no")  # or commands would get a socket that is dead
        session.agent_hint = NO_AGENT
        login.tell(NO_AGENT)
    attempt = _Attempt(login, session)
    try:
        await attempt.prepare(through)
        await attempt.run()
    except BaseException:
        session.close()
        raise
    return session


class _Attempt:
    """Starts ssh and answers its prompts."""

    _host_key: HostKeyCheck
    _progress: Progress

    def __init__(self, login: Login, session: SshSession) -> None:
        self._login, self._session, self._credentials = login, session, login.credentials
        self._keys = KeyFiles(login, session.folder)
        self._failure: Problem | None = None

    async def prepare(self, through: Session | None) -> None:
        login, target, line = self._login, self._login.target, self._session.line
        login.step, self._credentials.rejected_keys = "route", []
        if isinstance(through, SshSession):
            proxy = through.proxy_command(target.host, target.port)
            line.set(ProxyUseFdpass="no")
        else:
            proxy = target.expand(login.stop.proxy_command or "none", process.quote)
        line.set(ProxyCommand=proxy.replace("%", "%%"), BatchMode="no", ControlPath="none")
        pings = PINGS_IF_SLOW if login.memory.starts_slowly else PINGS
        line.set(ServerAliveInterval=str(SECONDS_BETWEEN_PINGS), ServerAliveCountMax=str(pings))
        self._host_key = await in_thread(HostKeyCheck, login, self._session.folder)
        self._host_key.configure(line)
        self._progress = Progress(login, self._session, self._host_key, self._keys.copies)
        await self._keys.gather()
        line.options += [("IdentityFile", literal(path)) for path in self._keys.paths]
        if self._keys.copies:  # neither they nor their throwaway passphrase are worth keeping
            # Only Apple's ssh knows UseKeychain. Our IgnoreUnknown hides the config's, hence `*`.
            line.set(IgnoreUnknown="*", UseKeychain="no", AddKeysToAgent="no")
        if self._keys.only_these:
            line.set(IdentitiesOnly="yes")
        program = await in_thread(askpass.write_program, self._session.folder, line.program)
        if not program:  # ssh would wait for an answer on a console that nobody sees
            line.set(BatchMode="yes")
            self._credentials.unusable_keys.append(TOO_OLD)
        line.environment |= await self._session.askpass.start(program)

    async def run(self) -> None:
        session, progress = self._session, self._progress
        session.askpass.on_prompt = self._on_prompt
        master = session.master = self._start()
        loop = asyncio.get_running_loop()
        listener = start_thread(progress.listen, master.stderr, not sessions.HAS_MASTERS, loop)
        started = loop.time()
        while not progress.logged_in:
            await asyncio.sleep(min(0.002 + (loop.time() - started) / 50, 0.1))
            if has_ended := master.poll() is not None:
                await in_thread(listener.join, 0.2)
            progress.follow()
            if self._failure:
                raise self._failure
            if has_ended and not progress.logged_in:
                raise await in_thread(progress.diagnosis)
        session.askpass.on_prompt = session.repeat_answer
        if sessions.HAS_MASTERS:
            session.askpass.close()
            session.answers.clear()
            session.use_master(str(session.folder / "s"))
            start_thread(self._watch, master)
        else:
            session.line.set(StrictHostKeyChecking="yes", NumberOfPasswordPrompts="1")
            await in_thread(process.stop, master)

    def _start(self) -> process.Child:
        folder, line = self._session.folder, self._session.line
        if sessions.HAS_MASTERS:
            path = literal(folder / "s")
            options = {"ControlMaster": "yes", "ControlPath": path, "LogLevel": "DEBUG1"}
            if "logverbose" in line.target.options:
                options["LogVerbose"] = sessions.LOG_REPLIES
            argv = line.argv("-N", "-T", "-E", str(self._session.master_log), command=(), **options)
            argv = ["/bin/sh", "-c", WATCHDOG, str(folder), *argv]
        else:
            argv = line.argv("-N", "-T", LogLevel="DEBUG1")  # the log comes on stderr
        try:
            return process.spawn(argv, line.environment)
        except OSError as error:
            cause = f"ssh cannot start: {error.strerror}."
            raise ConnectFailed("route", cause, "Repair OpenSSH's client.") from None

    def _watch(self, master: process.Child) -> None:
        """A master that is stopped would never notice the silence that it causes."""
        assert sys.platform != "win32"
        with contextlib.suppress(ChildProcessError):
            if os.WIFSTOPPED(os.waitpid(master.pid, os.WUNTRACED)[1]):
                self._session.end_soon("ssh was stopped on this machine")
                master.kill()
                return
        if not self._session.ended:
            self._session.end_if_lost("")

    async def _on_prompt(self, prompt: str, is_notice: bool) -> str | None:
        try:
            self._progress.follow()
            if self._failure:
                raise self._failure
            if is_notice:  # such as "Confirm user presence"
                self._login.questions.host_said(prompt)
                return None
            self._login.questions.host_answered()
            return await self._answer(prompt)
        except Problem as problem:
            self._failure = problem
            # An ssh that gets no answer sends an empty one, which counts as a failed try.
            await asyncio.Event().wait()
            return None

    async def _answer(self, prompt: str) -> str | None:
        login, credentials, answers = self._login, self._credentials, self._session.answers
        if login.step == "host key":
            self._host_key.confirm(self._progress.complaints)
            return "yes"
        if login.step != "login":  # a proxy command asks, and must not get this host's password
            return answers.get(prompt) or await login.questions.ask(printable(prompt, 2000))
        instructions = self._progress.take_instructions()
        # Before 8.5, which also brought LogVerbose, a host's prompt can look like ssh's own.
        is_forgeable = self._progress.host_may_prompt and "logverbose" not in login.target.options
        found = None if is_forgeable else PASSPHRASE_PROMPT.fullmatch(prompt)
        if found:
            answer = await self._passphrase(found[1])
        elif (answer := await credentials.answer(prompt, preamble=instructions)) is None:
            raise self._progress.denied()
        if answer and (found or credentials.sent_only_a_password):
            answers[prompt] = answer
        return answer

    async def _passphrase(self, key: str) -> str | None:
        if key.replace("\\", "/") in self._keys.copies:
            return self._keys.passphrase
        passphrase = await self._credentials.passphrase(key)
        if not passphrase:
            self._credentials.unusable_keys.append(
                keys.Locked(key, self._login.settings, self._login.secrets.has("passphrase"))
            )
        return passphrase
