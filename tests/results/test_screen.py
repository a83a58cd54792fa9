"""A terminal's output is what a person would see, and no line is taken for an echo on a guess."""

import random

import pytest

from ssh_mcp_server.results.screen import Form, Screen

pytestmark = pytest.mark.quick

FULL_SCREEN = "\x1b[?1049h\x1b[H"


@pytest.mark.parametrize(
    ("prompt", "keys", "echoes", "printed", "shown"),
    [
        ("$ ", "ls\n", None, "ls\r\na\r\n$ ", "a\n$ "),
        ("$ ", "if a\nfi\n", None, "if a\r\n> fi\r\nb\r\n", "b\n"),
        ("", "a\nb\n", True, "a\r\nb\r\na\r\nb\r\n", "a\nb\n"),
        ("\x1b[H\x1b[2J$ ", "ls\n", None, "ls\r\na\r\n", "a\n"),
        # None of these starts with an echo.
        ("", "\n", True, "Build failed (3 errors)\r\nbye\r\n", "Build failed (3 errors)\nbye\n"),
        ("$ ", "\n", None, "Build failed (3 errors)\r\n", "Build failed (3 errors)\n"),
        ("", "same\n", None, "same\r\n", "same\n"),
        ("Key: ", "same\n", False, "same\r\n", "same\n"),
        ("$ ", "x" * 30 + "\n", None, "not " + "x" * 30 + "\r\n", "not " + "x" * 30 + "\n"),
    ],
)
def test_only_an_echo_is_left_out(prompt, keys, echoes, printed, shown):
    screen = Screen()
    screen.show(prompt)
    screen.expect_echo(keys, echoes)
    assert screen.show(printed).text == shown


@pytest.mark.parametrize(
    ("printed", "shown"),
    [
        ("a\x1b[1;2A\x1b[Kb\r\n", "ab\n"),
        ("\x1b[0;0Ga\x1b[5K\x1b[K\r\n", "a\n"),
        ("1 failed\r\x1b[K2 failed\r\n", "1 failed\r2 failed\n"),
        ("\x1b[38:5:196mred\x1b[K\r\n", "red\n"),
        (FULL_SCREEN + "⚠\ufe0f  disk full", "⚠  disk full\n"),
        (FULL_SCREEN + "\x1b(0lq\x1b[2bk\x1b(Bok", "┌───┐ok\n"),
        (FULL_SCREEN + "a\r\nb\r\nc\x1b[1S", "b\nc\n"),
    ],
)
def test_codes_are_carried_out(printed, shown):
    assert Screen().show(printed).text == shown


def test_text_that_was_drawn_over_is_admitted():
    assert not Screen().show("\x1b[31mone\x1b[m\x1b[K\r\n").is_drawn_over
    for printed in ("1 failed\r\x1b[K2 failed", "ann\b\b\bbob\r\n", "\x1b7\x1b[50;1H9 left\x1b8"):
        assert Screen().show(printed).is_drawn_over


def test_a_screen_is_not_whole_after_a_gap_until_it_is_redrawn():
    screen = Screen()
    assert screen.show(FULL_SCREEN + "load 1").form is Form.WHOLE_SCREEN
    assert screen.show_after_gap("3H\x1b[2;1Hmem 7")[:2] == ("mem 7\n", Form.PART_OF_SCREEN)
    assert screen.show("\x1b[H\x1b[2Jload 9")[:2] == ("load 9\n", Form.WHOLE_SCREEN)
    rows = "".join(f"\x1b[{row}H{row}\x1b[K" for row in range(1, 40))  # as tmux redraws it
    assert screen.show_after_gap(rows).form is Form.PART_OF_SCREEN
    assert screen.show("\x1b[J").form is Form.WHOLE_SCREEN
    assert screen.show_after_gap("it left\r\n$ ")[:2] == ("it left\n$ ", Form.LINES)


def test_no_code_raises_or_leaves_debris():
    chance = random.Random(1)
    parameters = ["", "0", "5", "1;2", "0;0", ";;", "?7", "?3", ">1", "4:3", "9" * 20, "60;2", "2 "]
    for _ in range(200):
        codes = [
            f"\x1b[{chance.choice(parameters)}{chr(chance.randrange(64, 127))}" for _ in range(20)
        ]
        pieces = [
            *codes,
            "\x1b7",
            "\x1b8",
            "\x1bM",
            "\x1bc",
            FULL_SCREEN,
            "\x1b[?1049l",
            *"é日\r\n\b\t",
        ]
        printed, screen = "".join(chance.choices(pieces, k=40)), Screen()
        cut = chance.randrange(len(printed))
        shown = screen.show(printed[:cut]).text + screen.show(printed[cut:]).text
        assert set(shown) <= set("é日 \r\n\b\t"), repr(printed)
