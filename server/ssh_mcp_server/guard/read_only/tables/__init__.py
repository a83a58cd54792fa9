"""The programs that the read tool runs, and how each may be called.

A program gets `ANY` only if no option, in any common implementation, writes or runs something.
No rule may let the caller choose both an address and bytes to send there: a line of them is a
command to Redis or memcached, whatever protocol it is wrapped in.
List an option as taking a value only if it always does.
"""

from ..usage import by_name
from . import bsd, containers, git, network, packages, shell, system, text

PROGRAMS = by_name(
    shell.TABLE
    | text.TABLE
    | system.TABLE
    | network.TABLE
    | packages.TABLE
    | git.TABLE
    | containers.TABLE
    | bsd.TABLE
)
# Programs that may only be asked for their version, with arguments that match this.
VERSION_ONLY = by_name(
    {
        "python python2 python3 psql postgres mysql mariadb mysqld ssh tmux": "-V",
        "php": "-[vmi]|--ini",
        "node ruby perl gcc g++ cc clang make redis-server haproxy": "-v",
        "java javac": "-version",
        "caddy": "version",
        "cmake vim zsh containerd runc mongod": "--version",
    }
)
