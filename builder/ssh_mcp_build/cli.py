"""The builder's command line."""

import inspect
import io
import os
import shlex
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from ssh_mcp_server import __version__
from ssh_mcp_server.cli import VERBS
from ssh_mcp_server.clients import CLIENTS
from ssh_mcp_server.clients.contents import Contents
from ssh_mcp_server.clients.installing import notes_on_other_copies
from ssh_mcp_server.errors import BadInput, Problem
from ssh_mcp_server.settings import SPECS, flag, help_text, values

from . import build, listing, manage, platforms, summary, targets, verbs

Words = list[str] | None
COMMON, BUILDING, MANY = "Most used", "Building", "Many hosts"
COMMON_SETTINGS = ("host", "key", "tools", "ask", "wrapper")
HELP = f"""Give an AI client one tool, called NAME, for one SSH host.

\b
ssh-mcp-build web --host me@192.0.2.7 --install claude-code
ssh-mcp-build web --host me@192.0.2.7      dist/web.mcpb for Claude Desktop
ssh-mcp-build web check                    run a verb of an installed bundle
ssh-mcp-build check                        check them all
ssh-mcp-build --upgrade web --ask changes  change one setting

The verbs are {", ".join(VERBS)}. Each has its own --help.
"""


def _option(group: str, names: str, value_name: str, help: str, hidden: bool = False) -> Any:
    return Option(
        names,
        metavar=value_name,
        help=help,
        hidden=hidden,
        show_default=False,
        rich_help_panel=group,
    )


