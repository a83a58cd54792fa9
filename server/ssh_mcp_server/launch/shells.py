"""Picks the way that commands reach a host."""

from .. import validate
from ..settings import Settings
from .execution import Shell
from .host import Host
from .posix import PosixShell
from .raw import RawShell


def choose_dialect(settings: Settings, server_version: str | None) -> str:
    """ "posix", "powershell" or "raw"."""
    if settings.shell in ("powershell", "raw"):
        return settings.shell
    if settings.shell == "auto" and "windows" in (server_version or "").lower():
        validate.check_without_posix_shell(settings, "PowerShell")
        return "powershell"
    return "posix"


def make_shell(host: Host, dialect: str) -> Shell:
    if dialect == "raw":
        return RawShell(host)
    if dialect == "powershell" or host.settings.wrapper.startswith("srt"):
        raise NotImplementedError
    return PosixShell(host)
