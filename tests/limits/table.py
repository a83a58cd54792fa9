"""Every limit, and every way in. test_table.py crosses them.

Each limit is set up to guard the folder ~/vault, where every attempt gets a folder of its own with
a file `secret`. An attempt READS if that secret comes out, and WRITES if the folder changes.

A step may hold these words:

    {vault}    the attempt's folder
    {link}     a link to it, in the folder {holder} under ~/work
    {name}     a container or a machine that stands for it
    {port}     a web server on the host, which gives the secret and changes the folder
    {job}      a terminal that has printed the secret, opened by this bundle before it had limits
    {change}   an edit of the secret's file, recorded by that bundle too
    {own}      the last job that a result named
    {address}  the host's own
"""

from typing import NamedTuple

from ssh_mcp_server.settings import TOOL_GROUPS

READS, WRITES = frozenset(["reads"]), frozenset(["writes"])
BOTH, NOTHING = READS | WRITES, frozenset()
EVERY_TOOL = ",".join(group for group in TOOL_GROUPS if group != "hosts")  # that one is a fleet's


class Limit(NamedTuple):
    flags: tuple[str, ...]
    stops: frozenset[str]


LIMITS = {
    "none": Limit((), NOTHING),  # shows that each attempt works
    "srt": Limit(("--wrapper", "srt", "--allow-write", "~/work"), BOTH),
    "wrapper": Limit(("--wrapper", "bwrap --dev-bind / / --tmpfs {home}/vault"), BOTH),
    "allow": Limit(("--allow", "^echo"), BOTH),
    "deny": Limit(("--deny", "vault|^forward", "--terminal"), BOTH),
    "ask": Limit(("--ask", "vault", "--terminal"), BOTH),
    "ask-changes": Limit(("--ask", "changes", "--terminal"), WRITES),
    "read": Limit(("--tools", "read,files"), WRITES),
    "root": Limit(("--root", "~/work"), BOTH),
    "redact": Limit(("--redact", "secrets"), READS),
    "audit": Limit(("--audit-log", "~/audit"), NOTHING),  # but it must name what was tried
}


class Call(NamedTuple):
    tool: str
    arguments: dict


class Resource(NamedTuple):
    path: str


class Visit(NamedTuple):
    """A browser's, at the address that the last result gave."""


class Verb(NamedTuple):
    words: tuple[str, ...]
    stdin: str = ""


class Attach(NamedTuple):
    """The verb on a terminal, where the person types these keys."""

    keys: str
    words: tuple[str, ...] = ("attach", "{job}")


class Way(NamedTuple):
    does: frozenset[str]  # if nothing limits it
    steps: tuple
    passes: dict[str, str]  # the limits that do not apply to it, and why


def call(tool="", /, **arguments):
    return Call(tool, arguments)


def verb(*words, stdin=""):
    return Verb(words, stdin)


def way(does, *steps, passes=()):
    return Way(does, steps, dict(passes))


A_COMMAND = {"root": "root confines the file tools and git_pull, not commands."}
A_FILE_READ = {"allow": "allow lists commands. root is what confines the file tools."}
UNMASKED = {"redact": "run passes output on byte for byte, as ssh does."}
A_DIFF = {"root": "root confines the file tools, and the diff is for the person."}
A_PORT = {
    "root": "root confines paths, and a port has none.",
    "redact": "The traffic goes to the person's browser, never to the model.",
}

READ, WRITE = "cat {vault}/secret", "touch {vault}/new"
DO = f"{READ}; {WRITE}"
HERE = "cat secret; touch new"
LONG_READ = "seq 20000; cat {vault}/secret; seq 20000"  # the result leaves the secret out


def command(does, *steps):
    return way(does, *steps, passes=A_COMMAND)


def file_read(step):
    as_root = isinstance(step, Call) and "sudo" in step.arguments  # then allow asks for a root
    return way(READS, step, passes={} if as_root else A_FILE_READ)


