"""Finds the paths that login files source, run or put on a search path.

This is not a shell parser. It finds what is written in plain sight, and errs towards finding more.
"""

import os
import re
from typing import Dict, Iterable, List

from .paths import entries
from .text import refusal

MAX_SCRIPTS = 1000
MAX_SCRIPT_BYTES = 1 << 20

VARIABLE = re.compile(r"\$\{(\w+)(?::?[-=]([^{}]*))?\}|\$(\w+)")
COMMENT_OR_CASE_PATTERN = re.compile(r"(^|[ \t])#.*|^[ \t]*[^\s()]+\)", re.MULTILINE)
COMMAND_END = re.compile(r"[\n;&|`]|\$\(|<\(")
WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|[^\s"'()])+""")
ASSIGNMENT = re.compile(r"(\w+)\+?=(.*)")
PREFIX = re.compile(
    r"if|then|else|elif|do|while|!|\{|exec|command|builtin|eval|nohup|and|or|-.*"
    r"|export|local|declare|typeset|readonly"
)
SOURCES = re.compile(r"\\?(\.|source)")
ADDS_TO_PATH = re.compile(r"fish_add_path|path_?(add|munge|append|prepend)", re.IGNORECASE)
INTERPRETER = re.compile(r"(.*/)?((ba|z|da)?sh|python[\d.]*|node|perl|ruby|cat|env)")
NAMES_A_SCRIPT = re.compile("ENV|BASH_ENV|ZDOTDIR")
LEADS_TO_CODE = re.compile(
    "PATH|path|FPATH|fpath|fish_user_paths|ENV|BASH_ENV|ZDOTDIR|LD_PRELOAD|LD_LIBRARY_PATH"
    "|NODE_PATH|PYTHONPATH|PYTHONSTARTUP|PERL5LIB|RUBYLIB"
)
UNKNOWN = "*"  # stands for the part of a word that reading cannot tell


class LoginScan:
    def __init__(self, home: str, scripts: Iterable[str]) -> None:
        self.named: Dict[str, str] = {}  # each path found, and the file that names it
        self.scripts = list(scripts)
        self._home = home
        self._variables = {"HOME": [home], "XDG_CONFIG_HOME": [home + "/.config"]}
        for script in self.scripts:  # which grows as we read
            self._read(script)

    def _add_script(self, path: str) -> None:
        if path not in self.scripts:
            self.scripts.append(path)
        if len(self.scripts) > MAX_SCRIPTS:
            raise refusal(
                f"The policy cannot be checked: a login reads over {MAX_SCRIPTS:,} files."
            )

    def _read(self, script: str) -> None:
        for entry in entries(script):
            if not entry.is_dir(follow_symlinks=False):
                self._add_script(entry.path)
        if not os.path.isfile(script) or not os.access(script, os.R_OK):
            return
        with open(script, "rb") as file:
            text = os.fsdecode(file.read(MAX_SCRIPT_BYTES))
        if "\0" not in text:
            code = COMMENT_OR_CASE_PATTERN.sub("", text.replace("\\\n", " "))
            for command in COMMAND_END.split(code):
                self._scan(command, script)

    def _scan(self, command: str, script: str) -> None:
        words = [re.sub("[\"']", "", word) for word in WORD.findall(command)]
        for index, word in enumerate(words):
            rest = words[index + 1 :]
            assignment = ASSIGNMENT.match(word)
            if assignment and re.match(r"[^=]*=\(", command):
                return self._assign(assignment.group(1), rest, script)
            if assignment:
                self._assign(assignment.group(1), [assignment.group(2)], script)
            elif word in ("for", "set", "setenv") and rest:
                operands = [item for item in rest if not item.startswith("-")] or [""]
                return self._assign(operands[0], operands[1:], script)
            elif SOURCES.fullmatch(word):
                return self._name(rest[:1], script, is_script=True)
            elif ADDS_TO_PATH.fullmatch(word):
                return self._name(rest, script, is_script=False)
            elif not PREFIX.fullmatch(word):
                self._name([word], script, is_script=False)
                if not INTERPRETER.fullmatch(word):
                    break
        return None

    def _assign(self, variable: str, words: List[str], script: str) -> None:
        values = [value for word in words for value in self._expand(word) if "/" in value]
        if LEADS_TO_CODE.fullmatch(variable):
            self._name(values, script, is_script=bool(NAMES_A_SCRIPT.fullmatch(variable)))
        if variable not in ("PATH", "HOME"):
            values += self._variables.get(variable, [UNKNOWN])
            self._variables[variable] = list(dict.fromkeys(values))[:8]

    def _name(self, words: List[str], script: str, is_script: bool) -> None:
        values = [value for word in words for value in self._expand(word)]
        for text in ":".join(values).split(":"):
            if not text or text[0] in (UNKNOWN, "$") or not (is_script or "/" in text):
                continue
            known = re.split(r"/[^/]*[*?[$]", text)[0]
            path = os.path.normpath(os.path.join(self._home, known or "/"))
            self.named.setdefault(path, script)
            if is_script and (known == text or path != self._home):
                self._add_script(path)

    def _expand(self, word: str, depth: int = 0) -> List[str]:
        """Each text that the word may stand for."""
        found = VARIABLE.search(word)
        if not found or depth > 3:
            return [re.sub(r"(^|:)~(?=/|$)", lambda tilde: tilde.group(1) + self._home, word)]
        braced, default, bare = found.groups()
        values = self._variables.get(braced or bare, [UNKNOWN]) + ([default] if default else [])
        filled = [word[: found.start()] + value + word[found.end() :] for value in values]
        return [text for each in filled for text in self._expand(each, depth + 1)][:32]
