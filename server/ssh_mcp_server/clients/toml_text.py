"""Edits one server's table in TOML and keeps the comments around it.

tomlkit counts a comment above a table as the end of the table before it. So a new table goes at
the end of the file, and an old one is emptied rather than deleted.
"""

import re
from collections.abc import Mapping
from typing import Any

import tomlkit
from tomlkit.items import InlineTable


def put(text: str, key: str, name: str, entry: Mapping[str, Any]) -> str:
    document: Any = tomlkit.parse(text)
    servers = document.get(key, {})
    if name in servers:
        servers[name].update(entry)
    elif isinstance(servers, InlineTable):
        servers[name] = entry
    else:
        table = ("\n" if text.endswith("\n") else "\n\n" if text else "") + tomlkit.dumps(
            {key: {name: entry}}
        )
        return text + (table.replace("\n", "\r\n") if "\r\n" in text else table)
    return tomlkit.dumps(document)


def drop(text: str, key: str, name: str) -> str:
    document: Any = tomlkit.parse(text)
    dotted = r"[ \t]*\.[ \t]*".join(f"[\"']?{re.escape(word)}[\"']?" for word in (key, name))
    header = re.compile(rf"(?m)(^\r?\n)?^[ \t]*\[[ \t]*{dotted}[ \t]*(\..*)?\].*\n?")
    if not header.search(text):
        del document[key][name]
        return tomlkit.dumps(document)
    _empty(document[key][name])
    return header.sub("", tomlkit.dumps(document))


def _empty(table: Any) -> None:
    for key, value in list(table.items()):
        if isinstance(value, Mapping) and not isinstance(value, InlineTable):
            _empty(value)
        else:
            del table[key]
