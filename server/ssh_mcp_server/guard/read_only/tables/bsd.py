"""What macOS and the BSDs have of their own."""

from ..usage import ANY, Rule, Usage

PLAIN = Usage()

TABLE: dict[str, Rule] = {
    "sw_vers vm_stat ioreg sockstat fstat kldstat jls swapinfo freebsd-version": ANY,
    # macOS
    "log": Usage(
        verbs={
            "show stream": Usage(
                "last= start= end= predicate= process= style= level= timeout= info debug no-pager"
            )
        }
    ),
    "diskutil": Usage(
        verbs={
            "list info": Usage("plist all", single_dash=True),
            "apfs": Usage(verbs={"list listSnapshots": PLAIN}),
        }
    ),
    "system_profiler": Usage("json xml detailLevel= listDataTypes", single_dash=True),
    "launchctl": Usage(verbs={"list print print-disabled": ANY}),
    "scutil": Usage("dns proxy nwi get=", needs="dns proxy nwi get", operands=""),
    "pmset": Usage("g", needs="g", operands="|batt|ps|log|assertions|sched|therm|custom"),
    "defaults": Usage(verbs={"read read-type domains": Usage("g")}),
    "plutil": Usage("p lint", needs="p lint", single_dash=True),
    "csrutil fdesetup": Usage(operands="status"),
    "spctl": Usage("status", needs="status", operands=""),
    "tmutil": Usage(operands="status|destinationinfo|listlocalsnapshots /"),
    "networksetup": Usage(
        "listallhardwareports listallnetworkservices getinfo= getdnsservers=",
        needs="listallhardwareports listallnetworkservices getinfo getdnsservers",
        operands="",
        single_dash=True,
    ),
    # FreeBSD
    "pkg": Usage(verbs={"info query which audit": Usage("a d l q r s x")}),
    "pfctl": Usage("v s=", needs="s", operands=""),
    "gpart": Usage(verbs={"show list status": Usage("l p")}),
    "geom": Usage(operands=r"disk (?:list|status)(?: \w+)?"),
    "camcontrol": Usage(operands="devlist"),
    "sysrc": Usage("a n", operands=r"[\w ]*"),
}
