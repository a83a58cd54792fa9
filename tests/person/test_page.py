"""The one-use page, in a real Chromium and under requests that no browser of the person's makes."""

import asyncio
import contextlib
import http.client
import json
import re
import subprocess
from urllib.parse import urlsplit

import pytest

from ssh_mcp_server.person import page as page_module
from ssh_mcp_server.person.layout import DIFF, Part
from ssh_mcp_server.person.page import Page
from ssh_mcp_server.runner import file_approval
from support.chromium import Chromium
from support.hosts import wait_until

pytestmark = pytest.mark.anyio
HOSTILE = '</pre><img src=x onerror="document.title=1"><script>document.title=1</script> &amp; {a}'


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    with contextlib.closing(Chromium(tmp_path_factory.mktemp("chromium"))) as browser:
        yield browser


async def answer(kind, text, visitor):
    """Runs `visitor(address)` in a thread, and gives what the page made of it."""
    visits = []

    async def invite(address):
        visits.append(asyncio.create_task(asyncio.to_thread(visitor, address)))
        await asyncio.shield(visits[0])
        return False

    try:
        return await Page("SSH server box", kind, text).answer(invite)
    finally:
        await visits[0]


def fetch(address, path=None, form=None, **headers):
    parts = urlsplit(address)
    with contextlib.closing(http.client.HTTPConnection(parts.netloc)) as connection:
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request("POST" if form else "GET", path or parts.path, form, named)
        response = connection.getresponse()
        return response.status, response.read().decode()


async def test_a_prompt_is_shown_as_text_and_a_secret_comes_back_whole(chromium):
    def person(address):
        chromium.visit(address, "SSH server box")
        shown = chromium.run("document.querySelector('pre').innerText")
        assert shown == HOSTILE + "\\u202e\\x1b[2K"
        assert chromium.run("document.querySelectorAll('img, script').length") == 0
        assert chromium.run("document.querySelector('input').type") == "password"
        chromium.type("pä ß+&=%20")
        chromium.shows("was sent")

    assert await answer("secret", HOSTILE + "\u202e\x1b[2K", person) == "pä ß+&=%20"


@pytest.mark.parametrize(("button", "said", "expected"), [(0, "allowed", ""), (1, "refused", None)])
async def test_an_approval_follows_the_button(chromium, button, said, expected):
    def person(address):
        chromium.visit(address, "Run reboot?")
        chromium.run(f"document.querySelectorAll('button')[{button}].click()")
        chromium.shows(f"You {said}")

    assert await answer("approval", "Run reboot?", person) == expected


async def test_the_models_text_stays_in_its_boxes_on_a_narrow_screen(chromium):
    command = f"- {HOSTILE}\n\n{DIFF}:\n+ {'w' * 500}"
    parts = [Part("Command", command), *file_approval.edit("a\nb\n", "a\nc\n")]

    def texts(selector):
        found = f"[...document.querySelectorAll('{selector}')].map(e => e.textContent)"
        return json.loads(chromium.run(f"JSON.stringify({found})"))

    def person(address):
        chromium.resize(360)
        chromium.visit(address, "Allow once")
        assert texts("h1, p") == ["Heading", f"Folder: {HOSTILE}"] and not texts("img, script")
        assert texts("h2") == [f"Command (4 lines, {len(command)} characters):", f"{DIFF}:"]
        assert texts("pre div") == [*command.split("\n"), "  a", "- b", "+ c"]
        assert (texts(".removed"), texts(".added")) == (["- b"], ["+ c"])
        assert chromium.run("document.documentElement.scrollWidth") <= 360

    question = "\n\n".join([f"Heading\nFolder: {HOSTILE}", *map(str, parts)])
    assert await answer("approval", question, person) is None


async def test_a_second_visit_cancels_the_question(chromium):
    def visitors(address):
        assert fetch(address)[0] == 200
        chromium.visit(address, "opens only once")

    assert await answer("approval", "Run reboot?", visitors) is None


async def test_another_site_can_neither_open_nor_answer(chromium):
    def visitors(address):
        elsewhere = address.replace("127.0.0.1", "other.test")
        chromium.visit(elsewhere, "refused")  # as after DNS rebinding
        chromium.run(f"location = {address!r}")
        wait_until(lambda: chromium.run("location.hostname") == "127.0.0.1")
        chromium.shows("refused")
        chromium.visit(address, "Code:")  # neither used up the visit
        form = chromium.run("document.forms[0].action")
        assert fetch(form, form="choice=yes&answer=theirs", Origin="http://other.test")[0] == 403
        origin = f"http://{urlsplit(address).netloc}"
        assert fetch(form, form="choice=yes&answer=mine", Origin=origin)[0] == 200

    assert await answer("secret", "Code:", visitors) == "mine"


@pytest.mark.parametrize("way", ["127.0.0.1", "[::ffff:127.0.0.1]"])
async def test_another_account_that_knows_the_address_is_refused(way):
    def visitors(address):
        curl = ["curl", "-qs", "--noproxy", "*", "--connect-to", f"::{way}:", address]
        seen = subprocess.run(curl, user="nobody", capture_output=True, text=True).stdout
        assert "This request was refused" in seen
        path = re.search('action="(.*?)"', fetch(address)[1])[1]
        origin = f"http://{urlsplit(address).netloc}"
        assert fetch(address, path, "choice=yes&answer=mine", Origin=origin)[0] == 200

    assert await answer("secret", "Code:", visitors) == "mine"


async def test_a_notice_links_only_to_what_it_shows(chromium):
    def person(address):
        chromium.visit(address, "Sign in")
        links = chromium.run("JSON.stringify([...document.links].map(a => [a.href, a.text]))")
        assert json.loads(links) == [["https://a.test/x?b=1&c", "https://a.test/x?b=1&c"]]

    text = "Sign in: https://a.test/x?b=1&c javascript:alert(1) <a href=//b.test>here</a>"
    assert await answer("notice", text, person) == ""


@pytest.mark.quick
async def test_requests_without_the_addresses_change_nothing(capfd):
    seen = []

    def visitors(address):
        seen.append(address)
        own = {"Origin": f"http://{urlsplit(address).netloc}"}
        assert re.fullmatch(r"http://127\.0\.0\.1:\d+/[\w-]{43}", address)
        assert fetch(address, "/")[0] == fetch(address[:-1])[0] == 404
        assert fetch(address, Sec_Purpose="prefetch")[0] == 403
        assert fetch(address, form="choice=yes", **own)[0] == 404  # the form has its own address
        path = re.search('action="(.*?)"', fetch(address)[1])[1]
        assert fetch(address, path, "choice=yes")[0] == 403
        assert fetch(address, path, "choice=yes", Content_Length="99999999", **own)[0] == 403
        assert fetch(address, path, "choice=yes&answer=1", **own)[0] == 200

    assert await answer("answer", "Which?", visitors) == "1"
    assert capfd.readouterr() == ("", "")
    with pytest.raises(ConnectionRefusedError):
        fetch(seen[0])


@pytest.mark.quick
async def test_a_page_that_nobody_opens_is_a_no(monkeypatch):
    monkeypatch.setattr(page_module, "OPEN_WITHIN", 0)
    assert await Page("box", "approval", "Run?").answer(lambda _: asyncio.sleep(0, True)) is None
