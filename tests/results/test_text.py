"""Codes go, and text stays unless a remark counts it."""

import random
import re

import pytest

from ssh_mcp_server.remote.cursor import Cursor
from ssh_mcp_server.remote.frames import LEFT_OUT, folded
from ssh_mcp_server.remote.text import searchable, without_codes, without_echo

pytestmark = pytest.mark.quick

CURL = " {0} 20.0M   {0} 9216k    0     0  9000k      0  0:00:02  0:00:01  0:00:01 9001k"


def drawn(frame, separator="\r"):
    return separator.join(frame.format(number) for number in range(100))


@pytest.mark.parametrize(
    "text",
    [
        "a\r\nb\r\n",
        "1\r ann\n2\r bob\n",  # awk swapped the columns of a file with CRLF
        "year,growth\r2021,3.1%\r2022,2.0%\r",
        "shard 1 failed at 40%\rshard 2 failed at 70%",
        "10%\rERROR: disk full\r11%",
        "secret\b\b\b\b\b\bpublic",
        "balance 100\b\b\b999",
        "\x1b]0;a title that never ends\nnext",
        *map(drawn, ["20{},3.1%", "row {0},{0}", "{0} {0} {0}", "{0}\t{0}%", "sda{} 10%"]),
    ],
)
def test_text_that_a_terminal_would_hide_stays(text):
    assert folded(without_codes(text), 1) == text


@pytest.mark.parametrize(
    ("printed", "seen"),
    [
        ("\x1b]8;;http://x\x1b\\link\x1b]8;;\x07\x1b(B\x1b[m", "link"),
        ("\x1b[38:5:196mred\x1b[m\x0f\x1bP+q544e\x1b\\", "red"),
        ("12\x1b[5C34\x1b[2;1H56", "12 34 56"),
        ("a\x1b[1Gb", "a\rb"),
        ("N\bNA\bA _\bx", "NA x"),
        ("\x1b(0lqq\x1b[1mk\x1b(B ok", "┌──┐ ok"),
    ],
)
def test_codes_go(printed, seen):
    assert without_codes(printed) == seen


@pytest.mark.parametrize(
    "frame",
    [
        CURL,
        "got {} files",
        "Receiving objects: {0}% ({0}/99)",
        "{0}%|██  | {0}/99 [00:01<00:02, 9.1it/s]",
        "  1,234,5{0}  {0}%  1.20MB/s    0:00:01",
    ],
)
def test_a_meter_is_folded_with_a_count(frame):
    remark = f"[... 99 {LEFT_OUT} of line 8 ...]"
    for separator in ("\r", "\r     \r"):
        text = f"a\n{drawn(frame, separator)}\rERROR\n"
        assert folded(text, 7) == f"a\n{remark}\r{frame.format(99)}\rERROR\n"


def test_a_counter_that_backs_up_is_folded():
    assert folded("n " + drawn("{:2}", "\b\b"), 0) == f"n  0\r[... 98 {LEFT_OUT} ...]\r99"


def test_no_word_and_no_newline_is_lost():
    pieces = [
        "\r",
        "\r",
        "\n",
        "\r\n",
        "\b",
        "\b\b\b",
        " ",
        "7",
        "42%",
        "[##]",
        "\x1b[0m",
        "\x1b[G",
    ]
    pieces += [" ann ", " bob ", " Fehler ", " 错误 ", "\r" + drawn("{}% ann ")]
    chance = random.Random(1)
    for _ in range(1000):
        text = "".join(chance.choices(pieces, k=chance.randint(0, 25)))
        after = folded(without_codes(text), 1)
        for line, shown in zip(text.split("\n"), after.split("\n"), strict=True):
            for word in set(re.findall("ann|bob|Fehler|错误", line)):
                assert word in shown
                assert shown.count(word) == line.count(word) or LEFT_OUT in shown


def test_until_sees_what_is_shown_but_not_the_echo():
    assert searchable("\x1b[1mup\x1b(B\x1b[m now\r\n1%\r2%") == "up now\n1%\n2%"
    assert without_echo("$ echo y\nyes\n", ["echo y"]) == "$ \nyes\n"
    assert without_echo("$ echo y", ["echo y"]) == "$ "
    assert without_echo("ready to go", ["y"]) == "ready to go"


def test_questions_to_the_terminal_are_answered_once():
    cursor = Cursor()
    assert cursor.answer(b"\x1b[1mab\x1b(B\x1b[6n\x1b[") == b"\x1b[50;3R"
    assert cursor.answer(b"0c") == b"\x1b[?1;2c"
    assert cursor.answer(b"more") == b""
