"""A flood shows the lines that stand out, and few of those that are alike."""

import inspect
import random
import typing

import pytest

from ssh_mcp_server.results.excerpt import Excerpt
from ssh_mcp_server.results.floods import with_odd_lines
from ssh_mcp_server.results.result import Result

pytestmark = pytest.mark.quick


def flood(form, odd):
    chance = random.Random(1)
    names = ("".join(chance.choices("abcdefg_/", k=chance.randint(4, 30))) for _ in range(6000))
    lines = [form.format(name=name, n=n) for n, name in enumerate(names)]
    return "\n".join([*lines[:2999], odd, *lines[2999:], "the end", ""])


def shown(excerpt, kept="a_1"):
    return Result(with_odd_lines(excerpt), Excerpt(), 0, 0, "exit 0", kept=kept).as_text(30_000)


@pytest.mark.parametrize(
    ("form", "odd"),
    [
        ("  CC      {name}/error.o", "m.c:9:5: error: expected a semicolon"),
        ("{name}", "rsync: opendir failed: Permission denied (13)"),
        ("row {n} migrated", "row 2999 skipped"),
        ("Applying {name}... OK", "Applying abc... FAKED"),
        ("{n} warning: {name} is unused", "ValueError: no"),
    ],
)
def test_the_odd_line_is_shown_with_its_number(form, odd):
    text = shown(Excerpt(flood(form, odd), first_line=1))
    assert f"\n3000:{odd}\n" in text and text.endswith("\nthe end\n[exit 0]") and len(text) < 3000


def test_numbers_are_not_made_up_and_room_is_used_if_nothing_is_kept():
    text = shown(Excerpt(flood("row {n} migrated", "it broke")), kept=None)
    assert "bytes left out. These stand out:\nit broke\n...]" in text and len(text) > 27_000


def test_varied_text_keeps_its_room():
    assert len(shown(Excerpt(inspect.getsource(typing), first_line=1))) > 27_000


def test_odd_lines_are_true_to_any_text():
    chance = random.Random(1)
    pieces = ["\n", "\n", "\r", "error", " ", "7", "é", "İ", "warn:", "x" * 300]
    for _ in range(2000):
        head, tail = ("".join(chance.choices(pieces, k=chance.randrange(9))) for _ in range(2))
        lines = dict(enumerate(head.split("\n"), 5)) | dict(enumerate(tail.split("\n"), 70))
        for number, text, _ in with_odd_lines(Excerpt(head, 9, tail, 5, 69, 70)).odd:
            assert text.replace("[...]", "") in lines[number]
