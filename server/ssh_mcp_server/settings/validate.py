"""Refuses settings that are fine one by one but cannot work together."""

from ..errors import BadInput
from . import PERMITS, Settings, wrapper


def check(settings: Settings) -> None:
    if unknown := [name for name in settings.permit if name not in PERMITS]:
        raise BadInput(f"There is no rule named {unknown[0]}.", f"Use {', '.join(PERMITS)}.")
    if settings.jump and settings.proxy_command:
        raise BadInput("jump and proxy_command are both set.", "Keep one of them.")
    if settings.terminal and settings.allow_lists:
        raise BadInput(
            "terminal cannot be on beside allow, because what is typed into a program would get "
            "past the allow list.",
            "Remove one of them.",
        )
    _check_shell(settings)
    _check_sandbox(settings)


def check_without_posix_shell(settings: Settings, shell: str) -> None:
    if wrapper.parse(settings.wrapper) != wrapper.Wrapper():
        raise BadInput(
            f"The wrapper `{settings.wrapper}` needs a POSIX shell, and this host's is {shell}.",
            "Build the bundle without a wrapper.",
        )
    if settings.track:
        raise BadInput(
            f"track needs a POSIX shell and Python, and this host's shell is {shell}.",
            "Build the bundle without track.",
        )


def _check_shell(settings: Settings) -> None:
    shell = settings.shell
    if shell in ("powershell", "cli", "raw"):
        check_without_posix_shell(settings, shell)
    if shell in ("cli", "raw") and settings.cwd:
        raise BadInput(
            f"shell {shell} sends commands as they are, so it has no cwd.", "Remove cwd."
        )
    if shell == "cli" and (needy := sorted({"files", "docker", "git"} & set(settings.tools))):
        raise BadInput(
            f"shell cli is for a device that offers only a terminal, so it cannot have the "
            f"{needy[0]} tools.",
            f"Remove {needy[0]} from tools.",
        )


def _check_sandbox(settings: Settings) -> None:
    sandboxed = wrapper.parse(settings.wrapper).srt
    if sandboxed and settings.forward_agent:
        raise BadInput(
            "forward_agent cannot be on under srt, because it would hand your keys to the sandbox.",
            "Turn forward_agent off.",
        )
    if not sandboxed and (settings.allow_write or settings.allow_domain):
        raise BadInput(
            "Writable folders (allow_write) and domains (allow_domain) limit only the sandbox, "
            "which is off.",
            "Set the wrapper to srt, or remove them.",
        )
