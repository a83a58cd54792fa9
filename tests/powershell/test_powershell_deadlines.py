"""A job's deadline and its row in the list, as a later client finds them."""

import pytest

from support.bundles import job_id

pytestmark = pytest.mark.anyio


async def test_a_later_client_sees_a_job_and_moves_its_deadline(windows):
    bundle = windows()
    async with bundle.serve() as box:
        job = job_id(await box.text("7000 + 1; Start-Sleep 999", until="7001", cwd="/tmp"))
        listed = await box.text(job="list")
        assert "7001" in listed and "/tmp" in listed
    async with bundle.serve() as box:
        assert "1 job" in await box.text("'up'")
        assert "timed out" in await box.error(job=job, timeout=1)
