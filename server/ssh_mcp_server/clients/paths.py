"""A client starts a bundle in a folder of its own choice, where a relative path means nothing."""

import os
from pathlib import PureWindowsPath

LOCAL_PATHS = ("key", "ssh_config", "known_hosts", "local_dir", "audit_log", "log_file")


def anchor(path: str) -> str:
    """Leaves alone what is expanded later, or is absolute on any system."""
    anchored = path.startswith(("~", "$", "%")) or PureWindowsPath(path).anchor
    return path if anchored else os.path.abspath(path)
