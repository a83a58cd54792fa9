"""A transfer is listed and stopped like any job."""

import re

import pytest

from support.bundles import job_id, login_flags

pytestmark = pytest.mark.anyio


async def test_the_command_tool_lists_and_stops_a_transfer(
    build, account, sshd, new_relay, tmp_path
):
    account.write("big", b"n" * (64 << 20))
    flags = ["--tools", "command,files", "--local-dir", tmp_path / "in", "--answer-within", "1"]
    relay = new_relay(sshd, bits_per_second=20e6)
    async with build(*login_flags(account, relay), *flags).serve() as box:
        job = job_id((await box.call("download", remote_path="big")).content[0].text)
        row = rf"{job}  running, .*  download big\n +[\d,]+ of 67,108,864 bytes"
        assert re.search(row, await box.text(job="list"))
        assert "of 67,108,864 bytes" in await box.text(job=job, wait=0)
        assert (await box.text(job=job, stop=True)).endswith("[stopped]")
    assert not list((tmp_path / "in").iterdir())
