"""Edits of JSON and TOML change one entry and keep every comment."""

import json
import random
import re
import tomllib

import pytest

from ssh_mcp_server.clients import json_text, toml_text

WORDS = ["box", "servers", "a,]", "//x", "/*", "*/", '"', "\\", "é", "{", "}", ""]
ENTRY = {"command": 'C:\\é "x"', "args": ["-I", "// no comment"]}


def random_value(rng, depth):
    if depth and (kind := rng.choice(["list", "table", None])):
        keys = rng.sample(WORDS, rng.randrange(4))
        table = {key: random_value(rng, depth - 1) for key in keys}
        return table if kind == "table" else list(table.values())
    return rng.choice([1, None, True, *WORDS])


def scatter(rng, value):
    """JSON with comments, odd spacing and trailing commas."""

    def gap():
        note = f'note{rng.randrange(10**9)} ,"}}'
        return rng.choice(["", "", " ", "\n  ", "\r\n", f"/*{note}*/", f" //{note}\n"])

    if isinstance(value, dict):
        items, ends = [f"{scatter(rng, k)}:{scatter(rng, v)}" for k, v in value.items()], "{}"
    elif isinstance(value, list):
        items, ends = [scatter(rng, item) for item in value], "[]"
    else:
        return gap() + json.dumps(value, ensure_ascii=False) + gap()
    last = rng.choice(["", ","]) if items else ""
    return gap() + ends[0] + ",".join(items) + last + gap() + ends[1] + gap()


def test_json_edits_change_only_the_entry():
    rng = random.Random(1)
    for _ in range(1000):
        others = {key: random_value(rng, 2) for key in rng.sample(WORDS[1:], rng.randrange(3))}
        data = {"x": random_value(rng, 2)} | ({"servers": others} if rng.random() < 0.8 else {})
        text = scatter(rng, data)
        assert json_text.parse(text) == data
        others = data.get("servers", {})
        added = json_text.put(text, ["servers", "box"], ENTRY)
        assert json_text.parse(added) == data | {"servers": others | {"box": ENTRY}}
        removed = json_text.drop(added, ["servers", "box"])
        assert json_text.parse(removed) == data | {"servers": others}
        assert re.findall(r"note\d+", removed) == re.findall(r"note\d+", text)


def test_dropping_any_member_keeps_strict_json_strict():
    for indent in (None, 2):
        for keys in ("a", "ab", "abc"):
            for key in keys:
                text = json.dumps({"s": dict.fromkeys(keys, ENTRY)}, indent=indent)
                left = json.loads(json_text.drop(text, ["s", key]))["s"]
                assert "".join(left) == keys.replace(key, "")


@pytest.mark.parametrize(
    "text",
    [
        "",
        "a = 1 # keep",
        "[s]\n# keep\n",
        "s = {other = {command = 'x'}} # keep\n",
        "s.other.command = 'x' # keep\n",
        "[s]\nbox = {command = 'old'}\n# keep\nother.command = 'x'\n",
        "[s]\nbox.command = 'old'\n# keep\nother.command = 'x'\n",
        "[s.box]\ncommand = 'old'\n\n# keep\n[s.other]\n[t]\n",
        "[ s . \"box\" ]\ncommand = 'old'\n[s.box2]\n# keep\n[t]\n[s.box.env]\nA = 1\n# keep\n[u]",
    ],
)
def test_toml_edits_change_only_the_entry(text):
    data = tomllib.loads(text)
    others = data.pop("s", {})
    entry = others.pop("box", {}) | ENTRY
    added = toml_text.put(text, "s", "box", ENTRY)
    assert tomllib.loads(added) == data | {"s": others | {"box": entry}}
    removed = toml_text.drop(added, "s", "box")
    assert {"s": {}} | tomllib.loads(removed) == data | {"s": others}
    assert removed.count("# keep") == text.count("# keep")
