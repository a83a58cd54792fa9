import pytest

from commands.test_person_answers import person  # noqa: F401
from support.bundles import login_flags

pytestmark = pytest.mark.anyio


async def test_the_person_answers_doas(booted, admin, build, person):  # noqa: F811
    bundle = build(*login_flags(admin, booted), "--answer-within", 600)
    async with bundle.serve(env=person.env) as box:
        person.will_say(admin.password)
        text = await box.text("doas id -un", terminal=True, until="never")
        assert text.endswith("password: (typed by the user)\nroot\n[exit 0]")
