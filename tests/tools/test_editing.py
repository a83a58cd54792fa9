"""What edit_file says when a passage is missing or ambiguous, and replacing every match."""

import pytest

from ssh_mcp_server.errors import BadInput
from ssh_mcp_server.files.editing import Edit, edited

CODE = "import os\n\ndef start():\n\tport = 80 \n\tname = 'a\u00a0b'\n\treturn port\n"


@pytest.mark.quick
@pytest.mark.parametrize(
    ("content", "old", "said"),
    [
        (CODE, "port", "3 times, at lines 1, 4, 6. Add the lines around it, or all: true"),
        ("a\n" * 30, "a", "30 times, at lines 1, 2, 3,"),
        ("x\naaa", "aa", "overlap, at line 2"),
        (
            CODE,
            "start():\n\tport = 80\n\tname",
            'line 3, and differs here:\nline 4: "\\tport = 80 "',
        ),
        (CODE.replace("\n", "\r\n"), "name = 'a b'", "line 5: \"\\tname = 'a\\u00a0b'\""),
        (CODE, "    return port", 'line 6: "\\treturn port"'),
        ("z" * 5000 + "listen\u200b 8080;" + "z" * 5000, "listen 8080;", "zlisten\\u200b 8080;z"),
        (CODE, "something quite different", "Read it again"),
    ],
    ids=range(8),
)
def test_a_failed_edit_shows_the_way(content, old, said):
    with pytest.raises(BadInput) as caught:
        edited(content.encode(), Edit(old, "new"), "utf-8")
    assert said in str(caught.value)
    assert len(str(caught.value)) < 500


@pytest.mark.quick
def test_all_has_limits():
    for count, new in [(100_001, "b"), (20_000, "b" * 1000)]:
        with pytest.raises(BadInput, match="An edit may replace"):
            edited(b"a" * count, Edit("a", new, everywhere=True), "utf-8")


@pytest.mark.anyio
async def test_all_and_a_masked_nearest_match(new_box, account):
    file = account.write("f", "host = a\r\npassword = hunter2hunter2\r\nhost = b\r\n")
    box = new_box(redact=("secrets",))
    said = await box.edit_file(path="f", old_text="host =", new_text="# x\nserver =", all=True)
    assert said.endswith("2 times, at lines 1, 3.")
    assert file.read_bytes().count(b"# x\r\nserver =") == 2
    said = await box.error("edit_file", path="f", old_text="password  = ", new_text="")
    assert 'line 3: "password = ' in said
    assert "hunter2" not in said
