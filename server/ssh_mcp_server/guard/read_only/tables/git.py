"""git. An alias cannot replace a built-in subcommand, so these names mean what they say."""

import re

from ...model import Command
from ..environment import GIT_SETTINGS
from ..usage import AllBut, NotARead, Rule, Usage

# What READ_ONLY_ENVIRONMENT does, for where sudo or a container drops it.
SAME_AS_OPTIONS = " -c ".join(["--no-optional-locks", *GIT_SETTINGS]).split()

HISTORY = AllBut(
    "output ext-diff textconv filters show-signature remerge-diff diff-merges alternate-refs help"
)
REFS = (
    "a r v all remotes verbose list show-current contains= no-contains= merged= no-merged="
    " points-at= sort= format= color? no-color"
)
TAGS = "l n? list contains= merged= points-at= sort= format="
CONFIG = "global system local show-origin show-scope name-only"

VERBS: dict[str, Rule] = {
    "log show diff shortlog whatchanged blame rev-list diff-tree cat-file": HISTORY,
    "status rev-parse ls-files ls-tree show-ref for-each-ref merge-base name-rev count-objects"
    " check-ignore cherry version": AllBut("help"),
    "describe": AllBut("dirty broken help"),
    "grep": AllBut("O open-files-in-pager textconv help"),
    "branch": (Usage(REFS, operands=""), Usage(f"{REFS} --", needs="list")),
    "tag": (Usage(TAGS, operands=""), Usage(TAGS, needs="l list")),
    "remote": Usage(
        "v verbose", verbs={"- get-url": Usage("all push"), "show": Usage("n", needs="n")}
    ),
    "stash": Usage(verbs={"list show": HISTORY}),
    "reflog": Usage("# n= date= all oneline", verbs={"- show": HISTORY}),
    "worktree": Usage(verbs={"list": Usage("v porcelain")}),
    "submodule": Usage(verbs={"- status": Usage("recursive")}),
    "symbolic-ref": Usage("q short", operands=r"\S+"),
    "config": (
        Usage(CONFIG, operands=r"\S+\.\S+"),
        Usage(
            f"{CONFIG} l list get get-all get-regexp",
            needs="l list get get-all get-regexp",
            operands=r"\S*",
        ),
    ),
}
TABLE: dict[str, Rule] = {
    "git": Usage(
        "C= P c= no-pager no-optional-locks",
        values={"c": "|".join([*map(re.escape, GIT_SETTINGS), r"color\.ui=\w+"])},
        verbs=VERBS,
    )
}


def check_programs_are_off(command: Command) -> None:
    if any("%G" in argument or "%(signature" in argument for argument in command.args):
        raise NotARead("a format that runs gpg")
    spelled_out = command.args[: len(SAME_AS_OPTIONS)] == SAME_AS_OPTIONS
    if (command.switched or command.remote) and not spelled_out:
        start = " ".join(["git", *SAME_AS_OPTIONS])
        raise NotARead(f"programs that the repository names (here, start with `{start}`)")
