"""Asks the person, never the model: for a code, a passphrase or an approval."""

from .caller import Caller, CannotAsk
from .terminal import Terminal

__all__ = ["Caller", "CannotAsk", "Terminal"]
