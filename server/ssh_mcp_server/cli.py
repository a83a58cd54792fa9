"""A bundle's command line. Each verb loads only what it needs."""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

from . import __version__
from .bundle import Bundle
from .errors import Problem
from .settings import SPECS, flag, flags, variable
from .settings.flags import FLAGS

# Each is a module of `verbs` with `main(bundle, flags, args)` and perhaps `add_arguments(parser)`.
VERBS = {
    "serve": "serve MCP on stdio (the default)",
    "run": "run one command as the tool would",
    "jobs": "list the jobs on the host",
    "attach": "watch a job live, and type into it if it is a terminal",
    "stop": "kill a job",
    "check": "test the settings, the login and the sandbox, and explain a failure",
    "setup": "ask for what a login needs, then install a key or store a secret",
    "sandbox": "write and verify an srt policy on the host",
    "log": "show the audit log as a table, or follow it",
    "changes": "list what calls changed in the tracked folders, or show one change as a diff",
    "undo": "put back the files of one change",
    "install": "add this bundle to a client's configuration",
    "uninstall": "remove this bundle from a client's configuration",
    "config": "show the settings in force and where each came from",
}


class _Parser(argparse.ArgumentParser):
    advice = ""
    own_help = ""

    def format_help(self) -> str:
        return self.own_help or super().format_help()

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. {self.advice}--help lists the options.\n")


def main(bundle: Bundle, argv: Sequence[str]) -> int:
    for closed in (name for name in ("stdin", "stdout", "stderr") if not getattr(sys, name)):
        setattr(sys, closed, open(os.devnull, "r+"))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        _refuse_unavailable_flags(bundle, argv)
        given, others = flags.split(argv)
        name = next((word for word in others if word in VERBS), None)
        verb = importlib.import_module(f"{__package__}.verbs.{name or 'serve'}")
        args = argparse.Namespace(argv=list(argv))
        if others:  # a client's launch line has none, and should start fast
            parser = _parser(bundle, name, getattr(verb, "add_arguments", None))
            given = vars(parser.parse_intermixed_args(argv, args))
        status: int = verb.main(bundle, {key: given.get(key) for key in FLAGS}, args)
        sys.stdout.flush()
    except Problem as problem:
        print(f"{bundle.name}: {problem}", file=sys.stderr)
        return 1
    except BrokenPipeError:  # as in `config | head -1`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    return status


def _refuse_unavailable_flags(bundle: Bundle, argv: Sequence[str]) -> None:
    # argparse would print a secret's value back in its complaint.
    given = {word.partition("=")[0] for word in argv}
    for key in SPECS.keys() - FLAGS.keys():
        if flag(key) in given and SPECS[key].secret:
            raise Problem("Secrets have no flag.", f"Set {variable(bundle.name, key)} instead.")
        if flag(key) in given:
            raise Problem(f"{flag(key)} works only at build time.", "Build the bundle again.")


def _parser(
    bundle: Bundle, verb: str | None, add_own: Callable[[argparse.ArgumentParser], None] | None
) -> argparse.ArgumentParser:
    listing = "\n".join(f"  {name:<11}{summary}" for name, summary in VERBS.items())
    secrets = ", ".join(key for key, spec in SPECS.items() if spec.secret)
    parser = _Parser(
        bundle.archive.name,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    if verb:
        parser.description = VERBS[verb]
        parser.epilog = "It takes settings too, such as --host. --help without a verb lists them."
        parser.add_argument("verb", choices=[verb], metavar=verb, help=argparse.SUPPRESS)
        if add_own:
            add_own(parser)
        own = " ".join(parser.format_usage().partition("[-h]")[2].split())
        parser.usage = " ".join(filter(None, ["%(prog)s", verb, own, "[SETTINGS]"]))
        parser.own_help = parser.format_help()  # before the settings, which fill two screens
        if verb == "run":
            parser.advice = "Put the whole command in quotes. "
    else:
        parser.description = f"An MCP server for SSH.\n\nVerbs:\n{listing}"
        parser.epilog = (
            f"Each setting is also a variable, such as {variable(bundle.name, 'host')}. "
            f"Secrets have a variable\nbut no flag: {secrets}."
        )
        parser.add_argument("--version", action="version", version=f"{bundle.name} {__version__}")
        parser.usage = "%(prog)s [VERB] [SETTINGS]"
        parser.advice = f"The verbs are {', '.join(VERBS)}. "
    flags.add_to(parser)
    return parser