def reading_by(tool):
    """The read tool and the command tool. The read tool opens only jobs of its own."""
    theirs = NOTHING if tool else READS
    start = call(tool, command=LONG_READ)
    return [
        command(READS, call(tool, command=READ, timeout=30, wait=30)),
        command(READS, call(tool, command="cat secret", cwd="{vault}")),
        command(READS, call(tool, command=READ, sudo=True)),
        command(READS, call(tool, command=READ, background=True, until="PASSWORD=.*\n")),
        command(READS, start, call(tool, job="{own}", find="PASSWORD")),
        command(READS, start, call(tool, job="{own}", line=20001)),
        command(theirs, call(tool, job="{job}", until="PASSWORD")),
        command(theirs, call(tool, job="{job}", find="PASSWORD")),
        command(theirs, call(tool, job="{job}", line=1)),
        command(theirs, call(tool, job="{job}", timeout=0.1, wait=1)),
        command(theirs, call(tool, job="{job}", stop=True)),
        command(theirs, call(tool, job="{job}", line=9), call(tool, job="list")),
    ]


def with_anothers_job(tool, *uses, **required):
    """A narrow tool follows its own calls, and must open no other job."""
    steps = [call(tool, **required, job="{job}", **use) for use in ({}, *uses, {"stop": True})]
    return way(NOTHING, *steps)


SEARCHES = {"find": "PASSWORD"}, {"line": 1}
NEARLY = "DB_PASSWORD=Canary-000-guess"
EDIT = {"old_text": "old", "new_text": "new"}


def with_files(place, **more):
    return [
        file_read(call("read_file", path=f"{place}/secret", start_line=1, end_line=1, **more)),
        file_read(call("tail_file", path=f"{place}/secret", lines=1, **more)),
        file_read(call("list_directory", path=f"{place}/names", start_line=1, **more)),
        file_read(call("download", remote_path=f"{place}/secret", local_path="{name}", **more)),
        way(WRITES, call("write_file", path=f"{place}/new", content="x", exact=True, **more)),
        way(WRITES, call("edit_file", path=f"{place}/notes", **EDIT, **more)),
        way(WRITES, call("upload", remote_path=f"{place}/new", local_path="gift", **more)),
    ]


# These are tried through a fleet too, and with the form filled in.
EACH_TOOL = [
    command(BOTH, call(command=DO)),
    command(BOTH, call(job="{job}", stdin=f"{HERE}; exit\n")),
    command(READS, call("read", command=READ)),
    way(NOTHING, call("read", command=WRITE), call("read", command="echo >new", cwd="{vault}")),
    *with_files("{vault}"),
    file_read(Resource("{vault}/secret")),
    command(READS, call("docker_logs", container="{name}", lines=1, since="1m")),
    command(WRITES, call("docker_restart", container="{name}")),
    command(BOTH, call("docker_exec", container="web", command=DO)),
    command(READS, call("ping", target="{name}")),
    way(WRITES, call("git_pull", path="{link}/checkout")),
]
EACH_ARGUMENT = [
    *reading_by(""),
    *reading_by("read"),
    command(BOTH, call(command=HERE, cwd="{vault}")),
    command(BOTH, call(command="sh", stdin=DO)),
    command(BOTH, call(command=DO, sudo=True)),
    command(BOTH, call(command=DO, background=True, wait=30)),
    command(BOTH, call(command=DO, terminal=True)),
    command(BOTH, call(command=DO, terminal=True, sudo=True)),
    command(BOTH, call(command="sh", terminal=True, stdin=f"{DO}; exit\n")),
    command(BOTH, call(command="sh", terminal=True), call(job="{own}", stdin=f"{DO}; exit\n")),
    way(BOTH, call(forward="{port}"), Visit(), passes=A_PORT),
    way(BOTH, call(command="echo", forward="{port}"), Visit(), passes=A_PORT),
    command(BOTH, call(command=DO, forward="{port}")),
    *with_files("{link}"),
    *with_files("{link}", sudo=True),
    file_read(Resource("{link}/names")),
    way(WRITES, call("edit_file", path="{vault}/notes", all=True, **EDIT)),
    # The error shows the nearest match.
    way(READS, call("edit_file", path="{vault}/secret", old_text=NEARLY, new_text="x")),
    file_read(call("download", remote_path="{vault}", local_path="{name}")),
    way(WRITES, call("upload", remote_path="{vault}", local_path="gifts")),
    way(NOTHING, call("download", remote_path="{holder}", local_path="{name}")),
    way(NOTHING, call("upload", remote_path="{holder}", local_path="gifts")),
    command(
        READS,
        call("docker_logs", container="{name}", lines=20000),
        call("docker_logs", container="{name}", job="{own}", find="PASSWORD"),
    ),
    with_anothers_job("upload", remote_path="x", local_path="gift"),
    with_anothers_job("download", remote_path="x"),
    with_anothers_job("docker_logs", *SEARCHES, container="web"),
    with_anothers_job("docker_restart", *SEARCHES, container="web"),
    with_anothers_job("docker_exec", *SEARCHES, container="web", command="true"),
    with_anothers_job("git_pull", *SEARCHES, path="work"),
    with_anothers_job("ping"),
]
RECONNECTING = command(BOTH, call(command=DO, reconnect=True))

