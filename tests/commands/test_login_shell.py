"""Accounts and login shells that ssh serves, and so must we."""

import pytest

from support.bundles import login_flags
from support.hosts import sh

pytestmark = pytest.mark.anyio


async def test_a_broken_shim_does_not_hide_the_python_behind_it(bundle_for, account):
    for name in ("python3", "python"):
        account.write("shims */" + name, "#!/bin/sh\necho no such version >&2; exit 127\n", 0o755)
    account.write(".bashrc", 'PATH="$HOME/shims *:$PATH"\n')
    async with bundle_for().serve() as box:
        assert await box.text("cat /proc/$PPID/comm") == "ssh-mcp\n[exit 0]"


async def test_an_account_with_no_home_runs_in_the_root_folder(build, account, new_sshd):
    sshd = new_sshd(f"AuthorizedKeysFile {account.home}/.ssh/authorized_keys")
    sh("usermod", "-d", "/nowhere", account.name)
    bundle = build(*login_flags(account, sshd))
    for wrapper in ("none", "nice"):
        async with bundle.serve("--wrapper", wrapper) as box:
            text = await box.text("pwd")
            assert text.startswith("/\n") and "the home folder /nowhere cannot be entered" in text
            assert await box.text("pwd", cwd="/tmp") == "/tmp\n[exit 0]"
            for missing in ("tmp", "~", "/none"):
                assert "Cannot enter the folder" in await box.error("pwd", cwd=missing)


# As nvm is: larger than one variable may be, and with helpers that it finds by computed names.
FUNCTIONS = f"""
case $- in *i*) ;; *) return;; esac
shopt -s extglob
pick() {{ "_pick_$1"; }}
_pick_new() {{ export PICKED='new é'; }}
_padding() {{ case $1 in @(a|b)) : {"é" * 100_000};; esac; }}
module() {{ echo loaded; }}
cd() {{ echo replaced; }}
ls() {{ echo replaced; }}
command_not_found_handle() {{ echo replaced; }}
export -f module ls
"""


@pytest.mark.parametrize("wrapper", ["none", "nice"])
async def test_a_command_that_names_a_function_of_the_login_has_it(bundle_for, account, wrapper):
    account.write(".bashrc", FUNCTIONS)
    account.write("job", "#!/bin/bash\nmodule\n", 0o755)
    async with bundle_for("--wrapper", wrapper).serve() as box:
        assert await box.text("pick new\necho $PICKED $LINENO") == "new é 2\n[exit 0]"
        assert await box.text("pick new; cd /; ls -d .; typo 2>&-") == ".\n[exit 127]"
        assert await box.text("pick new; env | grep -c 'SSH_MCP_[LP]'") == "0\n[exit 1]"
        assert await box.text("compgen -A function; ./job") == "module\nloaded\n[exit 0]"


async def test_the_read_tool_and_allow_lists_get_no_function(bundle_for, account):
    account.write(".bashrc", FUNCTIONS)
    bundle = bundle_for()
    for limit in (["--read"], ["--allow", "^type"]):
        done = bundle.verb("run", *limit, "type -t pick module ls")
        assert done.stdout == "file\n", done.stderr
