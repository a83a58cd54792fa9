"""Failures that a user or a model can act on. Anything else is a bug."""


class Problem(Exception):
    """A cause and the next step, shown without a traceback."""

    def __init__(self, cause: str, fix: str = "") -> None:
        super().__init__(f"{cause} {fix}".strip())
        self.cause = cause
        self.fix = fix


class BadInput(Problem):
    """A setting, argument or file that cannot be used."""


class Refused(Problem):
    """The guard said no. `rule` is short and stable enough for an audit log."""

    def __init__(self, rule: str, cause: str, fix: str = "") -> None:
        super().__init__(cause, fix)
        self.rule = rule


class ConnectFailed(Problem):
    """No session. `step` is "settings", "route", "host key" or "login"."""

    def __init__(self, step: str, cause: str, fix: str = "") -> None:
        super().__init__(cause, fix)
        self.step = step


class Unreachable(ConnectFailed):
    """The host is down, starting or stopping, or the way to it is. That may pass by itself."""


class LinkLost(Problem):
    """A session that worked has ended or gone silent."""


class ChannelRefused(Problem):
    """The host allows no further channel on this session for now (MaxSessions)."""


class NotStarted(Problem):
    """The host was reached, but the command did not run."""


class SudoRejected(NotStarted):
    """Another try with the same password could lock the account."""


def is_unreachable(problem: Problem) -> bool:
    """Whether another attempt is safe and may succeed, unlike after a refused login or host key."""
    return isinstance(problem, Unreachable)
