"""The network's state, probes that send no data of the caller's, and certificates."""

from ..usage import ANY, AllBut, Rule, Usage

# With no scheme, curl picks the protocol by the start of the host's name.
URL = (
    r"(?:https?://[\w.:@\[\]-]++|(?!(?i:ftp|dict|ldap|imap|smtp|pop3)\.)\w[\w.-]*+(?::\d++)?)"
    r"(?:[/?][!-~]*+)?"
)
URLS = rf"{URL}(?: {URL})*"
HOST = r"[\w.:\[][\w.:\[\]-]*+"
DIG_WORD = (
    rf"(?:@?{HOST}|\+(?:no)?(?:short|trace|all|answer|authority|additional|question|comments"
    r"|stats|cmd|tcp|dnssec|multiline|multi|rec|recurse|search|identify|nssearch|ttlid|cd)"
    r"|\+(?:time|timeout|tries|retry)=\d+)"
)
HEADER = (  # not any name, since X-HTTP-Method-Override makes a GET something else
    r"(?i:host|accept[\w-]*|authorization|user-agent|content-type|origin|referer|cookie|range"
    r"|cache-control|if-[\w-]+|x-forwarded-\w+|x-real-ip|x-api-key): ?[ -~]*"
)
SHOW = Usage(verbs={"- show sh list ls": Usage()})
CERTIFICATE = "in= inform= noout text"


def _openssl(options: str) -> Usage:
    return Usage(options, single_dash=True)


TABLE: dict[str, Rule] = {
    # These take no port, so they reach only servers of their own protocol.
    "dig": Usage("4 6 x= t= q=", operands=rf"(?:{DIG_WORD}(?: |$))*", permutes=True),
    "host": Usage("4 6 a v r T t= W="),
    "nslookup": Usage(
        "type? query? q? timeout? debug", operands=rf"{HOST}(?: {HOST})?", single_dash=True
    ),
    "whois": Usage("H", operands=HOST),
    "tracepath": ANY,
    "showmount": Usage("e a d"),
    "rpcinfo": Usage("p", needs="p"),
    "netstat": AllBut("z"),
    "nstat": Usage("a s z", needs="s"),  # otherwise it saves the counters
    "ss": AllBut("K kill D diag"),
    "ip": Usage(
        "4 6 br brief c color d details j json o oneline p pretty s stats h human r n=",
        single_dash=True,
        verbs={
            # To `ip link`, `s` means set.
            "a addr address r ro route": Usage(verbs={"- s sh show l ls list get": Usage()}),
            "l link n neigh neighbor neighbour rule ru maddr tunnel": SHOW,
            "netns": Usage(verbs={"- list": Usage()}),
        },
    ),
    "bridge": Usage(verbs={"link fdb vlan": SHOW}),
    "tc": Usage("s d", verbs={"qdisc class filter": SHOW}),
    "ifconfig": Usage("a s", operands=r"\S*"),
    "route": Usage("n e 4 6", operands=""),
    "arp": Usage("a n e v", operands=r"\S*"),
    "ethtool": Usage("i S k g a c l", operands=r"\S+"),
    "nmcli": Usage(
        "t p f= g=",
        verbs={
            "-": ANY,
            "d dev device c con connection g general": Usage(
                verbs={"- show status": Usage("active")}
            ),
        },
    ),
    "wg": Usage(verbs={"- show": Usage()}),
    "tailscale": Usage(verbs={"status ip version": Usage("json 4 6")}),
    "iptables ip6tables iptables-nft iptables-legacy": Usage(
        "L S n v x w t= list list-rules numeric verbose line-numbers table=",
        needs="L S list list-rules",
    ),
    "iptables-save ip6tables-save": Usage("c t=", operands=""),
    "nft": Usage("a n s j", operands=r"list [\w -]+"),  # it would take `;` as a separator
    "ufw": Usage(operands=r"status(?: verbose| numbered)?|app list|show \w+"),
    "firewall-cmd": Usage(
        "state list-all list-all-zones list-ports list-services list-rich-rules get-zones"
        " get-active-zones get-default-zone permanent zone=",
        operands="",
    ),
    "fail2ban-client": Usage(operands=r"status(?: \S+)?|ping|banned"),
    "ipset": Usage(verbs={"list": Usage("n t")}),
    "ipvsadm": Usage("L l n c stats", needs="L l", operands=""),
    "brctl": Usage(operands=r"show(?:macs|stp)?(?: \S+)?"),
    "conntrack": Usage("L S C", needs="L S C", operands=""),
    "ping ping6": Usage("4 6 n q D O c= i= I= M= s= t= w= W="),
    "traceroute traceroute6": Usage("4 6 n I T m= p= q= w="),
    "mtr": Usage("4 6 n r w b z T c= P= report report-wide no-dns report-cycles="),
    "nc": Usage("z v n u 4 6 w=", needs="z"),
    # Only GET and HEAD, which HTTP defines as changing nothing.
    "curl": Usage(
        "s S f i I k L v 4 6 m= o= w= H= X= A= u= D= silent show-error fail include head insecure"
        " location verbose max-time= connect-timeout= output= write-out= header= request= user="
        " resolve= compressed http1.1 http2 cacert= retry= noproxy= N no-buffer max-redirs="
        " fail-with-body no-progress-meter retry-delay=",
        values={
            "o output D": "/dev/null|-",
            "w write-out": r"(?s)(?!@|.*%output).*",
            "H header": HEADER,
            "X request": "GET|HEAD",
            "A": "[ -~]*",
        },
        operands=URLS,
        permutes=True,
    ),
    "wget": Usage(
        "q S O= T= t= spider quiet server-response timeout= tries= no-check-certificate",
        values={"O": "-"},
        needs="O spider",
        operands=URLS,
        permutes=True,
    ),
    "openssl": Usage(
        verbs={
            "x509": _openssl(
                f"{CERTIFICATE} subject issuer dates startdate enddate serial fingerprint sha1"
                " sha256 md5 modulus pubkey purpose hash subject_hash ext= checkend= checkhost="
                " nameopt="
            ),
            "req crl": _openssl(f"{CERTIFICATE} subject issuer verify modulus nextupdate"),
            "rsa ec pkey": _openssl(f"{CERTIFICATE} check modulus pubin pubout"),
            "verify": _openssl("CAfile= CApath= untrusted= verbose show_chain"),
            "s_client": Usage(
                "connect= servername= showcerts brief status starttls= CAfile= tls1_2 tls1_3 alpn="
                " verify_return_error verify_hostname= quiet",
                values={"connect servername": HOST, "alpn": r"(?:(?:h2|http/1\.1),?)+"},
                operands=f"(?:{HOST})?",
                single_dash=True,
            ),
            "version": _openssl("a d"),
            "md5 sha1 sha256 dgst": _openssl("sha256 sha1 md5"),
            "ciphers": _openssl("v"),
        }
    ),
    "ssh-keygen": Usage("l L v f= E= F=", needs="l L F", operands=""),
    "certbot": Usage(operands="certificates"),
}
