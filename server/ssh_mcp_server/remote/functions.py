"""Gives commands the functions of a bash login, such as conda and nvm."""

import os
import re
import shlex
from typing import Dict, Iterable

EXPORTED = "BASH_FUNC_"  # how bash names the variable of an exported function
PRELUDE = "SSH_MCP_PRELUDE"  # the variable whose text goes before the command
# Prints each function as `env -0` would print a variable named "NAME ()". `enable` succeeds only
# for a builtin.
DUMP = (
    "for f in $(builtin compgen -A function); do builtin enable -- $f 2>/dev/null ||"
    " { builtin printf '%s ()=' $f; builtin declare -f -- $f; builtin printf '\\0'; }; done"
)
BASE_FOLDERS = ("/bin", "/sbin", "/usr/bin", "/usr/sbin", "/run/current-system/sw/bin")
# Some systems put these among their base programs, but only the function can activate.
NEED_THEIR_FUNCTION = ("conda", "mamba", "micromamba")
MAX_TOTAL = 500_000  # characters; more would crowd the command out of its arguments' room
MAX_VARIABLE = 30_000  # characters of up to four bytes; Linux allows 128 KiB


class Functions:
    def __init__(self, dumped: Dict[str, str]) -> None:
        """Takes them out of `dumped`, which then holds only plain variables."""
        defined = {key[:-3]: dumped.pop(key) for key in list(dumped) if key.endswith(" ()")}
        exported = {key: dumped.pop(key) for key in list(dumped) if key.startswith(EXPORTED)}
        self._defined = {name: text for name, text in defined.items() if _is_harmless(name)}
        # Scripts count on these, as a cluster's do on `module`.
        self._exported = {
            key: text
            for key, text in exported.items()
            if key[len(EXPORTED) :].rstrip("%()") in self._defined
        }

    def for_shell(self, texts: Iterable[str]) -> Dict[str, str]:
        """The variables for a command that is among `texts`."""
        return {**self._exported, **self._definitions(texts)}

    def for_script(self, texts: Iterable[str]) -> Dict[str, str]:
        """The same for a wrapper's script, whose `sh` may drop variables with such names."""
        words = " ".join(shlex.quote(f"{key}={text}") for key, text in self._exported.items())
        return {**({"SSH_MCP_FUNCTIONS": words} if words else {}), **self._definitions(texts)}

    def _definitions(self, texts: Iterable[str]) -> Dict[str, str]:
        """Of all of them or none, since they call each other by names that they put together."""
        if not self._defined or not any(map(self._names_one, texts)):
            return {}
        # One by one, so that a function that bash cannot read back costs no other.
        code = "".join(f"eval {shlex.quote(text)}\n" for text in self._defined.values())
        if len(code) > MAX_TOTAL:
            return {}
        starts = range(0, len(code), MAX_VARIABLE)
        pieces = {f"SSH_MCP_LOAD{start}": code[start : start + MAX_VARIABLE] for start in starts}
        joined = "".join(f"${name}" for name in pieces)
        define = f'{{ shopt -s extglob; eval "{joined}"; shopt -u extglob; }} 2>/dev/null'
        forget = " ".join(["unset SSH_MCP_LOAD", PRELUDE, *pieces])
        return {
            **pieces,
            "SSH_MCP_LOAD": f'[ "$0" != bash ] || {define}; {forget}',
            PRELUDE: 'eval "$SSH_MCP_LOAD"; ',  # on the command's line, so that line numbers hold
        }

    def _names_one(self, text: str) -> bool:
        return not self._defined.keys().isdisjoint(re.findall(r"[\w.:+/-]+", text))


def _is_harmless(name: str) -> bool:
    """Whether it leaves alone what a command means by `ls`, and by a mistyped name."""
    is_base = any(os.path.exists(os.path.join(folder, name)) for folder in BASE_FOLDERS)
    return name in NEED_THEIR_FUNCTION or not (is_base or name == "command_not_found_handle")
