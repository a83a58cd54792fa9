"""The person answers the real su and sudo, through an askpass program that stands for them."""

import asyncio

import pytest

from commands.test_sudo import grant  # noqa: F401
from commands.test_sudo_questions import KEY, PASSWORD, pam  # noqa: F401
from support.bundles import job_id
from support.hosts import sh, wait_until

pytestmark = pytest.mark.anyio


class Person:
    """Gives the next of their answers, once there is one. `no` declines."""

    def __init__(self, folder):
        self._asked, self._answers = folder / "asked", folder / "answers"
        self._asked.touch()
        self._answers.touch()
        program = folder / "askpass"
        program.write_text(
            f"""#!/bin/sh
            cd {folder}; printf '%s\\0' "$1" >>asked
            until [ -s answers ]; do sleep 0.05; done
            answer=$(head -n 1 answers); sed -i 1d answers
            [ "$answer" != no ] && printf '%s\\n' "$answer"
            """
        )
        program.chmod(0o700)
        self.env = {"SSH_ASKPASS": str(program)}

    def will_say(self, *answers):
        self._answers.write_text("".join(f"{answer}\n" for answer in answers))

    @property
    def questions(self):
        return self._asked.read_text().split("\0")[:-1]


@pytest.fixture
def person(tmp_path):
    return Person(tmp_path)


async def test_su_and_sudo(bundle_for, account, new_account, grant, person, tmp_path):  # noqa: F811
    other, log = new_account(), tmp_path / "audit"
    async with bundle_for("--audit-log", log).serve(env=person.env) as box:
        shell = job_id(await box.text("bash --norc", terminal=True))
        person.will_say(other.password)
        typed = f"su {other.name} -c 'echo $USER.'; stty -a | grep -o ' -*echo '\n"
        text = await box.text(job=shell, stdin=typed, until="echo \n")
        assert f"Password: (typed by the user)\n{other.name}.\n echo" in text
        assert f"    su {other.name} -c echo $USER.\n" in person.questions[0]
        assert "    bash --norc\n" in person.questions[0]

        for defaults in ("use_pty", "pwfeedback"):
            grant(defaults=defaults)
            person.will_say(account.password)
            text = await box.text("sudo -p 'Say\033[2J: ' id -un", terminal=True, until="never")
            assert text.endswith("(typed by the user)\nroot\n[exit 0]") and "*" not in text
            assert person.questions[-1].endswith("    Say:")

        await box.text(f": {other.password}")
        fake = "read -sp '[sudo] password: '"
        assert "waiting for a password" in await box.text(fake, terminal=True)
        assert len(person.questions) == 3
    assert account.password not in log.read_text() and other.password not in log.read_text()
    assert '"question": "answered"' in log.read_text()


async def test_a_wrong_answer_is_asked_for_again(bundle_for, account, grant, person):  # noqa: F811
    grant()
    async with bundle_for().serve(env=person.env) as box:
        assert "With terminal: true, they are asked" in await box.text("sudo id")
        person.will_say("wrong", account.password)
        assert "\nroot\n" in await box.text("sudo id -un", terminal=True)
    assert ["refused your answer" in question for question in person.questions] == [False, True]


async def test_a_second_factor(bundle_for, account, pam, person, tmp_path):  # noqa: F811
    users = tmp_path / "oath"
    users.write_text(f"HOTP {account.name} - {KEY}\n")
    pam(PASSWORD, f"auth required pam_oath.so usersfile={users}")
    env = person.env | {"MCP_BOX_SUDO_PASSWORD": account.password}
    async with bundle_for().serve(env=env) as box:
        person.will_say("000000", sh("oathtool", "-c", "0", KEY).strip())
        text = await box.text("sudo id -un", terminal=True, until="never")
        assert text.endswith("root\n[exit 0]") and "rejected" not in text
        assert ["One-time password" in question for question in person.questions] == [True, True]


async def test_a_late_answer_reaches_nobody(bundle_for, account, grant, person):  # noqa: F811
    grant()
    async with bundle_for().serve(env=person.env) as box:
        for successor in ("cat", "read -sp '[sudo] password: ' x; echo $x"):
            asked, command = len(person.questions), f"sudo -k id; touch gone; {successor}"
            call = asyncio.create_task(box.text(command, terminal=True))
            await asyncio.to_thread(wait_until, lambda: len(person.questions) > asked, 60)  # noqa: B023
            next(one for one in account.processes("sudo") if one.name() == "sudo").terminate()
            wait_until((account.home / "gone").exists)
            (account.home / "gone").unlink()
            person.will_say(account.password)
            text = await call
            assert "no longer asking" in text and "waiting for" in text
            assert account.password not in text + await box.text(job=job_id(text), stdin="\n")


async def test_without_an_answer_the_model_may_type(bundle_for, account, grant, person):  # noqa: F811
    grant()
    bundle = bundle_for()
    async with bundle.serve() as box:
        assert "could not be asked" in await box.text("sudo id", terminal=True)
    async with bundle.serve(env=person.env) as box:
        person.will_say("a\rb", "no")
        text = await box.text("sudo id -un", terminal=True)
        assert "control key" in text
        assert "gave no answer" in await box.text(job=job_id(text))
        assert "asked again in" in await box.text("sudo id", terminal=True)
        text = await box.text(job=job_id(text), stdin=f"{account.password}\n", until="never")
        assert text.endswith("root\n[exit 0]") and len(person.questions) == 2
    async with bundle.serve(env=person.env) as box:
        person.will_say(*["\a"] * 11)
        job = job_id(await box.text("sudo id", terminal=True))
        texts = [await box.text(job=job) for _ in range(10)]
        assert "asked again in" in texts[-1] and len(person.questions) == 12
