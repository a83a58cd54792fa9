"""The supervisor in PowerShell finds and masks as the one in Python does."""

import re

import pytest

pytestmark = pytest.mark.anyio


async def test_parts_are_found_through_codes_and_masked_as_in_the_whole(windows, account):
    filler = "".join(f"{n}\n" for n in range(9000))
    secret = "BEGIN\n" + "a\n" * 9 + "hun\x1b[1mter\x1b[m\nE\x1b(B\x1b[mND\n"
    account.write("printed", filler + secret + filler + "x" * 900 + "needle\n")
    async with windows("--redact", "BEGIN(?P<secret>[^E]*)END").serve() as box:
        text = await box.text("Get-Content printed")
        job = re.search(r'job: "(\w+)"', text)[1]
        mask = "[redacted by ssh-mcp]"
        assert (await box.text(job=job, line=9011)).startswith(f"{mask}\nEND\n0\n")
        found = await box.text(job=job, find="^END|needle")
        assert found.startswith(f"9010-{mask}\n9011-{mask}\n9012:END\n9013-0\n9014-1\n--\n")
        assert "\n18013:[...]xx" in found and "xneedle\n[stdout: 2 of 18013 lines match]" in found
        assert "add line:" in await box.text(job=job, find="7")
