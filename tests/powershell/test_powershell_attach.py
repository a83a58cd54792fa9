import pytest

from commands.test_attach import attach  # noqa: F401
from support.bundles import job_id

pytestmark = pytest.mark.anyio


async def test_the_person_watches_and_stops_a_job(windows, account, attach):  # noqa: F811
    bundle = windows()
    async with bundle.serve() as box:
        work = "while (-not (Test-Path ~/go)) { Start-Sleep 0.1 }; 6 * 7; Start-Sleep 999"
        job = job_id(await box.text(work, background=True))
        window = attach(bundle, job)
        window.expect("Attached")
        account.write("go", "")
        window.expect("42\r")
        assert bundle.verb("stop", job).stdout == f"{job}: stopped\n"
        window.expect("stopped]")
        assert "42" in await box.text(job=job)
