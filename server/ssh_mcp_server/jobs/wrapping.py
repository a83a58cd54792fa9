"""Writes the shell script that takes a command through its wrapper and sudo.

Users' text is only ever quoted or passed as a variable. The script prints a sentinel line when it
reaches the command, so that a wrapper's failure is not taken for the command's.
"""

import re
from shlex import quote
from typing import NamedTuple

from ..errors import NotStarted, Problem, SudoRejected
from ..remote.protocol import Message
from ..remote.variables import NO_PAGERS, NO_PROMPTS
from ..settings import Settings
from ..settings.wrapper import Wrapper
from .driver import with_problem
from .request import Request

CANNOT_EXECUTE = (125, 126, 127)  # as shells, env, nice, timeout and docker exit
# `pgrep -f x` would find the shells that have the command as an argument. It is kept out of them
# only where that matters, since `eval` words some errors in its own way.
LISTS_PROCESSES = re.compile(r"\b(?:pgrep|pkill|ps)\b")
FROM_VARIABLE = 'eval "unset _c; $_c"'
MAX_HIDDEN = 20_000  # bytes, each of which takes five in an argument

_WAS_WRONG = re.compile(rb"try again|incorrect password")
_WAS_NOT_THE_PASSWORD = re.compile(rb"is not allowed to (?:execute|run)|must have a tty")

_BASH = (
    '{ [ -z "$_f" ] && exec bash --norc -c "$1"; eval "exec env $_f bash --norc -c \\"\\$1\\""; }'
)
_SH = 'exec sh -c "$1"'
_RUN_WITH = {"auto": f"command -v bash >/dev/null && {_BASH}; {_SH}", "bash": _BASH, "sh": _SH}


class Script(NamedTuple):
    text: str
    variables: dict[str, str]  # to be set when it starts
    stdin: bytes


def variables_for(request: Request) -> dict[str, str]:
    """What every command gets in its environment."""
    return {**NO_PAGERS, **({} if request.terminal else NO_PROMPTS), **request.environment}


def script_for(request: Request, wrapper: Wrapper, shell: str, sentinel: str) -> Script:
    # The space keeps it from passing for an option. FreeBSD's sh does not know `--` here.
    command = f" {request.command}" if request.command[:1] in "-+" else request.command
    variables = {"SSH_MCP_COMMAND": command}
    enter = [
        f"CDPATH= cd {_path(folder)} 2>/dev/null || {_fail(sentinel, 'no-cwd')}"
        for folder in request.folders
    ]
    words = ["env", *wrapper.words] if "=" in "".join(wrapper.words[:1]) else list(wrapper.words)
    steps = ['set -- "$SSH_MCP_COMMAND"', "_quoted=$SSH_MCP_QUOTED"]
    steps.append("unset SSH_MCP_COMMAND SSH_MCP_QUOTED")
    stdin = request.stdin

    if wrapper.takes_one_word:
        if not any("{}" in word for word in words):
            words.append("{}")
        if any(map(_is_script, words)):
            variables["SSH_MCP_QUOTED"] = quote(command)
        program = _word(words[0])
        steps += [*enter, f"command -v {program} >/dev/null || exec {program}"]
        steps += [_say(sentinel, "command"), " ".join(["exec", *map(_fill, words)])]
        return Script("\n".join(steps), variables, stdin)

    # A wrapper may clear the environment, or lead into a container with other folders.
    exports = " ".join(f"{name}={quote(value)}" for name, value in variables_for(request).items())
    inside = [f"export {exports}", "_f=$SSH_MCP_FUNCTIONS", "unset SSH_MCP_FUNCTIONS", *enter]
    if shell == "bash":
        inside.append(f"command -v bash >/dev/null || {_fail(sentinel, 'no-bash')}")
    if LISTS_PROCESSES.search(command) and command.isascii() and len(command) < MAX_HIDDEN:
        variables["SSH_MCP_COMMAND"] = "".join(f"\\0{ord(letter):03o}" for letter in command)
        inside += ['_c=$(printf %b "$1"; echo .); export _c="${_c%.}"']
        inside += [f"set -- {quote(FROM_VARIABLE)}"]
    if not request.sudo:  # remote/functions.py sets it if the command names a login's function
        inside.append('set -- "$SSH_MCP_PRELUDE$1"')
    run = "\n".join([*inside, _say(sentinel, "command"), _RUN_WITH[shell]])
    if request.sudo and request.terminal:  # the supervisor answers the prompt
        run = f'exec sudo -k sh -c {quote(run)} sh "$1" "$HOME"'
    elif request.sudo:
        run = _under_sudo(sentinel, run)
        stdin = f"{request.password}\n".encode() + stdin
    steps.append(" ".join(["exec", *map(_word, words), "sh -c", quote(run), 'sh "$1"']))
    return Script("\n".join(steps), variables, stdin)


