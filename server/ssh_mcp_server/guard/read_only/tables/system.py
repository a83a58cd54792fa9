"""Processes, accounts, hardware, disks, services and logs."""

from ..usage import ANY, AllBut, Rule, Usage

SYSTEMD = "no-pager no-legend no-ask-password l full a all q quiet"
SYSTEMD_READ = AllBut("H host image")  # these start ssh, or mount a disk


def _systemd(verbs: str, options: str = "") -> Usage:
    return Usage(f"{SYSTEMD} {options}", verbs={f"- {verbs}": SYSTEMD_READ})


TABLE: dict[str, Rule] = {
    "ps pgrep pstree pidof pwdx top free vmstat iostat mpstat lsof lsns lslocks lsipc ipcs"
    " uptime w who whoami id groups users last lastb logname tty printenv locale getconf"
    " uname nproc lsb_release cal lscpu lsmem lsblk lsusb lsscsi lsmod modinfo"
    " findmnt mountpoint getenforce sestatus getsebool aa-status apparmor_status runlevel"
    " systemd-detect-virt systemd-cgls systemd-cgtop systemd-delta atq rc-status": ANY,
    "getent": AllBut("s service"),  # it would load a library of that name
    "slabtop": Usage("o s= once sort=", needs="o once", operands=""),
    "numactl": Usage("H s hardware show", needs="H s hardware show", operands=""),
    "numastat": Usage("c m n p="),
    "pmap": AllBut("n N create-rc create-rc-to"),
    "arch": Usage(operands=""),
    "iotop": Usage("b o P a k t q n= d= p= u=", needs="b"),
    "pidstat": AllBut("e"),
    "sar": AllBut("o"),
    "fuser": Usage("a m u v n= 4 6"),
    "date": Usage(
        "u R I? d= r= v= utc date= reference= iso-8601? rfc-3339= rfc-email",
        operands=r"(?:\+\S*)?",
        permutes=True,
    ),
    "hostname": Usage("a A d f i I s fqdn short domain all-ip-addresses ip-address", operands=""),
    "dmesg": Usage(
        "T H k L? P r t u w x e d l= f= ctime human kernel color? nopager level= facility= decode"
        " follow since= until= time-format= notime",
        operands="",
    ),
    "sysctl": Usage("a A n N e all values names r= pattern=", operands=r"[\w./ -]*"),
    "lastlog": Usage("u= t= b= user= time=", operands=""),
    "faillock": Usage("user=", operands=""),
    "chage": Usage("l list", needs="l list"),
    "passwd": Usage("S a status all", needs="S status"),
    "crontab": Usage("l u=", needs="l", operands=""),
    "visudo": Usage("c q s check", needs="c check", operands=""),
    "ldconfig": Usage("p print-cache", needs="p print-cache", operands=""),
    "lspci": Usage("v n k t m b D x s= d="),
    "lshw": Usage("short json businfo sanitize quiet class= C= c=", single_dash=True, operands=""),
    "dmidecode": Usage("q t= s= type= string=", operands=""),
    "sensors": Usage("A f j u"),
    "efibootmgr": Usage("v", operands=""),
    "mokutil": Usage("sb-state", needs="sb-state", operands=""),
    "vcgencmd": Usage(operands=r"measure_\w+(?: \w+)?|get_throttled|version"),
    "nvidia-smi": Usage("L q i= d= query-gpu= query-compute-apps= format= list-gpus", operands=""),
    # Disks
    "mount": Usage("l t=", operands=""),
    "swapon": Usage("s show? summary noheadings bytes", needs="s show summary", operands=""),
    "blkid": Usage("o= s= t= L= U="),
    "fdisk sfdisk": Usage("l list", needs="l list"),
    "parted": (
        Usage("l s m list", needs="l list", operands=""),
        Usage("s m", operands=r"/dev/\S+ (?:unit \w+ )?print(?: free)?"),
    ),
    "hdparm": Usage("I i C"),
    "losetup": Usage("a l all list", operands=""),
    "tune2fs": Usage("l", needs="l"),
    "dumpe2fs": Usage("h"),
    "xfs_info": Usage(),
    "smartctl": Usage(
        "a x i H A c d= l= all info health attributes scan", values={"l": "error|selftest"}
    ),
    "nvme": Usage(verbs={"list smart-log id-ctrl error-log": Usage("H")}),
    "mdadm": Usage("D E Q s detail examine query scan", needs="D E Q detail examine query"),
    "pvs vgs lvs pvdisplay vgdisplay lvdisplay": Usage("a v m o= units= noheadings segments"),
    "zpool": Usage(verbs={"status list iostat get history": Usage("v x H p P o=")}),
    "zfs": Usage(verbs={"list get": Usage("r H p o= t= s= S= d=")}),
    "btrfs": Usage(
        verbs={
            "filesystem fi": Usage(verbs={"show df usage": Usage("h T")}),
            "subvolume": Usage(verbs={"list show": Usage()}),
            "device": Usage(verbs={"stats usage": Usage()}),
            "scrub balance": Usage(verbs={"status": Usage()}),
        }
    ),
    "cryptsetup": Usage(operands=r"(?:status|luksDump) \S+"),
    "dmsetup": Usage(verbs={"ls info status table": Usage("c tree")}),
    "exportfs": Usage("v s", operands=""),
    "nfsstat": Usage("c s m n 3 4", operands=""),
    "ceph": Usage("s", operands="|status|health(?: detail)?|df|osd (?:tree|df|stat)|pg stat"),
    "quota repquota": Usage("a s u g v"),
    # Services and logs
    "systemctl": _systemd(
        "status show cat is-active is-enabled is-failed is-system-running get-default"
        " show-environment list-units list-unit-files list-timers list-sockets list-jobs"
        " list-dependencies list-paths list-automounts list-machines",
        "user system failed plain value t= type= state= p= property= n= lines= o= output=",
    ),
    "journalctl": Usage(
        "# a b? e f k l m n? q r x u= p= t= o= g= S= U= D= F= N all boot? dmesg follow lines? merge"
        " pager-end quiet reverse catalog unit= user-unit= priority= identifier= facility= output="
        " output-fields= grep= case-sensitive? since= until= directory= file= field= fields user"
        " system utc no-pager no-hostname no-tail no-full full list-boots disk-usage verify header"
        " cursor= after-cursor= show-cursor namespace="
    ),
    "hostnamectl": _systemd("status", "static transient pretty"),
    "timedatectl": _systemd("status show list-timezones timesync-status show-timesync"),
    "localectl": _systemd("status list-locales"),
    "loginctl": _systemd(
        "list-sessions list-users session-status user-status show-session show-user"
    ),
    "networkctl": _systemd("list status lldp"),
    "resolvectl": (_systemd("status query statistics"), Usage(operands="dns|domain")),
    "coredumpctl": Usage(SYSTEMD, verbs={"- list info": Usage(f"{SYSTEMD} # r n= since=")}),
    "systemd-analyze": Usage(
        f"{SYSTEMD} user",
        verbs={
            "- time blame critical-chain plot dot dump security calendar timespan timestamp"
            " cat-config unit-files unit-paths exit-status syscall-filter": SYSTEMD_READ,
            # It passes a unit's text to man, so the unit must be one of the host's own.
            "verify": Usage(operands=r"/(?:etc|lib|usr/lib)/systemd/[\w@/-]+\.\w+"),
        },
    ),
    "bootctl": Usage(SYSTEMD, operands="|status|list"),
    "service": (
        Usage(operands=r"\w[\w.@-]* status"),
        Usage("status-all", needs="status-all", operands=""),
    ),
    "supervisorctl": Usage(verbs={"status pid": Usage()}),
    "aureport": Usage("i summary failed", operands=""),
    "ausearch": Usage("i m= k= ts= te= ua= x= c= sv=", single_dash=True),
    "auditctl": Usage("l s", needs="l s", operands=""),
    "chronyc": Usage("n", verbs={"tracking sources sourcestats activity": Usage("v", operands="")}),
    "ntpq": Usage("p n", needs="p", operands=""),
    "nginx": Usage("t T v V q", needs="t T v V", operands=""),
    "apachectl apache2ctl httpd": (
        Usage("t S M v V D=", values={"D": "DUMP_[A-Z_]+"}, needs="t S M v V", operands=""),
        Usage(operands="configtest"),
    ),
    "sshd": Usage("t T C=", needs="t T", operands=""),
    "postconf": Usage("n d h", operands=r"[\w ]*"),
    "postqueue": Usage("p j", needs="p j", operands=""),
    "mailq pg_lsclusters": Usage(operands=""),
    "pg_isready": Usage("q h= p= U= d= t=", values={"h U d": r"[\w./-]+"}, operands=""),
    "mysqladmin mariadb-admin": Usage(
        "v u= verbose", operands="ping|status|extended-status|processlist|variables|version"
    ),
    "redis-cli": Usage(
        "h= p= n=",
        operands=r"(?i:ping|dbsize|role|lastsave|client list|slowlog (?:len|get(?: \d+)?)"
        r"|memory (?:stats|doctor)|latency (?:latest|doctor)|cluster (?:info|nodes)"
        r"|config get (?:maxmemory(?:-policy)?|maxclients|appendonly|timeout|dir|bind)"
        r"|info(?: (?:server|clients|memory|persistence|replication|cpu|cluster|keyspace"
        r"|(?:command|error|latency)?stats|all|everything))?)",
    ),
}
