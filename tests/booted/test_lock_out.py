"""Three ways to lock the account out of a real machine, and back in with no console."""

import pytest

from support.bundles import login_flags

pytestmark = pytest.mark.anyio

SSHD = "/etc/ssh/sshd_config.d/port.conf"
LOCK_OUTS = {
    "ufw": ("sudo ufw --force enable", "sudo ufw disable"),
    "port": (
        f"echo Port 2222 | sudo tee {SSHD} && sudo systemctl restart ssh",
        f"sudo rm {SSHD} && sudo systemctl restart ssh",
    ),
    "home": ("chmod 777 ~", "chmod 755 ~"),
}


@pytest.mark.parametrize("way", LOCK_OUTS)
async def test_the_revert_lets_the_account_back_in(build, booted, admin, way):
    command, revert = LOCK_OUTS[way]
    bundle = build(*login_flags(admin, booted), "--longest-wait", 600)
    async with bundle.serve(env={"MCP_BOX_SUDO_PASSWORD": admin.password}) as box:
        text = await box.text(command, revert=revert, wait=600)
        assert "so the host ran the revert" in text and "  exit 0, " in text, text
    assert bundle.verb("run", "echo in").stdout == "in\n"
