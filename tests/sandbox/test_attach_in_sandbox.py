import pytest

from commands.test_attach import attach  # noqa: F401
from support.bundles import job_id

pytestmark = pytest.mark.anyio


async def test_the_person_types_under_the_policy_that_the_terminal_began_with(host, attach):  # noqa: F811
    async with host.serve() as box:
        job = job_id(await box.text("PS1='$ ' bash --norc", terminal=True))
        window = attach(host.bundle, job, *host.flags)
        window.expect(r"\$ ")
        window.type("stty size; touch ~/outside\r", "24 80(?s:.*)Read-only")
        host.policy(denyRead=["~/work/notes"])
        window.type("x", "policy has changed")
