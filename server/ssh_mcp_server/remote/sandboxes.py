"""The name that supervisor.py imports."""

from .sandbox.session import Sandboxes

__all__ = ["Sandboxes"]
