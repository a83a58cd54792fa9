"""A tracked /etc on a real machine."""

import pytest

from support.bundles import login_flags
from support.tracking import change_id

pytestmark = pytest.mark.anyio

FACTS = "cd /etc/nginx; find . -printf '%p %m %u %g %l\\n' | sort; cat nginx.conf"


async def test_a_broken_nginx_is_undone_and_a_package_shows_as_a_diff(build, booted, admin):
    bundle = build(*login_flags(admin, booted), "--track", "/etc", "--answer-within", 600)
    before = booted.root(FACTS)
    async with bundle.serve(env={"MCP_BOX_SUDO_PASSWORD": admin.password}) as box:
        breaks = "sudo sed -i 's/^http {/htp {/' nginx.conf; sudo rm sites-enabled/default"
        text = await box.text(f"{breaks}; sudo nginx -t", cwd="/etc/nginx")
        assert "in /etc/nginx: nginx.conf (+1 -1), sites-enabled/default (removed)]" in text
        assert text.endswith("[exit 1]")
        text = await box.text(undo=change_id(text))
        assert " as root." in text and text.endswith("[undone]")
        assert booted.root(FACTS) == before
        assert (await box.text("nginx -t", sudo=True)).endswith("[exit 0]")

        install = "apt-get install -y -o Dpkg::Options::=--force-confnew greeter"
        change = change_id(await box.text(install, sudo=True))
    diff = bundle.verb("changes", change).stdout
    assert "+++ /etc/greeter.conf\tfile, mode 644, owner 0:0\n" in diff
    assert "-greeting = edited\n+greeting = version 2\n" in diff
