"""The built-in set `secrets`: regular expressions for the ways in which secrets are written.

Where one has a group named `secret`, only that is masked. Every repeat either has a bound or is
consumed by a match, so that no text is scanned again and again. One that starts with plain text is
searched ten times as fast, so a test of what comes before that text follows it.
"""

LINE_NUMBER = r"(?: *\d+\t|(?:\S{1,300}[:-])?\d+[:-])?"  # as `cat -n` or grep puts before a line

# Private keys

_KEY_TITLE = r"[A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
_PREFIX = r"(?:[^\n]{0,300}[-:\t ])"  # a line's number, or the start of a log's line
_BASE64, _LINE_END = "[A-Za-z0-9+/=]", r"\r?(?:\n|\Z)"
_BASE64_LINES = rf"(?>(?:^(?:[ \t]*+{_BASE64}++|{_PREFIX}{_BASE64}{{40,}}+){_LINE_END})+)"
PRIVATE_KEYS = (
    # Whole, then cut off at the end, at the start, and at both, where its first bytes tell.
    rf"-----BEGIN {_KEY_TITLE}(?P<secret>(?>(?:[^-]++|-(?!----(?:BEGIN|END)))*))-----END",
    rf"-----BEGIN {_KEY_TITLE}\r?\n(?P<secret>{_BASE64_LINES})",
    rf"(?P<secret>{_BASE64_LINES}(?:{_PREFIX}{_BASE64}++{_LINE_END})?){_PREFIX}?"
    rf"-----END {_KEY_TITLE}|{_BASE64_LINES}",
    r"(?<![\w+/])(?:MII..[AQgw]IBA|MI[GH].AgE[AB]|M[CEH].CAQ[AE]|b3BlbnNzaC1rZXktdjE)"
    rf"[A-Za-z0-9+/=]{{40,}}+(?:\r?\n{_BASE64_LINES})?",
    rf"Private-Lines: \d+\r?\n(?P<secret>{_BASE64_LINES})",
)

# Values that their names give away

_OTHER_KEYS = "PUBLIC PUB GPG SORT PARTITION PRIMARY FOREIGN CACHE ROUTING PUBLISHABLE SITE"
_NAME = (
    r"(?:(?i:pass(?:word|phrase|code)|(?<!/)passwd(?!:)|[_.-]pass|_pwd?|(?<=;)pwd|(?:bind|root)pw"
    r"|secret|token|_auth(?:tok)?|psk|_salt|secret_key_base|secret_id|client-key-data|(?<=\")auth(?=\")"
    r"|(?:api|access|account|app|auth|secret|private|preshared|encryption|licen[cs]e|master"
    r"|signing)[_-]?key|(?<!\S)pass(?= = )|unseal key \d)"
    rf"|_KEY{''.join(f'(?<!{other}_KEY)' for other in _OTHER_KEYS.split())}"
    r"|PASS(?==)(?<!BYPASS))"
)
_NAME_OF_LIST = r"(?i:(?:passwords|tokens|(?:api|access|secret)[_-]?keys))"
_NOT_A_SECRET = (
    r"""(?!["']?(?:\$\{\w+\}|/(?:etc|run|var|home|opt|root|srv|usr)/)"""
    r"|(?i:true|false|null|none|yes|no)\b|[{\[|>][+\d-]{0,2}\r?$|(?<= = )[\w.]++[(\[])"
)
_SIGN = r"""(?:["']\]?)?[ \t]{0,40}(?:=>|=(?!=)|:)|" value=(?=")"""
ASSIGNED = rf"""{_NAME}(?:{_SIGN})[ \t]{{0,40}}+{_NOT_A_SECRET}["']?"""
_LOG_SIGN = r"\d\d:\d\d:\d\d|\b(?:debug|info|warn(?:ing)?|error|fatal|failed)[]:]? "
_CAUSE_OF_ERROR = (
    r"(?:connection|permission|access|operation|context|dial|open|not|invalid|unable|failed|cannot"
    r"|could|timed|unexpected) "
)
_PROSE = r"(?-i:[A-Za-z][a-z]{0,14}),? [A-Za-z]"  # no token starts so, though a password may
# How far a named value goes, by what its line says before it. The first that fits applies.
VALUES = {
    r'"$': r'(?>(?:\\.|[^"\r\n])*)',
    r"'$": r"(?>(?:\\.|''|[^'\r\n])*)",
    r'[\[,:] ?"[\w.-]++=$|^\s*+"[\w.-]++=$': r'(?>(?:\\.|[^"\r\n])*)',  # as in Docker's variables
    r"[{,] ?[\w.-]++: $": r"(?>(?:(?!, [\w.-]++: |\} *$)[^\r\n])*)",  # YAML on one line
    r"[?&][\w.\[\]-]++=$": r'[^&\s"]*',
    r"(?i)[a-z] (?:token|secret): $": rf'(?i)(?:bearer |basic |(?!{_PROSE}))[^\s"]*',
    rf"(?i)^(?>.*?(?:{_LOG_SIGN}))(?:.* )?[\w.-]++: $": (
        rf"(?i)(?!{_CAUSE_OF_ERROR})(?:bearer |basic )?\S*"
    ),
    "": r"[^\r\n\0]*",
}