def not_reached(
    answer: Message, reached: str | None, errors: bytes, request: Request, settings: Settings
) -> Message:
    """The answer for a script that has ended without saying that it reached the command."""
    if reached == "no-sudo" and not _WAS_WRONG.search(errors):
        if b"no password was provided" in errors:
            cause = "Nothing ran. sudo asks for more than the password, such as a one-time code."
            return with_problem(answer, NotStarted(cause, "Add terminal: true to answer it."))
        if _WAS_NOT_THE_PASSWORD.search(errors):
            return with_problem(answer, _why_not_reached(reached, None, request, settings))
    # Any other failure may be a wrong password, and more tries could lock the account.
    verdict = {"sudo": "rejected"} if reached == "no-sudo" else {}
    why = _why_not_reached(reached, answer["exit"], request, settings)
    return with_problem(answer | verdict, why)


def _why_not_reached(
    reached: str | None, exit_code: int | None, request: Request, settings: Settings
) -> Problem:
    if reached == "no-cwd":
        return cannot_enter(" then ".join(request.folders))
    if reached == "no-bash":
        return NotStarted("Nothing ran. The host has no bash.", "Set shell to auto or sh.")
    if reached == "no-sudo" or (request.sudo and request.terminal):
        return SudoRejected(
            "Nothing ran. sudo did not accept the password, or this account may not run a shell"
            " with sudo.",
            f"Check {settings.named('sudo_password')} and sudoers. If sudoers lists single"
            " commands, write sudo in the command in place of sudo: true.",
        )
    if exit_code in CANNOT_EXECUTE:
        return NotStarted(
            f"Nothing ran. The wrapper `{settings.wrapper}` did not start the command.",
            "Check that it is installed and works on the host.",
        )
    return Problem(
        f"The wrapper `{settings.wrapper}` did not start the command, unless it forks or redirects"
        f" output. It exited with {exit_code}.",
        "Check that it works on the host.",
    )


def cannot_enter(folder: str) -> NotStarted:
    return NotStarted(f"Nothing ran. Cannot enter the folder {folder}.", "Give a cwd that exists.")


def _under_sudo(sentinel: str, run: str) -> str:
    """The password is the first line of stdin. sudo may not ask for it, so root reads up to the
    sentinel before the command starts. A wrong one is found first, or sudo would try stdin next."""
    # The trial speaks only if it fails, and then in English, which `not_reached` reads.
    trial = "printf '%s\\n' \"$_p\" | LC_ALL=C SUDO_PROMPT= sudo -S -k sh -c : 2>&1"
    tell = "printf '%s\\n' \"$_said\" >&2"
    as_root = f'while read -r _l && [ "$_l" != {sentinel} ]; do :; done\n'
    as_root += f'export SSH_MCP_JOB="$3"\n{run}'
    return (
        "IFS= read -r _p\n"
        f"_said=$({trial}) || {{ {tell}; {_fail(sentinel, 'no-sudo')}; }}\n"
        f"{{ printf '%s\\n' \"$_p\" {sentinel}; exec cat; }} |"
        f' sudo -S -k -p "" sh -c {quote(as_root)} sh "$1" "$HOME" "$SSH_MCP_JOB"'
    )


def _say(sentinel: str, word: str) -> str:
    return f'printf "\\036{sentinel} {word}\\n"'


def _fail(sentinel: str, word: str) -> str:
    return f"{{ {_say(sentinel, word)}; exit 1; }}"


def _word(word: str) -> str:
    return _path(word) if word.startswith("~/") else quote(word)


def _path(path: str) -> str:
    if found := re.fullmatch(r"~([\w.-]*)(?:/(.*))?", path, re.DOTALL | re.ASCII):
        home = f"~{found[1]}" if found[1] else '"${2:-$HOME}"'  # under sudo, $2 is the user's home
        return f"{home}/{quote(found[2] or '')}"
    return quote(path if path.startswith("/") else f"./{path}")


def _is_script(word: str) -> bool:
    """In a word with spaces, `{}` stands in a script and must again be one word."""
    return "{}" in word and bool(re.search(r"\s", word))


def _fill(word: str) -> str:
    if "{}" not in word:
        return _word(word)
    return ('"$_quoted"' if _is_script(word) else '"$1"').join(map(quote, word.split("{}")))