def _with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer an option for each setting in place of `**flags`."""
    *own, _ = inspect.signature(command).parameters.values()
    parameters = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in own]

    def add(key: str, kind: Any, option: Any) -> None:
        only, annotation = inspect.Parameter.KEYWORD_ONLY, Annotated[kind, option]
        parameters.append(inspect.Parameter(key, only, default=None, annotation=annotation))

    for key, spec in SPECS.items():
        kind: Any = Words if spec.repeatable else str | None
        group = COMMON if key in COMMON_SETTINGS else spec.group
        if spec.read is values.switch:
            kind = bool | None
            # Listed beside its twin, it would squeeze every explanation into a narrow column.
            add(f"no_{key}", kind, _option(group, flag(f"no_{key}"), "", "", hidden=True))
        # A secret's option exists only to be refused without printing its value.
        add(key, kind, _option(group, flag(key), spec.value_name, help_text(key), spec.secret))
    # Typer lists the groups, and the options in each, in this order.
    parameters.sort(key=lambda parameter: parameter.name not in COMMON_SETTINGS)
    command.__dict__["__signature__"] = inspect.Signature(parameters)
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command(
    help=HELP,
    epilog="Each on/off setting also has a --no- form, such as --no-terminal.",
    no_args_is_help=True,
    add_help_option=False,  # Typer's own is listed with a type, <bool>
)
@_with_settings
def command(
    context: typer.Context,
    names: Annotated[Words, Argument(metavar="NAME", hidden=True)] = None,
    install: Annotated[
        Words,
        _option(
            COMMON, "--install", "CLIENT", f"Also install it in {', '.join(CLIENTS)}. Repeatable."
        ),
    ] = None,
    sources: Annotated[
        Words,
        _option(
            COMMON,
            "--from",
            "SOURCE",
            "Build a bundle for each host in an inventory file, or in ssh-config. Repeatable.",
        ),
    ] = None,
    list_installed: Annotated[
        bool, _option(COMMON, "--list", "", "Show the installed bundles and their settings.")
    ] = False,
    upgrade: Annotated[
        bool,
        _option(
            COMMON,
            "--upgrade",
            "",
            "Rebuild those named, or all, in every client. Only settings that you give change.",
        ),
    ] = False,
    uninstall: Annotated[
        bool, _option(COMMON, "--uninstall", "", "Remove those named from every client.")
    ] = False,
    out: Annotated[
        Path, _option(BUILDING, "--out", "DIR", "Where to write the bundles. Default: dist.")
    ] = Path("dist"),
    platform: Annotated[
        Words,
        _option(
            BUILDING,
            "--platform",
            "PLATFORM",
            f"Where the bundle runs: {platforms.CHOICES}. Repeatable. "
            "Default: here, windows-x64 and macos-arm64.",
        ),
    ] = None,
    replace: Annotated[
        bool,
        _option(BUILDING, "--replace", "", "Go on even if a limit, host or version is lost."),
    ] = False,
    fleet: Annotated[
        str | None, _option(MANY, "--fleet", "NAME", "Build one bundle for all the hosts.")
    ] = None,
    add_pattern: Annotated[
        Words,
        _option(MANY, "--add-pattern", "GLOB_OR_CIDR", "Addresses that a fleet may add later."),
    ] = None,
    example_config: Annotated[
        bool, _option(MANY, "--example-config", "", "Print an example inventory.")
    ] = False,
    version: Annotated[bool, _option(BUILDING, "--version", "", "Print the version.")] = False,
    help: Annotated[bool, Option("--help", "-h", hidden=True)] = False,
    **flags: object,
) -> None:
    if help:
        print(context.get_help())
        return
    if version:
        print(f"ssh-mcp-build {__version__}")
        return
    if example_config:
        from .inventory import EXAMPLE

        print(EXAMPLE, end="")
        return
    for key in SPECS:
        if flags.pop(f"no_{key}", None):
            flags[key] = False
    names, out = names or [], Path(os.path.expanduser(out))
    if list_installed or upgrade or uninstall:
        has_settings = any(value is not None for value in flags.values())
        for_a_build = platform or install or sources or fleet or add_pattern
        if list_installed + upgrade + uninstall > 1 or for_a_build:
            raise BadInput("--list, --upgrade and --uninstall do not go with those options.")
        if upgrade:
            raise typer.Exit(manage.upgrade(names, flags, replace, out, _tell))
        if has_settings:
            raise BadInput("--list and --uninstall take only names.")
        raise typer.Exit((listing.show if list_installed else manage.uninstall)(names, _tell))

    chosen, notes = targets.choose(names, flags, sources or [], fleet, add_pattern or [])
    built_for = platforms.choose(platform or [])
    clients = [client.lower() for client in install or []]
    _check_install(clients, built_for)
    if not replace:
        build.refuse_losses(chosen, out)
    build.build(chosen, built_for, out, _tell)
    for note in notes:
        _tell(f"Note: {note}")
    _summary(chosen, out, built_for)
    for client in clients:
        for target in chosen:
            _install(out / f"{target.name}.pyz", client, replace)
    manage.say_restart(set(clients))
    _next_steps(chosen[0], out, clients)
    for note in notes_on_other_copies(chosen):
        _tell(note)


def _check_install(clients: list[str], built_for: list[str]) -> None:
    if unknown := [client for client in clients if client not in CLIENTS]:
        raise BadInput(f"There is no client named {unknown[0]!r}.", f"Use {', '.join(CLIENTS)}.")
    if clients and platforms.choose(["here"])[0] not in built_for:
        raise BadInput("--install needs a bundle that runs here.", "Add --platform here.")


def _install(pyz: Path, client: str, replace: bool) -> None:
    sys.stdout.flush()
    argv = [sys.executable, "-I", "-S", str(pyz.absolute()), "install", client, "--brief"]
    if subprocess.run([*argv, "--replace"] if replace else argv).returncode:
        raise Problem(f"{pyz} is built, but not installed.", "The message above says why.")


def _summary(built: list[Contents], out: Path, built_for: list[str]) -> None:
    """A table of the bundles, in groups that have the same tools and limits."""
    print(f"Built for {', '.join(built_for)}:")
    groups: dict[tuple[str, ...], list[tuple[str, str, str]]] = {}
    for target in built:
        host = target.reaches(target.as_built) or "(asks for a host)"
        row = (f"{out / target.name}.pyz, .mcpb", host, target.source and f"from {target.source}")
        groups.setdefault(tuple(summary.tools_and_limits(target, target.as_built)), []).append(row)
    for details, rows in groups.items():
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            print("  " + "  ".join(map(str.ljust, row, widths)).rstrip())
        for line in details:
            print(f"    {line}")


def _next_steps(target: Contents, out: Path, installing: list[str]) -> None:
    host = "" if target.fleet or target.as_built.host else " --host USER@ADDRESS"
    if installing:
        print(f"Test it:  ssh-mcp-build {target.name} check{host}")
        return
    pyz = f"{out / target.name}.pyz"
    start = f'python "{pyz}"' if os.name == "nt" else shlex.join(["python3", pyz])
    print(f"Test it:         {start} check{host}")
    print(f"Claude Desktop:  open {out / target.name}.mcpb where Claude Desktop runs")
    print(f"Other clients:   {start} install CLIENT{host}   ({', '.join(list(CLIENTS)[1:])})")


def _tell(message: str) -> None:
    sys.stderr.write(f"{message}\n")


def _run_verb(words: list[str]) -> None:
    """Exits if the words are `check [NAME...]` or `NAME VERB ...`, which Typer must not read."""
    has_options = any(word.startswith("-") for word in words)
    if words[:1] == ["check"] and not has_options:
        sys.exit(verbs.check_all(words[1:], _tell))
    names_hosts = any(word.partition("=")[0] in ("--fleet", "--from") for word in words)
    if words[1:] and words[1] in VERBS and not (words[0].startswith("-") or names_hosts):
        sys.exit(verbs.run(words[0], words[1:], _tell))


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _run_verb(sys.argv[1:])
        # On Windows, Typer would expand `*`, `~` and `%X%` in patterns and the host's paths.
        app(prog_name="ssh-mcp-build", windows_expand_args=False)
    except Problem as problem:
        sys.exit(f"ssh-mcp-build: {problem}")
    except KeyboardInterrupt:
        sys.exit(130)
    except OSError as error:
        sys.exit(f"ssh-mcp-build: {error}. Check that the place is writable and has space.")
