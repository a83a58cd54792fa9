"""Files, text and archives."""

from .. import scripts, sql
from ..usage import ANY, AllBut, Rule, Usage

ONE_FILE = r"\S*"  # a second operand would be the output

TABLE: dict[str, Rule] = {
    "cat tac head tail wc nl cut paste join comm tr rev fold fmt expand unexpand column od hexdump"
    " strings grep egrep fgrep diff cmp jq seq expr numfmt sleep basename dirname realpath readlink"
    " ls dir stat du df namei getfacl getfattr lsattr getcap which whereis readelf"
    " cksum sum md5 md5sum sha1sum sha224sum sha256sum sha384sum sha512sum shasum b2sum"
    " zcat bzcat xzcat zipinfo": ANY,
    "zgrep zegrep zfgrep bzgrep xzgrep": AllBut("f file"),
    "sed": Usage(
        "n E r s u z e= quiet silent regexp-extended separate unbuffered null-data expression= --",
        script=scripts.check_sed,
    ),
    "awk gawk mawk nawk": Usage("F= v= --", stops=True, script=scripts.check_awk),
    "sort": Usage(
        "b c C d f g h i M m n R r s u V z k= t= S= key= field-separator= reverse unique stable"
        " numeric-sort human-numeric-sort general-numeric-sort version-sort ignore-case"
        " zero-terminated parallel= --"
    ),
    "uniq": Usage("c d D i u z f= s= w= count repeated unique ignore-case --", operands=ONE_FILE),
    "xxd": Usage("a b e i p ps u r c= g= l= s=", operands=ONE_FILE, single_dash=True),
    "base64 base32": Usage("d D w= decode wrap= --"),
    "iconv": Usage("c l f= t= from-code= to-code="),
    "dd": Usage(operands=r"(?:(?:if|bs|count|skip|status)=\S++ ?)+"),
    "bc": Usage("l q", operands=""),
    "less more zless zmore": Usage("F N R S X f i n r s", operands=r"(?!\+|.* \+).*"),
    "man": Usage("f k w", operands=r"[\w .:-]*"),
    "file": AllBut("C compile p preserve-date"),
    "tree": AllBut("o R"),
    "rg": AllBut("pre hostname-bin"),
    "locate plocate mlocate": ANY,
    "yq": Usage("r e P o= raw-output output-format="),
    "tar": Usage(
        "t x O v z j J a f= list to-stdout verbose gzip bzip2 xz zstd file= wildcards exclude="
        " numeric-owner full-time",
        values={"f file": r"[^:]*"},  # HOST:FILE runs rsh
        needs="t list O to-stdout",
    ),
    "unzip": Usage("l p t v q Z", needs="l p t v Z", stops=True),
    "gzip gunzip bzip2 bunzip2 xz unxz zstd": (
        Usage("c d q v stdout decompress", needs="c stdout"),
        Usage("l t q v list test", needs="l t list test"),  # a later -d would undo these
    ),
    "zstdcat": Usage(),
    "rsync": Usage(
        "n a r v i c l t p z h dry-run archive recursive verbose itemize-changes checksum delete"
        " stats size-only exclude= include=",
        needs="n dry-run",
        operands="[^:]+",  # HOST:PATH runs ssh
        permutes=True,
    ),
    "sqlite3": Usage(
        "safe readonly batch header column line list csv json table box markdown",
        single_dash=True,
        script=sql.check_sqlite,
    ),
}
