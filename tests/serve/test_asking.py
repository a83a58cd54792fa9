"""Questions through the official client, under both generations of the protocol."""

import asyncio
import contextlib
import json
import re
import sys
import time
from pathlib import Path
from urllib.parse import urlencode, urljoin
from urllib.request import ProxyHandler, Request, build_opener

import mcp_types as types
import pytest
from mcp import Client, StdioServerParameters, stdio_client

from ssh_mcp_server.serve.caller import QUICKEST_PERSON, WHO_ASKS
from support.hosts import wait_until

pytestmark = pytest.mark.anyio
both_generations = pytest.mark.parametrize("mode", ["legacy", "auto"])
ACCEPT, DECLINE = types.ElicitResult(action="accept"), types.ElicitResult(action="decline")


async def decline(context, params):
    await asyncio.sleep(QUICKEST_PERSON)
    return DECLINE


def fill_in(address, answer=""):
    """Does as a browser does, and gives the page."""
    browser = build_opener(ProxyHandler({}))
    page = browser.open(address).read().decode()
    if form := re.search('action="(.*?)"', page):
        body = urlencode({"choice": "yes", "answer": answer}).encode()
        origin = {"Origin": address.rpartition("/")[0]}
        browser.open(Request(urljoin(address, form[1]), body, origin)).close()
    return page


@pytest.fixture
def serve(tmp_path):
    """Its browser writes down the address, prints it as openers do, and opens nothing."""
    browser = tmp_path / "browser"
    browser.write_text('#!/bin/sh\necho "$1" | tee -a ~/addresses >&2\n')
    browser.chmod(0o700)

    @contextlib.asynccontextmanager
    async def serve(answer_within=50, env=None, **options):
        server = StdioServerParameters(
            command=sys.executable,
            args=[str(Path(__file__).with_name("quiz.py")), str(answer_within)],
            env={"HOME": str(tmp_path), "BROWSER": str(browser)} | (env or {}),
        )
        with open(tmp_path / "log", "w") as log:
            async with Client(stdio_client(server, log), **options) as client:
                yield client
        assert (tmp_path / "log").read_text() == ""

    return serve


async def opened(folder, count=1):
    def addresses():
        lines = (folder / "addresses").exists() and (folder / "addresses").read_text().split()
        return lines and len(lines) >= count and lines[count - 1]

    return await asyncio.to_thread(wait_until, addresses, 30)


async def text(client, *rounds):
    result = await client.call_tool("quiz", {"rounds": list(rounds)})
    return "\n".join(block.text for block in result.content)


async def answers(client, *rounds):
    """Calls again when it is told to, as a model would."""
    while "same call" in (reply := await text(client, *rounds)):
        pass
    return json.loads(reply.splitlines()[0])


@both_generations
async def test_approvals_use_a_form_and_secrets_never_do(serve, mode):
    asked = []

    async def person(context, params):
        asked.append((params.mode, params.message.removeprefix(f"{WHO_ASKS}\n")))
        if params.mode == "form":
            assert params.requested_schema["properties"]  # Codex accepts an empty form by itself
        elif "no" not in params.message:
            await asyncio.to_thread(fill_in, params.url, params.message.upper())
        return await decline(context, params) if "no" in params.message else ACCEPT

    async with serve(mode=mode, elicitation_callback=person) as client:
        at_once = ["approve yes", "approve no", "ask one", "ask no", "ask two", "show link"]
        assert await answers(client, at_once, ["approve \x1b"]) == [
            *(True, False, "ONE", None, "TWO", None),
            True,
        ]
        forms = sorted(message for how, message in asked if how == "form")
        assert forms == ["\\x1b", "no", "yes"] and ("url", "link") in asked
        asked.clear()
        assert await answers(client, *[["approve yes"]] * 12) == [True] * 12
        assert len(asked) == 12  # an approval is never carried over


async def test_a_state_is_good_once_and_for_its_own_call(serve, tmp_path):
    async def unused(context, params):
        raise AssertionError

    async with serve(elicitation_callback=unused) as client:

        async def send(question, state=None, keys=()):
            return await client.session.call_tool(
                "quiz",
                {"rounds": [[question]]},
                request_state=state,
                input_responses=dict.fromkeys(keys, ACCEPT) or None,
                allow_input_required=True,
            )

        first = await send("approve ls")
        state, keys = first.request_state, list(first.input_requests)
        assert (await send("approve reboot", state, keys)).is_error
        assert (await send("approve ls", state[:-1], keys)).is_error
        second = await send("approve ls", None, keys)  # answers without a state count for nothing
        assert second.request_state != state and not (tmp_path / "finished").exists()
        assert (await send("approve ls", second.request_state, keys)).content[0].text == "[false]"
        assert (await send("approve ls", state, keys)).content[0].text == "[true]"
        assert (await send("approve ls", state, keys)).is_error


