"""A part is masked as it would be in the whole, and is left out only if it can be read later."""

import random

import pytest

from ssh_mcp_server.remote.protocol import COLUMNS
from ssh_mcp_server.results import found
from ssh_mcp_server.results.masking import mask
from ssh_mcp_server.results.redact import MASK
from ssh_mcp_server.results.transcript import Transcript
from ssh_mcp_server.results.view import View
from ssh_mcp_server.settings import Settings

pytestmark = pytest.mark.quick

PATTERNS = (r"name: KEY\nvalue: (?P<secret>\w+)",)


def test_a_secret_stays_masked_wherever_the_text_is_cut():
    whole = "_\ba\n\x1b[1mname\x1b[m: KEY\nvalue: \x1b[31mzzz\x1b(B\x1b[mzzz\n\x1b[1mrest\n" * 2
    chance = random.Random(1)
    for _ in range(2000):
        start, end = sorted(chance.sample(range(len(whole) + 1), 2))
        assert "z" not in mask(whole[start:end], PATTERNS, whole[:start], whole[end:])
    assert mask(whole, PATTERNS).endswith(f"name\x1b[m: KEY\nvalue: {MASK}\n\x1b[1mrest\n")


@pytest.mark.parametrize("opening", ["\x1b[H\x1b[2J", "\x1b[?1049h\x1b[H"])
def test_a_secret_stays_masked_wherever_a_screen_wraps_it(opening):
    def shown(printed):
        output = Transcript(Settings(name="box", host="box", redact=(r"pin: (?P<secret>z+)",)))
        output.captures[1].add(f"{opening}{printed}\r\nrest".encode())
        return output.take(is_final=True, is_terminal=True, is_kept=True)[0].excerpt.head

    for width in range(COLUMNS - 10, COLUMNS + 1):
        text = shown("-" * width + "pin: zzzz")
        assert "z" not in text and text.endswith(f"{MASK}\nrest\n")
    assert shown("-" * COLUMNS + "more") == "-" * COLUMNS + "\nmore\nrest\n"


def test_a_secret_in_a_link_is_masked():
    assert "zzz" not in mask("\x1b]8;;http://a/zzz\x07here\x1b]8;;\x07", ("zzz",))


def test_the_rows_of_an_older_supervisor_are_shown():
    rows = [[4, False, "name: KEY"], [5, True, "value: \x1b(Bzzz"]]
    settings = Settings(name="box", host="box", redact=PATTERNS)
    assert found.matches({"rows": rows, "matches": 1, "lines": 9}, 999, settings) == (
        f"4-name: KEY\n5:value: {MASK}\n",
        "1 of 9 lines match",
    )


@pytest.mark.parametrize("is_kept", [True, False])
def test_a_meter_that_fits_is_folded_only_if_it_is_kept(is_kept):
    view = View("stdout", Settings(name="box", host="box"))
    view.capture.add(b"".join(b"\rshard %d failed at 40%%" % number for number in range(50)))
    shown = view.take(True, "utf-8", None, is_kept)
    assert shown.has_more == is_kept and ("shard 7 " in shown.excerpt.head) != is_kept
