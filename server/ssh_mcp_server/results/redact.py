"""Masks secrets in results. It catches them as they are usually written, not once encoded."""

import re
from collections.abc import Iterable, Iterator

from ..guard.model import MASK as MASK

BUILT_IN_SET = "secrets"
CONTEXT = 16_384  # characters on each side of a part that suffice to mask it as in the whole
MAX_CONTEXT = 300  # characters before a value that decide where it ends

Span = tuple[int, int]

_KEY_TITLE = r"[A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
_PREFIX = r"(?:[^\n]{0,300}[-:\t ])"  # as grep, `cat -n` or a log puts before a line
_BASE64, _LINE_END = "[A-Za-z0-9+/=]", r"\r?(?:\n|\Z)"
_BASE64_LINES = rf"(?>(?:^(?:[ \t]*+{_BASE64}++|{_PREFIX}{_BASE64}{{40,}}+){_LINE_END})+)"
_LINE_NUMBER = r"(?: *\d+\t|(?:\S{1,300}[:-])?\d+[:-])?"
_NAME = (
    r"(?i:pass(?:word|phrase)|(?<!/)passwd(?!:)|_pass|_pwd|(?<=;)pwd|secret|token|_auth|psk"
    r"|(?:api|access|account|app|secret|private|preshared|encryption|master|signing)[_-]?key"
    r"|secret_key_base|client-key-data|(?<=\")auth(?=\"))"
)
_NOT_A_SECRET = (
    r"(?!\$\{\w+\}|(?i:true|false|null|none|yes|no)\b|[{\[|>][+\d-]{0,2}\r?$|(?<= = )[\w.]++[(\[])"
)
_NAME_OF_LIST = r"(?i:(?:passwords|tokens|(?:api|access|secret)[_-]?keys))"
_ASSIGNED = rf"""{_NAME}["']?[ \t]{{0,40}}(?:=>|=(?!=)|:)[ \t]{{0,40}}+{_NOT_A_SECRET}["']?"""
_IN_WORD = r"[^\s;&|<>(){}`$]|\$(?![({\[])"  # no operator or substitution
_NEXT_WORD = rf"[ \t]*+(?>(?:{_IN_WORD})+)"
_UP_TO_QUOTE = rf"""(?>(?:(?!["'])(?:{_IN_WORD}))*)"""
_KEY_LINE = r"(?<![\w+/])(?:[A-Za-z0-9+/]{60,}=*|[A-Za-z0-9+/]++=++(?![^\s\\]))"
_LOG_SIGN = r"\d\d:\d\d:\d\d|\b(?:debug|info|warn(?:ing)?|error|fatal|failed)[]:]? "
_CAUSE_OF_ERROR = (
    r"(?:connection|permission|access|operation|context|dial|open|not|invalid|unable|failed|cannot"
    r"|could|timed|unexpected) "
)
# How far a named value goes, by what its line says before it. The first that fits applies.
_VALUES = {
    r'"$': r'(?>(?:\\.|[^"\r\n])*)',
    r"'$": r"(?>(?:\\.|''|[^'\r\n])*)",
    r'[\[,:] ?"[\w.-]++=$': r'(?>(?:\\.|[^"\r\n])*)',  # as in Docker's list of variables
    r"[{,] ?[\w.-]++: $": r"(?>(?:(?!, [\w.-]++: |\} *$)[^\r\n])*)",  # YAML on one line
    r"[?&][\w.\[\]-]++=$": r'[^&\s"]*',
    rf"(?i)^(?>.*?(?:{_LOG_SIGN}))(?:.* )?[\w.-]++: $": (
        rf"(?i)(?!{_CAUSE_OF_ERROR})(?:bearer |basic )?\S*"
    ),
    "": r"[^\r\n\0]*",
}

# Where a pattern has a group named `secret`, only that is masked. Every repeat either has a
# bound or is consumed by a match, so that no text is scanned again and again.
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
SECRETS = (
    # A value that an option or a keyword gives away.
    r"(?:(?<![\w./-])|(?<=bin/))(?:mysql(?:dump|admin|check)?|mariadb(?:-dump|-admin)?)"
    r"""(?: +[^\s;&|]{1,200}+){0,12}? +-p(?!\d+:\d|(?:rint0?|rune|erm|ath)\b)["']?"""
    r"""(?P<secret>(?<=')[^'\n]*|(?<=")[^"\n]*|\S+)""",
    r"(?:--(?:password|token|secret|api-key)|\bsshpass -p|(?:^|[:\t-]) {0,40}+"
    r"(?:requirepass|masterauth)|\blogin \S{1,100}\s{1,40}password"
    r"|\b(?:secret|password) [05789]|\bsnmp-server community) +(?P<secret>[^\s-]\S*)",
    r"""(?i:_(?:password|key|salt))['"], *(['"])(?P<secret>(?>(?:(?!\1).)*))""",  # PHP's define()
    r"(?i:authorization[\"']?: *[\"']?(?:basic|bearer|token)) +(?P<secret>[\w.~+/=-]+)",
    r"\bcurl(?: +[^\s;&|]{1,200}+){0,12}? +(?:-u|--user)[ =]?[\"']?[\w.@-]++:(?P<secret>[^\s\"']+)",
    rf"<[\w:.-]{{0,40}}?{_NAME}>(?P<secret>[^<\r\n]+)",
    rf'\\"[\w.-]{{0,40}}?{_NAME}\\": ?\\"(?P<secret>[^"\\\r\n]+)',  # JSON inside a string
    r"://[^\s:/@]*+:(?P<secret>[^\s/]{1,256})@",
    r"://(?P<secret>[0-9a-f]{32,64})@",  # as in Sentry's DSN
    # Values with a form of their own: password hashes, JSON web tokens and vendors' keys.
    r"\$(?:1|2[abxy]|5|6|y|gy|apr1|argon2id?)\$[\w./$=,+]{20,}",
    r"(?<![\w-])eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*",
    r"\b(?:(?:AKIA|ASIA)[A-Z0-9]{16}\b|(?:gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|[sr]k_live_"
    r"|sk-|AIza|npm_|pypi-|hf_|hvs\.|dop_v1_|tskey-|AGE-SECRET-KEY-)[\w-]{20,})",
)
# Values on later lines than their names. In a script, such a line could be a command.
_YAML_KEY = (
    rf"^{_LINE_NUMBER}(?P<indent> *+)(?P<dash>- )?[\w.-]{{0,60}}?(?:{_NAME}|{_NAME_OF_LIST}):"
)
_DEEPER = rf"(?>{_LINE_NUMBER})(?P=indent)(?(dash)  )"
ON_LATER_LINES = (
    rf"{_YAML_KEY} *[|>][+\d-]{{0,2}}\r?\n(?P<secret>(?:{_DEEPER} .*+(?:\n|\Z))+)",
    rf"{_YAML_KEY} *\r?\n(?P<secret>(?:{_DEEPER}(?> +(?:- )?|- )(?![\w.-]++:\s).*+(?:\n|\Z))+)",
    rf'{_NAME_OF_LIST}": ?\[(?P<secret>(?:\s*+"[^"\n]*+",?)+)',
    # A variable in Kubernetes or ECS.
    rf"""name"?: *["']?[\w.-]{{0,60}}?{_NAME}["']?,?(?:\r?\n{_LINE_NUMBER})? *+"?value"?: *+"""
    r'(?P<secret>"(?>(?:\\.|[^"\r\n])*)"|[^\r\n]+)',
)