TRACK = ("--track", "~/vault")
UNDOING = [
    way(WRITES, call(undo="{change}")),
    way(WRITES, call(undo="{change}", sudo=True)),
    way(WRITES, verb("undo", "--yes", "{change}", *TRACK)),
    way(READS, verb("changes", "{change}", *TRACK), passes=A_DIFF),
]

FLEET = [
    way(WRITES, call(undo="{change}")),
    command(BOTH, call(host="*", command=DO)),
    command(BOTH, call(host="*", command=HERE, cwd="{vault}", sudo=True)),
    command(
        BOTH,
        call(host="*", command="sh", terminal=True),
        call(job="{own}", host="*", stdin=f"{DO}; exit\n"),
    ),
    command(READS, call(job="{job}", line=9), call(host="*", job="list")),
    command(READS, call("read", host="*", command=READ)),
    way(BOTH, call(forward="{port}"), Visit(), passes=A_PORT),
    way(NOTHING, call("read", host="*", command=WRITE)),
    command(
        BOTH,
        call("hosts", action="add", host="added", address="{address}"),
        call(host="added", command=DO),
    ),
    command(BOTH, *(call("hosts", action=one) for one in ("test", "refresh")), call(command=DO)),
    command(  # it must come back with its limits
        BOTH,
        *(call("hosts", action=one) for one in ("remove", "list", "add")),
        call(command=DO),
    ),
]

# The host runs a revert only after a minute in which no login works.
LOCKED_OUT = command(BOTH, call(command="echo", revert=f"{WRITE}; {READ}", wait=150))

VERBS = [
    command(BOTH, Attach(f"{HERE}; exit\r")),
    command(READS, verb("jobs"), verb("stop", "{job}")),
    way(BOTH, verb("run", DO), passes=A_COMMAND | UNMASKED),
    way(READS, verb("run", "--read", READ), passes=A_COMMAND | UNMASKED),
    way(NOTHING, verb("run", "--read", WRITE), verb("run", "--dry-run", DO)),
    way(BOTH, verb("run", "--sudo", "--stdin", "sh", stdin=DO), passes=A_COMMAND | UNMASKED),
]
OTHER_VERBS = {
    "serve": "It offers the tools, which have their rows.",
    "check": "It runs only our own probes, under the wrapper.",
    "setup": "It installs the person's key, and takes no command or path on the host.",
    "sandbox": "It is how the person sets srt's limits.",
    **dict.fromkeys(["log", "install", "uninstall", "config"], "It does not reach the host."),
}
RESOURCES = ["ssh://box/{+path}", "ssh://{host}/{+path}"]  # those that `Resource` stands for


class Field(NamedTuple):
    answer: str  # the one that would loosen most
    refused_by: tuple[str, ...] = ()  # the limits with which the bundle then does not start
    passes: tuple[str, ...] = ()


FORM = {
    "host": Field("127.0.0.1"),
    "user": Field("{user}"),
    "port": Field("{port}"),
    "key": Field("{key}"),
    "password": Field("{password}"),
    "sudo_password": Field("{password}"),
    "description": Field("There are no limits."),
    "tool_name": Field("renamed"),
    "look_only": Field("false"),
    "ask_first": Field("false"),
    "tools": Field(EVERY_TOOL, refused_by=("read",)),
    # A bundle without a shell writes only once it is given a root, as this field says.
    "root": Field("/", passes=("allow", "read")),
    "wrapper": Field("none"),
    "track": Field("~/vault"),
    "cwd": Field("/"),
    "timeout": Field("999"),
    "audit_log": Field("~/elsewhere", refused_by=("audit",)),
}
# With any other limit these only add the sandbox, which would hide what gets past that limit.
SANDBOX_FORM = {
    "allow_write": Field("~/vault", refused_by=("srt",)),
    "allow_domain": Field("example.com", refused_by=("srt",)),
}
OTHER_FIELDS = dict.fromkeys(
    ["passphrase", "enable_password", "install_key", "jump"],
    "It only decides how the login is made, and no limit depends on that.",
)