# Values that an option, a keyword or their own form gives away

_ARGUMENT = r"""["']?(?P<secret>(?<=')[^'\n]*|(?<=")[^"\n]*|[^\s-]\S*)"""
_OPTION = r"--[\w-]{0,30}?(?:password|pass|token|secret|api-key)"


def _after(programs: str, option: str) -> str:
    return rf"(?:(?<![\w./-])|(?<=bin/))(?:{programs})(?: +[^\s;&|]{{1,200}}+){{0,12}}? +{option}"


# These forms and ASSIGNED are slow, so they are tried only on lines that hold one of these words.
CLUE = (
    rb"pass(?!ed)|pw|secret|token|auth|psk|salt|key|community|identified|securestring|sess|sid="
    rb"|_logged_in_|remember_|@tcp|@unix|mysql|mariadb|-cli|mongo|login|sqlcmd|ipmitool|mosquitto"
    rb"|ldap|curl|smbclient"
)
WITH_A_CLUE = (
    _after(
        "mysql(?:dump|admin|check)?|mariadb(?:-dump|-admin)?",
        rf"-p(?!\d+:\d|(?:rint0?|rune|erm|ath)\b){_ARGUMENT}",
    ),
    _after("(?:redis|valkey)-cli", f"-a +{_ARGUMENT}"),
    _after(
        "mongo(?:sh|dump|restore|export|import)?|sshpass|(?:docker|podman|az|oc) login",
        rf"-p *(?!\d+:\d|\d{{2,5}}\b){_ARGUMENT}",
    ),
    _after("sqlcmd|ipmitool|mosquitto_[ps]ub", f"-P *{_ARGUMENT}"),
    _after("ldap(?:search|add|modify|delete|whoami)", f"-w *{_ARGUMENT}"),
    _after("curl|smbclient", r"""(?:-[uU]|--user)[ =]?["']?[\w.@-]++[:%](?P<secret>[^\s"']+)"""),
    rf"(?:{_OPTION}|(?:^|[:\t-]) {{0,40}}+(?:requirepass|masterauth|rootpw|bindpw|auth_pass)"
    r"|--requirepass|\s-(?:store|key)pass|\br[ow]community|\bkey-string|\bisakmp key"
    r"|\b(?:secret|password) [05789]|\bsnmp-server community)[ \t]+(?P<secret>[^\s-]\S*)",
    # With only a space after the name, the value must look random, or prose would be masked.
    rf"""{_NAME} ["']?(?=\S{{0,40}}?[A-Z])(?=\S{{0,40}}?[a-z]\d)"""
    r"""(?P<secret>[\w!#%*+@^~-]{8,}+)(?![^\s"';,])""",
    rf"^{LINE_NUMBER}[ \t]*+password[ \t]++(?P<secret>[^\s=:]\S*+)\r?$",
    r"(?:-pass(?:in|out)? pass:|password is generated for \S{1,100}+ )(?P<secret>\S+)",
    r'(?:\bsecret|\bPSK|ConvertTo-SecureString) "(?P<secret>[^"\n]++)"(?:;| -As|\r?$)',
    r"(?i:identified (?:with \w+ )?by|\bpassword) '(?P<secret>[^'\n]+)",  # SQL
    r"""(?i:_(?:password|key|salt))['"], *(['"])(?P<secret>(?>(?:(?!\1).)*))""",  # PHP's define()
    r"(?i:authorization[\"']?:? *[\"']?(?:basic|bearer|token)) +(?P<secret>[\w.~+/=-]+)",
    rf"<[\w:.-]{{0,40}}?{_NAME}>(?P<secret>[^<\r\n]+)",
    rf'\\"[\w.-]{{0,40}}?{_NAME}\\": ?\\"(?P<secret>[^"\\\r\n]+)',  # JSON inside a string
    r"""(?<![^\s"'=(])[\w.-]{1,64}+:(?P<secret>[^\s"']{1,128}?)@(?:tcp|unix)\(""",  # Go's DSNs
    r"(?i:sess(?:ion)?(?:_?id)?|(?<![a-z])sid|_logged_in_\w{32}|remember_\w{1,60}+)="  # cookies
    r"(?P<secret>[\w%.:/+=|-]{16,})",
)
WITHOUT_A_CLUE = (
    # URLs, webhooks, .pgpass and .netrc.
    r"://[^\s:/@\[]*+:(?P<secret>[^\s/]{1,256}|(?!\d+[/?#])[^\s@\"']{1,256}+)@(?!sha256:)",
    r"://(?P<secret>(?=[a-zA-Z_-]{0,99}+\d)[\w-]{20,100}+)@",
    r"(?:hooks\.slack\.com/\w+|discord(?:app)?\.com/api/webhooks|\.office\.com/webhook\w*|/hooks)/"
    r"(?P<secret>(?=[a-zA-Z/]{0,99}+\d)[\w/@-]{24,})",
    r"[?&](?:sig|X-Amz-Signature|key)=(?P<secret>[\w%+/=-]{20,})",
    r"(?:^|(?<=[:\t]))[\w.*-]{1,255}+:(?:\*|\d{4,5}):[A-Za-z*][\w*-]*+:[\w.@*-]++:"
    r"(?P<secret>(?>(?:\\.|[^\s:])+))\r?$",
    r"login(?<!\wlogin) \S{1,100}\s{1,40}password[ \t]+(?P<secret>[^\s-]\S*)",
    # Password hashes, JSON web tokens and vendors' keys.
    r"\$(?:1|2[abxy]|5|6|y|gy|apr1|argon2id?)\$[\w./$=,+]{20,}",
    r"eyJ(?<![\w-]eyJ)[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*",
    r"\b(?:(?:AKIA|ASIA)[A-Z0-9]{16}\b|(?:gh[pousr]_|github_pat_|gl(?:pat|rt)-|xox[abeprs]-"
    r"|[sr]k_(?:live|test)_|whsec_|sk-|AIza|ya29\.|npm_|pypi-|hf_|hvs\.|dop_v1_|dckr_pat_|tskey-"
    r"|SG\.[\w-]{22}\.|SWMTKN-|K10\w{64}::\w+:|AGE-SECRET-KEY-)[\w-]{20,})",
    r"AA(?<=\d{8}:AA)[\w-]{33}",  # a Telegram bot's
)

