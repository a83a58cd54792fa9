"""What the page looks like. All text from elsewhere is escaped here."""

import re
from html import escape
from typing import Literal

from .layout import DIFF, INDENT

Kind = Literal["approval", "secret", "answer", "notice"]

STYLE = """
:root { color-scheme: light dark; font: 16px/1.45 system-ui; overflow-wrap: anywhere }
body { max-width: 48em; margin: 2em auto; padding: 0 1em }
header { opacity: .7; margin-bottom: .5em }
h1 { font-size: 1.5em; line-height: 1.2; margin: 0 0 .7em }
h2 { font-size: 1em; margin: 1.4em 0 .4em }
p { margin: .2em 0 }
pre { font: 14px/1.5 ui-monospace, monospace; white-space: pre-wrap; margin: 0; padding: .7em;
      border: 1px solid #8888; border-radius: 6px; background: #8881 }
/* A wrapped line hangs, to tell it from a new one, and letters keep the order that a shell sees. */
pre div { padding-left: 2ch; text-indent: -2ch; min-height: 1.5em; unicode-bidi: bidi-override }
.removed { background: #f443 }
.added { background: #2b53 }
form { display: flex; flex-wrap: wrap; gap: .7em; margin-top: 1.5em }
input, button { font: inherit; padding: .5em 1.2em }
"""
_FIELD = '<label>Your answer <input name="answer" type="{}" autocomplete="off" autofocus></label>'
_BUTTONS = '<button name="choice" value="yes">{}</button><button name="choice">{}</button>'
CONTROLS = {
    "approval": _BUTTONS.format("Allow once", "Refuse"),
    "secret": _FIELD.format("password") + _BUTTONS.format("Send", "Cancel"),
    "answer": _FIELD.format("text") + _BUTTONS.format("Send", "Cancel"),
}
DIFF_CLASSES = {"-": "removed", "+": "added"}


def document(title: str, body: str) -> str:
    return (
        f'<!doctype html><html lang="en"><title>{escape(title)}</title>'
        f'<meta name="viewport" content="width=device-width"><style>{STYLE}</style>'
        f"<header>{escape(title)}</header>{body}"
    )


def question(kind: Kind, text: str, form_path: str) -> str:
    if kind == "notice":
        return f"<pre>{_with_links(text)}</pre>"
    shown = _approval(text) if kind == "approval" else f"<pre>{escape(text)}</pre>"
    return f'{shown}<form method="post" action="{form_path}">{CONTROLS[kind]}</form>'


def receipt(kind: Kind, answer: str | None) -> str:
    if kind == "approval":
        said = "You refused. It will not run." if answer is None else "You allowed it, this once."
    else:
        said = "You cancelled. Nothing was sent." if answer is None else "Your answer was sent."
    return f"<h1>{said}</h1><p>You can close this page.</p>"


def _approval(text: str) -> str:
    """Follows layout.py: a heading and facts, then each part under its label."""
    opening, *parts = text.split("\n\n")  # even a blank line of the model's is indented
    heading, *facts = opening.split("\n")
    pieces = [f"<h1>{escape(heading)}</h1>", *map(_fact, facts)]
    for part in parts:
        label, *lines = part.split("\n")
        pieces += [f"<h2>{escape(label)}</h2>", _box(lines, label.startswith(DIFF))]
    return "".join(pieces)


def _fact(line: str) -> str:
    name, colon, rest = line.partition(": ")
    return f"<p><b>{escape(name + colon)}</b>{escape(rest)}</p>"


def _box(lines: list[str], is_diff: bool) -> str:
    rows = []
    for line in (line.removeprefix(INDENT) for line in lines):
        look = DIFF_CLASSES.get(line[:1], "") if is_diff else ""
        rows.append(f'<div class="{look}">{escape(line)}</div>')
    return f"<pre>{''.join(rows)}</pre>" if rows else ""


def _with_links(text: str) -> str:
    """Each link shows its own address."""
    parts = [escape(part) for part in re.split(r"(https://[!-~]+)", text)]
    parts[1::2] = [f'<a href="{link}" rel="noreferrer">{link}</a>' for link in parts[1::2]]
    return "".join(parts)
