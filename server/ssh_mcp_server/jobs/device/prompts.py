"""What the last line of a device's output means."""

import re

_PAGER = re.compile(
    r"(?i)<?-{2,} ?\(?more\b[^-]{0,60}-{2,}>?(?:\(\d+%\)|,.*| or \(q\)uit)?"
    r"|^more: <space>.*|^-- \[Q quit\|.*\]"
)
_ANY_KEY = re.compile(
    r"(?i)(?:press|hit) (?:any key|(?:the )?\W?(?:return|enter)\W?(?: key)?)"
    r" (?:to (?:continue|get start|proceed)|for more)"
)
_INVITES_TEXT = re.compile(
    r"(?i)enter text message|input banner (?:text|content)|to end input"
    r"|(?:end|quit) with (?:the character|a blank line)|start and the end character"
)
_QUOTED = re.compile(r"""['"](\S+?)['"]""")
_ROLE = r"(?:HRP|RBM)_[A-Z]"  # of a firewall in a pair. It changes when the other takes over.
_PROMPT = re.compile(
    r"(?=.*[^\W\d])(?:.{1,120}[>#$]|.{0,120}[^\W\d] ?%"
    rf"|(?:{_ROLE})?\[[^\s\]/]+(?:/[\d.:]+)*\])"
)
_QUESTION = re.compile(r"(?i)(?=.*\w).*(?:[?:\]]|\(y(?:es)?/no?\))")
_NAME = re.compile(rf"(?:{_ROLE})?\W{{0,3}}(\w[\w.@-]{{0,15}})")
# A message starts with a date, a time or a facility, as in `*Mar  1 00:01` or `%LINK-3`.
_LOGGED_AT_PROMPT = re.compile(
    r"(\S{1,120}?[>#\]]) ?[*.]?(?:\d{4}[/-]\d\d|\d\d:\d\d:|[A-Z][a-z]{2} +\d+ \d|%[A-Z]\w+-)"
)
_PASSWORD = re.compile(r"(?i)(?:password|secret) ?:$")
_ERROR = re.compile(
    r"(?im)^ *(?:% ?(?:invalid|unknown|incomplete|ambiguous|unrecognized|error|bad |access denied"
    r"|command incomplete|can't|cannot|there is no matched|authorization|permission)"
    r"|%? ?(?:wrong|too many) parameters?|error: |failure: |syntax error|invalid syntax"
    r"|(?:unknown|unrecognized|incomplete|ambiguous|invalid|incorrect) (?:command|input|usage)"
    r"|command (?:authorization failed|fail\.|parse error|rejected|not found)|bad command name"
    r"|expected end of command|no such item|input does not match|\^$)"
)


def page_key(line: str) -> bytes:
    """What to press if this is a pager's prompt."""
    if line == "(END)":
        return b"q"
    found = _PAGER.search(line)
    return b" " if line == ":" or (found and found.end() == len(line)) else b""


def without_pager(text: str) -> str:
    """For a pager that leaves its prompt on the screen."""
    return "".join(line for line in text.splitlines(True) if not _PAGER.fullmatch(line.strip()))


def wants_any_key(text: str) -> bool:
    return bool(_ANY_KEY.search(text))


def invites_text(line: str) -> bool:
    return bool(_INVITES_TEXT.search(line))


def may_end_text(invitation: str, line: str) -> bool:
    """The invitation names what ends the text, as in `End with the character '^'`."""
    if not line.strip():
        return "blank line" in invitation
    endings = _QUOTED.findall(invitation)
    return any(end in line for end in endings) if endings else not line[-1].isalnum()


def is_prompt(line: str) -> bool:
    return bool(_PROMPT.fullmatch(line)) and line.lower() != "[confirm]"


def is_question(line: str) -> bool:
    return bool(_QUESTION.fullmatch(line)) or wants_any_key(line)


def asks_for_password(line: str) -> bool:
    return bool(_PASSWORD.search(line))


def before_log_message(line: str) -> str:
    """The prompt, if the device has logged something on the prompt's line. Else the whole line."""
    found = _LOGGED_AT_PROMPT.match(line)
    return found[1] if found else line


def name_in(prompt: str) -> str:
    """What stays when the mode changes: `r1` of `r1(config-if)#`, `<r1>` or `[r1-vlan2]`."""
    found = _NAME.match(prompt)
    return found[1] if found else prompt


def is_like(line: str, name: str) -> bool:
    """Whether this is a prompt of the device with that name, in any mode."""
    return name_in(line).startswith(name) and is_prompt(line)


def reports_error(text: str) -> bool:
    """A device has no exit codes. It says so at once if it does not accept a line."""
    return bool(_ERROR.search("\n".join(text.strip().splitlines()[:3])))