@both_generations
async def test_a_slow_person_loses_nothing_and_nothing_starts_unseen(serve, tmp_path, mode):
    login = ["ask code"], ["attended"]
    async with serve(0.2, mode=mode) as client:
        for _ in range(2):
            reply = await text(client, *login)
            assert "same call" in reply and "127.0.0.1" not in reply
        await asyncio.to_thread(fill_in, await opened(tmp_path), "123456")
        assert "same call" in await text(client, ["approve reboot"])
        assert "reboot" in await asyncio.to_thread(fill_in, await opened(tmp_path, 2))
        assert await answers(client) == []
        assert (tmp_path / "finished").read_text() == "[]\n"
        came_back = time.monotonic()
        code, waits_from = await answers(client, *login)
        assert code == "123456" and waits_from >= came_back
        assert await answers(client, ["approve reboot"]) == [True]
        assert "same call" in await text(client, ["approve reboot"])  # it asks anew
        assert await opened(tmp_path, 3)


async def test_a_result_that_waited_says_so(serve, tmp_path):
    async with serve(0.2) as client:
        assert "same call" in await text(client, ["ask code"])
        await asyncio.to_thread(fill_in, await opened(tmp_path), "1")
        await asyncio.to_thread(wait_until, (tmp_path / "finished").exists)
        assert (await text(client, ["ask code"])).startswith('["1"]\n[This is the result of your')


async def test_a_form_outlives_the_request_that_sent_it(serve):
    back = asyncio.Event()

    async def person(context, params):
        await back.wait()
        return ACCEPT

    async with serve(0.2, mode="legacy", elicitation_callback=person) as client:
        assert "same call" in await text(client, ["approve reboot"])
        back.set()
        assert await answers(client, ["approve reboot"]) == [True]


@both_generations
async def test_a_client_with_forms_only_leaves_secrets_to_askpass(serve, mode):
    options = {"elicitation_capabilities": types.ElicitationCapability(), "mode": mode}
    env = {"SSH_ASKPASS": "/bin/echo"}
    async with serve(env=env, elicitation_callback=decline, **options) as client:
        assert await answers(client, ["ask code", "approve yes"]) == ["code", False]


async def test_codex_is_sent_no_url(serve):
    codex = types.Implementation(name="codex-mcp-client", version="0.177.4")
    env = {"SSH_ASKPASS": "/bin/echo"}
    async with serve(env=env, elicitation_callback=decline, client_info=codex) as client:
        assert await answers(client, ["ask code"]) == ["code"]


async def test_no_answer_is_a_no(serve):
    async with serve(env={"ANSWER_WITHIN": "0.2"}) as client:
        assert await answers(client, ["approve reboot", "ask code"]) == [False, None]


@both_generations
async def test_a_refusal_that_nobody_saw_leads_to_the_page(serve, tmp_path, mode):
    async def unseen(context, params):
        return DECLINE

    async with serve(mode=mode, elicitation_callback=unseen) as client:
        asked = [("approve reboot", True), ("ask code", "1")]
        for count, (question, expected) in enumerate(asked, 1):
            call = asyncio.create_task(answers(client, [question]))
            address = await opened(tmp_path, count)
            assert not call.done()
            await asyncio.to_thread(fill_in, address, "1")
            assert await call == [expected]


@pytest.mark.parametrize("desktop", [{}, {"DISPLAY": "none"}])
async def test_with_no_way_to_ask_the_result_says_so_at_once(serve, tmp_path, desktop):
    """As xdg-open does where no browser is installed, this one fails only after it has started."""
    (tmp_path / "xdg-open").write_text("#!/bin/sh\n/bin/sleep 0.2\nexit 3\n")
    (tmp_path / "xdg-open").chmod(0o700)

    async def unseen(context, params):
        return DECLINE

    env = {"BROWSER": "", "PATH": str(tmp_path)} | desktop
    async with serve(env=env, elicitation_callback=unseen) as client:
        reply = await text(client, ["approve reboot"])
    assert reply.startswith("[false]\n") and "SSH_ASKPASS" in reply


async def test_a_question_too_long_for_an_argument_goes_to_the_page(serve, tmp_path):
    async with serve(env={"SSH_ASKPASS": "/bin/false"}) as client:
        call = asyncio.create_task(answers(client, [f"approve {'é' * 100_000}end"]))
        assert "éend" in await asyncio.to_thread(fill_in, await opened(tmp_path))
        assert await call == [True]


async def test_a_cancelled_call_closes_its_page(serve, tmp_path):
    async with serve() as client:
        call = asyncio.create_task(text(client, ["approve reboot"]))
        address = await opened(tmp_path)
        call.cancel()

        def closed():
            try:
                build_opener(ProxyHandler({})).open(address.rpartition("/")[0])
            except OSError as error:
                return "refused" in str(error)

        await asyncio.to_thread(wait_until, closed)
    assert not (tmp_path / "finished").exists()


@both_generations
async def test_a_bundle_runs_only_what_was_approved(bundle_for, mode):
    replies = [DECLINE, types.ElicitResult(action="cancel"), ACCEPT, DECLINE]

    async def person(context, params):
        assert "echo x >> guarded" in params.message and "127.0.0.1" in params.message
        return replies.pop(0)

    async with bundle_for("--ask", ">>").serve(mode=mode, elicitation_callback=person) as box:
        errors = [(await box.call(command="echo x >> guarded")).is_error for _ in range(4)]
        assert errors == [True, True, False, True]
        assert await box.text("cat guarded") == "x\n[exit 0]"
