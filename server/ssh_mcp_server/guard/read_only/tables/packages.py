"""Package managers. Their options can set hooks, so few are listed."""

from ..usage import ANY, Rule, Usage

# rpm expands macros, which can run commands, in other operands and in a file that lists packages.
NAMES = r"(?!.*\.rpm)[\w .+*:/@~=-]*"
APT = Usage("a q installed upgradable upgradeable manual-installed all-versions names-only full")
DNF = "q v C quiet cacheonly installed available updates upgrades all showduplicates security"

TABLE: dict[str, Rule] = {
    "dpkg-query": ANY,
    "dpkg": Usage(
        "l L s S V C list listfiles status search verify audit get-selections print-architecture",
        needs="l L s S V C list listfiles status search verify audit get-selections"
        " print-architecture",
    ),
    "apt": Usage("q", verbs={"list show search policy depends rdepends": APT}),
    "apt-cache": Usage(verbs={"show showpkg search policy depends rdepends madison pkgnames": APT}),
    "apt-get": Usage(
        "s q simulate dry-run just-print",
        needs="s simulate dry-run just-print",
        operands=r"(?:dist-|full-)?upgrade|autoremove",
    ),
    "apt-mark": Usage(verbs={"showhold showmanual showauto": Usage()}),
    "update-alternatives": Usage(
        "list display query get-selections", needs="list display query get-selections"
    ),
    "rpm": (
        Usage(
            "q a i l f c d R query all info list file last changelog requires provides scripts"
            " whatprovides whatrequires qf= queryformat=",
            values={"qf queryformat": r"(?:[^%]|%-?\d*\{[A-Za-z]+(?::date)?\})*"},
            needs="q query",
            operands=NAMES,
            permutes=True,
        ),
        Usage("V a f verify noscripts", needs="noscripts", operands=NAMES),
    ),
    "dnf yum": Usage(
        DNF,
        verbs={
            "list info search provides repolist check-update updateinfo": Usage(DNF),
            "history": Usage(verbs={"- list info": Usage()}),
        },
    ),
    "apk": Usage(verbs={"info list search policy version": Usage("a e I L u v W installed")}),
    "pacman": Usage("Q d e i k l m o q s t u", needs="Q"),
    "snap": Usage(verbs={"list info services changes version": Usage("all")}),
    "flatpak": Usage(verbs={"list remotes": Usage("app")}),
    "dkms": Usage(operands="status"),
    "pip pip3": Usage(verbs={"list show freeze check": Usage("f v files format= outdated user")}),
    "npm": (
        Usage("g", verbs={"ls list": Usage("g global depth= json all")}),
        Usage("v", needs="v", operands=""),
    ),
}