def redact(
    text: str, patterns: tuple[str, ...], *, is_command: bool = False, before: str = ""
) -> str:
    """The result has as many newlines as `text`: each line of a secret gets its own mask.
    `before` is what came just before it, in which a secret may start.

    In a command or a script, a mask ends with the value's first word, even inside quotes: what
    follows may be a command, for this shell or for one that it starts.
    """
    text = before + text
    found = _spans_in_command(text, patterns) if is_command else spans(text, patterns)
    return masked(text, found, len(before))


def spans(text: str, patterns: tuple[str, ...]) -> list[Span]:
    """What to mask in `text`, in order and without overlaps. A span may cross lines."""
    found = [span for source in _sources(patterns) for span in _matches(text, source)]
    if BUILT_IN_SET in patterns:
        found += [*_named_values(text, False), *_private_keys(text, False)]
        found += [span for source in ON_LATER_LINES for span in _matches(text, source)]
    return _merged(found)


def masked(text: str, spans: Iterable[Span], start: int = 0, end: int | None = None) -> str:
    """`text[start:end]`, with a mask for each line of each span."""
    end = len(text) if end is None else end
    parts, done = [], start
    for first, last in spans:
        first, last = max(first, start), min(last, end)
        if first < last:
            parts += [text[done:first], re.sub(r"[^\r\n]+", MASK, text[first:last])]
            done = last
    return "".join([*parts, text[done:end]])


def _spans_in_command(text: str, patterns: tuple[str, ...]) -> list[Span]:
    found = [span for source in _sources(patterns) for span in _shortest_matches(text, source)]
    if BUILT_IN_SET in patterns:
        found += [*_named_values(text, True), *_private_keys(text, True)]
    return _merged(found)


def _sources(patterns: tuple[str, ...]) -> Iterator[str]:
    for pattern in patterns:
        yield from SECRETS if pattern == BUILT_IN_SET else [pattern]


def holds_mask(text: str) -> bool:
    """Writing such text to a file would replace a secret with its mask."""
    return MASK in text


def _matches(text: str, source: str) -> Iterator[Span]:
    return map(_secret_of, re.finditer(source, text, re.MULTILINE))


def _shortest_matches(text: str, source: str) -> Iterator[Span]:
    """Cuts each match to the fewest words that still match, so `token=.*` takes one."""
    pattern, at = re.compile(source, re.MULTILINE), 0
    while at < len(text) and (found := pattern.search(text, at)):
        start, limit = _secret_of(found)
        end = start
        while end < limit and (word := re.compile(_NEXT_WORD).match(text, end, limit)):
            end = word.end()
            if pattern.match(text, found.start(), end):
                break
        yield start, end
        at = max(end, found.start() + 1)


def _private_keys(text: str, is_command: bool) -> Iterator[Span]:
    for source in PRIVATE_KEYS:
        for span in _matches(text, source):
            if is_command:  # a short line, such as `reboot`, is Base64 too
                yield from (line.span() for line in re.compile(_KEY_LINE).finditer(text, *span))
            else:
                yield span


def _named_values(text: str, is_command: bool) -> Iterator[Span]:
    assigned, end = re.compile(_ASSIGNED, re.MULTILINE), 0
    while found := assigned.search(text, end):
        end = found.end()
        if not is_command:
            before = text[max(0, end - MAX_CONTEXT) : end].rpartition("\n")[2]
            form = next(form for place, form in _VALUES.items() if re.search(place, before))
        elif re.search(r"\S=\s", found[0]):  # in `TOKEN= make`, the value is empty
            continue
        else:
            form = _UP_TO_QUOTE
        if value := re.compile(form).match(text, end):
            end = value.end()
            yield value.span()


def _secret_of(found: re.Match[str]) -> Span:
    return found.span("secret" if "secret" in found.re.groupindex else 0)


def _merged(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        elif start < end:
            merged.append((start, end))
    return merged
