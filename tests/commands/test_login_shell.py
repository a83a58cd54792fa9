"""Accounts and login shells that ssh serves, and so must we."""

import pytest

pytestmark = pytest.mark.anyio


async def test_a_broken_shim_does_not_hide_the_python_behind_it(bundle_for, account):
    for name in ("python3", "python"):
        account.write("shims */" + name, "#!/bin/sh\necho no such version >&2; exit 127\n", 0o755)
    account.write(".bashrc", 'PATH="$HOME/shims *:$PATH"\n')
    async with bundle_for().serve() as box:
        assert await box.text("cat /proc/$PPID/comm") == "ssh-mcp\n[exit 0]"
