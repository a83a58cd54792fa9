"""The one path that every tool's work takes: guard, ask, run under the wrapper, record."""

from .call import Call
from .judging import MAX_STDIN
from .runner import Runner
from .waiting import PROGRESS_EVERY, Patience

__all__ = ["MAX_STDIN", "PROGRESS_EVERY", "Call", "Patience", "Runner"]
