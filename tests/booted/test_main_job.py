"""What an admin does on a new server, from its first password on."""

import asyncio
import urllib.request

import pytest

from support.bundles import job_id

pytestmark = pytest.mark.anyio

UNIT = """[Service]
ExecStart=/usr/bin/sleep infinity
[Install]
WantedBy=multi-user.target
"""
SITE = "server { listen 80 default_server; return 200 'hello from the site'; }\n"


async def test_from_a_password_to_a_running_site(booted, admin, build):
    booted.root(f"rm -r ~{admin.name}/.ssh")
    bundle = build()
    host = f"{admin.name}@127.0.0.1:{booted.port}"
    done = bundle.verb("setup", "--host", host, env={"MCP_BOX_PASSWORD": admin.password})
    assert done.returncode == 0 and "Installed the key" in done.stdout, done.stderr

    # From here on the login has only its key.
    env = {"MCP_BOX_SUDO_PASSWORD": admin.password}
    async with bundle.serve("--answer-within", "600", env=env) as box:
        text = await box.text("sudo apt-get install -y greeter")
        assert "[exit 100]" in text and "terminal: true" in text
        text = await box.text("sudo apt-get install -y greeter", terminal=True, until=r"=N\] \?")
        assert "/etc/greeter.conf" in text
        text = await box.text(job=job_id(text), stdin="Y\n", until="never")
        assert text.endswith("[exit 0]")
        assert booted.root("cat /etc/greeter.conf") == "greeting = version 2\n"

        text = await box.text(
            "sudo tee /etc/systemd/system/idle.service >/dev/null"
            " && sudo systemctl enable --quiet --now idle && systemctl is-active idle",
            stdin=UNIT,
        )
        assert text == "active\n[exit 0]"

        site = "cat >/etc/nginx/sites-enabled/default && nginx -qt && systemctl restart nginx"
        assert await box.text(site, stdin=SITE, sudo=True) == "[exit 0]"
        with urllib.request.urlopen(f"http://127.0.0.1:{booted.web_port}") as page:
            assert page.read() == b"hello from the site"

        text = await box.text("sudo ufw enable")
        assert "Proceed with operation" in text and "terminal: true" in text

        before = booted.root("systemctl show --value -p MainPID ssh")
        assert await box.text("sudo systemctl restart ssh") == "[exit 0]"
        assert booted.root("systemctl show --value -p MainPID ssh") != before

        numbers = iter(range(100))

        async def one_after_another():
            for number in numbers:
                text = await box.text(f"echo {number} | sudo tee /root/{number}; id -u")
                assert text == f"{number}\n1000\n[exit 0]"

        await asyncio.gather(*(one_after_another() for _ in range(3)))
    assert booted.root("cat /root/{0..99}").split() == [str(number) for number in range(100)]
