"""Moved to remote/text.py."""

from ..remote.text import plain as clean

__all__ = ["clean"]
