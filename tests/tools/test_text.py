"""Ranges, tails and edits against plain slicing, in every encoding and line ending."""

import random

import pytest

from ssh_mcp_server.errors import BadInput
from ssh_mcp_server.files import editing, text

pytestmark = [pytest.mark.anyio, pytest.mark.quick]
ENCODINGS = [*text.MARKS.items(), (b"", "utf-8"), (b"", "gb18030")]
FORMS = [(mark, name, end) for mark, name in ENCODINGS for end in ("\n", "\r\n")]


def edited(data, old, new, encoding="utf-8", everywhere=False):
    return editing.edited(data, editing.Edit(old, new, everywhere), encoding)


def some_lines(chance, count):
    return [
        f"<{n}>" + "".join(chance.choices("ab é✓😀\x0c", k=chance.randrange(9)))
        for n in range(count)
    ]


@pytest.mark.parametrize(("mark", "encoding", "end"), FORMS)
async def test_ranges_and_tails(mark, encoding, end):
    chance = random.Random(encoding + end)
    for count in (1, 7, 30_000):
        lines = [line + end for line in some_lines(chance, count)]
        data = mark + "".join(lines).encode(encoding)
        start = data[: text.FIRST_READ]
        style = text.Style.of(start, "latin-1" if mark else encoding)

        async def read(offset, length, data=data):
            return data[offset : offset + length]

        for _ in range(10):
            first, many = chance.randint(1, count), chance.randint(1, 40)
            rest = await text.lines_from(read, start, style, first, 1000)
            wanted = "".join(lines[first - 1 :][:many])
            assert text.page(rest, first, first + many - 1, 1000) == wanted
            assert await text.last_lines(read, start, style, len(data), many, 1000) == "".join(
                lines[-many:]
            )
        assert len(await text.last_lines(read, start, style, len(data), 10**6, 100)) <= 100


@pytest.mark.parametrize(("mark", "encoding", "end"), FORMS)
def test_an_edit_changes_only_its_passage(mark, encoding, end):
    chance = random.Random(encoding + end)
    for _ in range(100):
        plain = "\n".join(some_lines(chance, 12))
        start = chance.randrange(len(plain) - 20)
        old, new = plain[start : start + 20], chance.choice(["", "x\ny", r"\1$&"])
        before, after = (
            mark + content.replace("\n", end).encode(encoding)
            for content in (plain, plain.replace(old, new))
        )
        line = plain.count("\n", 0, start) + 1
        assert edited(before, old, new, encoding) == (after, f"at line {line}")
        old = chance.choice([">", "\n", "\n<", "<1"])
        after = mark + plain.replace(old, new).replace("\n", end).encode(encoding)
        assert edited(before, old, new, encoding, everywhere=True)[0] == after


def test_edits_keep_stray_bytes_and_mixed_endings():
    assert edited(b"caf\xe9\r\na\nb\nc\r\n", "a\nb", "x\ny")[0] == b"caf\xe9\r\nx\ny\nc\r\n"
    for data, old in ((b"aaa", "aa"), (b"a", "b"), (b"a\0", "a")):
        with pytest.raises(BadInput):
            edited(data, old, "")


def test_an_edit_never_mixes_encodings():
    with pytest.raises(BadInput, match="not utf-8"):
        edited(b"caf\xe9 x", "x", "é")
    cut_mid_letter = ("x" + "é" * text.FIRST_READ).encode()
    assert edited(cut_mid_letter, "x", "é")[0] == "é".encode() + cut_mid_letter[1:]


def test_a_page_says_what_is_missing():
    assert text.page("x" * 500, 3, None, 100).endswith(
        "[line 3 is cut here; download has it whole; for any more, start_line: 4]"
    )
    assert text.page("", 9, None, 100) == "[the file has no line 9]"


def test_line_endings_can_be_edited():
    assert edited(b"a\r\nb\r\nc\r\n", "a\r\nb", "a\nb")[0] == b"a\nb\r\nc\r\n"
    assert edited(b"a\nb\n", "a\n", "a\r\n")[0] == b"a\r\nb\n"
    with pytest.raises(BadInput, match="change nothing"):
        edited(b"a\r\nb", "a\nb", "a\nb")


def test_an_edit_that_would_respell_other_bytes_is_refused():
    with pytest.raises(BadInput, match="other bytes"):  # this letter has two codes
        edited(b"\x87\x90 a", "a", "b", "cp932")
