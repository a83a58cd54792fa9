"""The shell's builtins, and programs that run another command, which is then checked by itself."""

from ..usage import ANY, Rule, Usage


def _runner(options: str = "") -> Usage:
    return Usage(f"{options} --", stops=True)


TABLE: dict[str, Rule] = {
    ": true false echo cd pwd popd dirs exit break continue shift type umask ulimit": ANY,
    # `policy.doubt_about` and the check of assignments look at the arguments of these.
    "printf test [ read set wait jobs export": ANY,
    "[[": ANY,  # the reader refuses it, and says that `[ ]` works
    "pushd": Usage(),  # -n would make `~1` stand for any text
    "kill": Usage("0 l", needs="0 l", operands=r"[\d ]*"),
    "sudo": _runner("n H u= g= l non-interactive user= list"),
    "doas": _runner("n u="),
    "env": _runner("0 null"),
    "xargs": Usage(
        "0 r t a= d= I= n= P= L= null no-run-if-empty max-args= delimiter= --",
        values={"I": r"\{\}|%"},  # another mark could be part of a variable's value
        stops=True,
    ),
    "command": _runner("p v V"),
    "time": _runner("p v f="),
    "timeout": _runner("k= s= foreground preserve-status signal= kill-after="),
    "nice": _runner("n="),
    "ionice": _runner("c= n="),
    "stdbuf": _runner("i= o= e="),
    "busybox": _runner(),
    "bash sh dash ash": _runner("c e u x n o="),
}
