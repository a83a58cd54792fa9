"""Moved to remote/marks.py."""

from ..remote.marks import Mark, MarkReader

__all__ = ["Mark", "MarkReader"]
