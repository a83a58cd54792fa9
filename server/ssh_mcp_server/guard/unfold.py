"""Reads a line, then the commands that its commands run: through sudo, xargs, bash -c and so on."""

import fnmatch
import re
from collections.abc import Callable

from . import grammar, options, programs
from .model import MAX_READ, UNKNOWN, Command, Input, Reading, Scope, Word

FIND_ACTIONS = ("-exec", "-execdir", "-ok", "-okdir")
STREAM = re.compile(r"-|/dev/stdin|/dev/fd/0|/proc/self/fd/0")


def read(
    line: str,
    stdin: bytes | None = None,
    sudo: bool = False,
    before_unfolding: Callable[[list[Command], Reading], None] | None = None,
) -> Reading:
    reading = Reading()
    commands = grammar.read(line, reading, Scope())
    if before_unfolding:
        before_unfolding(commands, reading)
    if sudo:
        reading.scripts.append("sudo " + line)
    # No shell may read more than MAX_READ characters, so the rest need not be decoded.
    supplied = stdin and Input(stdin[: 4 * MAX_READ + 4].decode(errors="replace"))
    for command in commands:
        command.input = command.input or supplied or None
        if sudo and command.words:
            command.words.insert(0, Word.literal("sudo"))
        _add(command, reading)
    return reading


def _add(command: Command, reading: Reading) -> None:
    reading.commands.append(command)
    if command.is_script or not (inner_commands := RUNNERS.get(command.name)):
        return
    doubt = reading.doubt
    with reading.nested():
        for inner in inner_commands(command, reading):
            inner.input = inner.input or command.input
            inner.remote |= command.remote
            inner.switched = command.switched or command.name in ("sudo", "doas")
            _add(inner, reading)
    if inner_commands in (_ssh, _container):
        reading.remote_doubt = reading.remote_doubt or reading.doubt
        reading.doubt = doubt  # an allow-list is about this host


def _command(outer: Command, words: list[Word], reading: Reading, start: str = ".") -> Command:
    reading.spend(sum(len(word.text) + 1 for word in words))
    return Command(words, outer.scope if start == "." else Scope(outer.scope, start))


def _script(words: list[Word], reading: Reading, scope: Scope) -> list[Command]:
    if not all(word.fixed and not word.splits for word in words):
        reading.unsure("a script that is put together as the command runs")
    return grammar.read(" ".join(word.text for word in words), reading, scope)


def _prefix(command: Command, reading: Reading) -> list[Command]:
    name, prefix = command.name, programs.PREFIXES[command.name]
    given = options.parse(command.words[1:], prefix.valued, prefix is programs.SWITCH_USER)
    skipped, words = given.rest[: prefix.operands], given.rest[prefix.operands :]
    if not given.sure or given.has(prefix.risky) or not all(word.fixed for word in skipped):
        reading.unsure(f"those options of {name}")
    if given.has(prefix.idle + " help version"):
        return []
    start = UNKNOWN.text if prefix.folder == "*" or given.has(prefix.folder) else "."
    if name == "flock" and words and words[0].text.startswith("-"):
        given = options.parse(words, prefix.valued)
    if prefix is programs.SWITCH_USER and not given.has("u user"):
        if words[1:] or given.has("s shell"):
            reading.unsure(f"a shell or shell arguments chosen through {name}")
        words = [Word.literal("sh"), *words[1:]]  # what follows the user goes to the shell
    if scripts := given.values(prefix.script):
        scope = Scope(command.scope, start)
        return [inner for script in scripts for inner in _script([script], reading, scope)]
    if name == "watch" and not given.has("x exec"):
        return _script(words, reading, Scope(command.scope))
    if name == "env" and (split := given.values("S split-string")):
        return _script([*split, *words], reading, Scope(command.scope))
    count = 0
    while name in ("env", "sudo") and count < len(words) and "=" in words[count].known:
        count += 1
    assignments, words = words[:count], words[count:]
    position = len(command.words) - len(words)
    if name == "xargs":
        for mark in given.values("I i J replace"):
            words = _filled(words, mark.text or "{}")
        words = [*(words or [Word.literal("echo")]), UNKNOWN]
    elif not words and (prefix.login == "*" or given.has(prefix.login)):
        words = [Word.literal("sh")]
    inner = _command(command, words, reading, start)
    inner.assignments, inner.runner, inner.position = assignments, command, position
    if name == "xargs":
        inner.input = Input(is_file=True)
    return [inner]


def _filled(words: list[Word], mark: str) -> list[Word]:
    """Marks the words that xargs or find will write a name into as computed."""
    return [
        Word(word.text, word.shape[:at] + "$" + word.shape[at + 1 :])
        if (at := word.text.find(mark)) >= 0
        else word
        for word in words
    ]


def _find(command: Command, reading: Reading) -> list[Command]:
    found: list[Command] = []
    action: list[Word] | None = None
    for word in command.words[1:]:
        if _may_become_action(word):
            reading.unsure("an argument of find that could turn into -exec")
        if action is None:
            action = [] if word.text in FIND_ACTIONS else None
        elif word.text == ";" or (word.text == "+" and action and action[-1].text == "{}"):
            words = _filled(action, "{}")  # each name starts with one of find's paths
            words = [
                word._replace(is_operand=True) if word.text == "{}" else word for word in words
            ]
            found.append(_command(command, words, reading, UNKNOWN.text))
            action = None
        else:
            if word.text in FIND_ACTIONS:  # the first may have been a value: -name -exec
                reading.unsure("one -exec inside another")
            action.append(word)
    return found


