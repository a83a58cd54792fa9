"""Programs that run another command, and where that command stands among their arguments."""

from typing import NamedTuple


class Prefix(NamedTuple):
    valued: str = ""  # its options that take a value
    operands: int = 0  # words between its options and the command
    idle: str = ""  # options with which it runs no command
    script: str = ""  # options whose value is a shell script
    login: str = ""  # options with which it starts a shell if it has no command; `*`: always
    folder: str = ""  # options that change the start folder
    risky: str = ""  # options that write a file, set a variable or change what a name runs


SWITCH_USER = Prefix(
    "c command session-command g group G supp-group s shell u user w whitelist-environment",
    script="c command session-command",
    login="*",
)
PREFIXES = {
    "sudo": Prefix(
        "a C close-from c D chdir g group h host p prompt R chroot r role t type"
        " T command-timeout U other-user u user",
        idle="l list v validate V version K e edit",
        login="i login s shell",
        folder="D chdir R chroot i login",
        risky="e edit R chroot",
    ),
    "doas": Prefix("a C u", idle="C L", login="s"),
    "pkexec": Prefix("u user", login="*"),
    "su": SWITCH_USER,
    "runuser": SWITCH_USER,
    "env": Prefix(
        "a argv0 C chdir P S split-string u unset",
        folder="C chdir",
        risky="a argv0 P S split-string",
    ),
    "xargs": Prefix(
        "a arg-file d delimiter E e? I i? J L l? n max-args P max-procs R S s max-chars"
        " process-slot-var replace?",
        risky="process-slot-var",
    ),
    "command": Prefix(idle="v V"),
    "exec": Prefix("a", risky="a"),
    "time": Prefix("f format o output", risky="o output"),
    "timeout": Prefix("k kill-after s signal", operands=1),
    "nice": Prefix("n adjustment"),
    "ionice": Prefix("c class n classdata", idle="p pid P pgid u uid"),
    "chrt": Prefix("T P D sched-runtime sched-period sched-deadline", 1, idle="p pid m max"),
    "taskset": Prefix(operands=1, idle="p pid"),
    "stdbuf": Prefix("i input o output e error"),
    "flock": Prefix("w wait timeout E conflict-exit-code c command", 1, script="c command"),
    "chroot": Prefix("groups userspec", operands=1, login="*", folder="*"),
    "nsenter": Prefix("t target S setuid G setgid W m? u? i? n? p? C? U? T? r? w?", login="*"),
    "unshare": Prefix("R root w wd S setuid G setgid propagation setgroups", login="*"),
    "strace": Prefix(
        "a b E e I O o P p S s U u X output trace attach user env", risky="o output E env"
    ),
    "ltrace": Prefix("A a D e F l n o p s u w x output", risky="o output"),
    "systemd-run": Prefix("E setenv H host M machine p property u unit uid gid", folder="*"),
    "watch": Prefix("n interval q equexit d?"),
    "sshpass": Prefix("d f P p"),
    "proxychains": Prefix("f"),
    "proxychains4": Prefix("f"),
    "torsocks": Prefix("a P p u"),
    **dict.fromkeys(("builtin", "busybox", "nohup", "setsid", "unbuffer"), Prefix()),
}

# The first four read a script as we do; the others have syntax of their own.
PLAIN_SHELLS = ("bash", "sh", "dash", "ash")
SHELLS = (*PLAIN_SHELLS, "rbash", "zsh", "ksh", "mksh", "fish", "csh", "tcsh")

SSH = "B b c D E e F I i J L l m O o P p Q R S W w"
DOCKERS = ("docker", "podman", "nerdctl", "docker-compose")
CONTAINERS = (*DOCKERS, "kubectl", "oc", "lxc", "incus")
CONTAINER = (
    "H host context config f file p publish project-name profile env-file e env u user w workdir"
    " v volume mount name network net entrypoint platform restart h hostname l label m memory"
    " cpus gpus cap-add cap-drop device add-host security-opt pid index n namespace c container"
    " kubeconfig image"
)