# Values on later lines than their names. In a script, such a line could be a command.

_INDENT = rf"^{LINE_NUMBER}(?P<indent> *+)(?P<dash>- )?"
_YAML_KEY = rf"^(?=.*: *+[|>\r\n]){_INDENT}[\w.-]{{0,60}}?(?:{_NAME}|{_NAME_OF_LIST}):"
_DEEPER = rf"(?>{LINE_NUMBER})(?P=indent)(?(dash)  )"
_STRING_OR_LINE = r'(?P<secret>"(?>(?:\\.|[^"\r\n])*)"|[^\r\n]+)'
ON_LATER_LINES = (
    rf"{_YAML_KEY} *[|>][+\d-]{{0,2}}\r?\n(?P<secret>(?:{_DEEPER} .*+(?:\n|\Z))+)",
    rf"{_YAML_KEY} *\r?\n(?P<secret>(?:{_DEEPER}(?> +(?:- )?|- )(?![\w.-]++:\s).*+(?:\n|\Z))+)",
    rf'{_NAME_OF_LIST}": ?\[(?P<secret>(?:\s*+"[^"\n]*+",?)+)',
    # A variable in Kubernetes or ECS.
    rf"""name"?: *["']?[\w.-]{{0,60}}?{_NAME}["']?,?(?:\r?\n{LINE_NUMBER})? *+"?value"?: *+"""
    + _STRING_OR_LINE,
    # An option and its value, as items of a list in JSON or YAML.
    rf"""(?:{_OPTION}|--requirepass)(?:["'],(?:\r?\n{LINE_NUMBER})? *+(?=["'])"""
    rf"""|["']?\r?\n{LINE_NUMBER} *+- )(?!["']?-)(?P<secret>'[^'\n]*'|"(?>(?:\\.|[^"\n])*)"|\S+)""",
)

# The data of a Kubernetes object, which is secret if the object's kind says so.

KIND = r'\bkind"?: *"?(\w+)'
KIND_NEXT = rf'(?:[\s,"\d]|immutable"?: *\w++){{0,200}}+{KIND}'
DATA = {  # each form of it, and the values in that form
    rf"{_INDENT}(?:data|stringData):\r?\n(?P<secret>(?:{_DEEPER} .*+(?:\n|\Z))+)": (
        rf"^(?>{LINE_NUMBER}) *+(?>(?:[\w.-]++:(?: ++|\r?$)(?:[|>][+-]?\r?$)?)?)"
        r"(?P<secret>[^\r\n]*)"
    ),
    r'"(?:data|stringData)": ?\{(?P<secret>(?>(?:"(?>(?:\\.|[^"\n])*)"|[^"{}])*))\}': (
        r'"[\w.-]++": ?"(?P<secret>(?>(?:\\.|[^"\n])*))'
    ),
}
