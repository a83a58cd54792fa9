"""`Host` has moved to ssh/host.py."""

from ..ssh.host import Host

__all__ = ["Host"]