def _may_become_action(word: Word) -> bool:
    if word.computed:
        is_path = word.is_operand or re.match(r"[\w/.~*]", word.start)
        return word.splits or not is_path
    return (
        not word.fixed
        and not word.start.startswith(("/", "."))
        and _may_match(word.text, (*FIND_ACTIONS, ";"))
    )


def _may_match(pattern: str, names: tuple[str, ...]) -> bool:
    return len(pattern) > 200 or "[" in pattern or bool(fnmatch.filter(names, pattern))


def _shell(command: Command, reading: Reading) -> list[Command]:
    flags, words = shell_arguments(command)
    if flags == "?" and not words:
        return []
    if command.name not in programs.PLAIN_SHELLS or re.search("[^celuvxnf]", flags):
        reading.unsure(f"{command.name} with those options or its own syntax")
    if "n" in flags:
        return []
    if "c" in flags:
        return _script(words[:1], reading, Scope(command.scope))
    return _source(command, reading, [] if "s" in flags else words)


def shell_arguments(command: Command) -> tuple[str, list[Word]]:
    """A shell's flags and operands. The flag `?` is a request for help, `!` an unusual option."""
    flags: list[str] = []
    remaining = iter(command.words[1:])
    for word in remaining:
        text = word.text
        if text in ("-", "--"):
            break
        if not text.startswith(("-", "+")):
            return "".join(flags) + "!" * (not word.fixed), [word, *remaining]
        if text.startswith("--"):
            flags.append({"--login": "l", "--version": "?", "--help": "?"}.get(text, "!"))
            if text in ("--rcfile", "--init-file"):
                next(remaining, None)
            continue
        for flag in text[1:]:
            if flag in "oO":
                flags.append("" if next(remaining, UNKNOWN).text == "pipefail" else "!")
            else:
                flags.append(flag if text[0] == "-" or flag == "c" else "!")
    if "n" in flags and "!" in flags:  # a later +n may undo it
        flags = [flag for flag in flags if flag != "n"]
    return "".join(flags), list(remaining)


def _source(command: Command, reading: Reading, words: list[Word]) -> list[Command]:
    if words and not STREAM.fullmatch(words[0].text):
        reading.blind |= words[0].text.startswith("/dev/fd/")
        here = "" if "/" in words[0].text else "./"
        path = Word(here + words[0].text, here + words[0].shape)
        script = _command(command, [path, *words[1:]], reading)
        script.runner, script.position = command, len(command.words) - len(words)
        script.is_script = True
        return [script]
    # Even a script that we can see is not sure: its commands may eat part of it as their input.
    reading.unsure("a shell that reads its commands from its input")
    if not (source := command.input) or source.is_file:
        return []
    text = _contents(source)
    reading.blind |= text is None
    source.text = ""  # a stream is read once
    return grammar.read(text or "", reading, Scope(command.scope))


def _contents(source: Input) -> str | None:
    """What a stream will hold, if the line says so."""
    while source.text is None and (writer := source.writer):
        if writer.name in ("echo", "printf") and all(word.fixed for word in writer.words):
            words = [arg for arg in writer.args if arg not in ("-e", "-n", "--", "%s", "%s\\n")]
            text = (" " if writer.name == "echo" else "\n").join(words).replace("\\n", "\n")
            return None if "\\" in text or (writer.name == "printf" and "%" in text) else text
        if writer.text not in ("cat", "cat -") or not writer.input:
            break
        source = writer.input
    return source.text


def _ssh(command: Command, reading: Reading) -> list[Command]:
    host_on = options.parse(command.words[1:], programs.SSH).rest
    words = options.parse(host_on[1:], programs.SSH).rest
    if not words and command.input:
        words = [Word.literal("sh")]
    return _elsewhere(_script(words, reading, Scope(start="~")))


def _container(command: Command, reading: Reading) -> list[Command]:
    verb, given = container_arguments(command)
    words = given.rest[1:]
    if command.name not in programs.DOCKERS:  # options may follow the container
        words = options.parse(words, programs.CONTAINER).rest
    if verb != "exec":
        return []
    return _elsewhere([_command(command, words, reading, UNKNOWN.text)])


def container_arguments(command: Command) -> tuple[str, options.Parsed]:
    """The verb of `docker [compose] VERB`, and what follows it."""
    words = options.parse(command.words[1:], programs.CONTAINER).rest
    if words and words[0].text in ("compose", "container"):
        words = options.parse(words[1:], programs.CONTAINER).rest
    return words[0].text if words else "", options.parse(words[1:], programs.CONTAINER)


def _elsewhere(commands: list[Command]) -> list[Command]:
    for command in commands:
        command.remote = True
    return commands


def _evaluate(command: Command, reading: Reading) -> list[Command]:
    words = command.words[2:] if command.args[:1] == ["--"] else command.words[1:]
    if command.name == "trap":
        return _script(words[:1], reading, Scope(start=UNKNOWN.text))
    return _script(words, reading, command.scope)


RUNNERS: dict[str, Callable[[Command, Reading], list[Command]]] = {
    **dict.fromkeys(programs.PREFIXES, _prefix),
    **dict.fromkeys(programs.SHELLS, _shell),
    **dict.fromkeys(programs.CONTAINERS, _container),
    **dict.fromkeys(("source", "."), lambda c, reading: _source(c, reading, c.words[1:])),
    **dict.fromkeys(("eval", "trap"), _evaluate),
    "find": _find,
    "ssh": _ssh,
}
