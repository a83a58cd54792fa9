"""Picks the driver that fits a host."""

from ..person import Caller
from ..settings import Settings, validate, wrapper
from ..ssh.host import Host
from .driver import Driver


def dialect_of(settings: Settings, server_version: str | None) -> str:
    """One of posix, powershell, cli and raw."""
    if settings.shell in ("powershell", "cli", "raw"):
        return settings.shell
    if settings.shell == "auto" and "windows" in (server_version or "").lower():
        validate.check_without_posix_shell(settings, "PowerShell")
        return "powershell"
    return "posix"


def usual_driver(dialect: str) -> type[Driver]:
    """Each is imported only for the hosts that need it."""
    if dialect == "cli":
        from .device.driver import Device

        return Device
    if dialect == "raw":
        from .raw import Raw

        return Raw
    if dialect == "powershell":
        from .powershell import PowerShell

        return PowerShell
    from .posix import Posix

    return Posix


async def driver_for(host: Host, dialect: str, caller: Caller) -> Driver:
    """One that is ready for a command."""
    from .posix import NoPython

    kind = usual_driver(dialect)
    if wrapper.parse(host.settings.wrapper).srt:
        from ..sandbox.backend import Sandboxed

        kind = Sandboxed
    driver = kind(host)
    try:
        await driver.prepare(caller)
    except NoPython:
        from .script.driver import Scripted

        driver = Scripted(host)
        await driver.prepare(caller)
    return driver
