"""Limits that must hold through every argument. No command here is ever run."""

import pytest

from ssh_mcp_server.errors import Refused
from ssh_mcp_server.guard import verdict as guard
from ssh_mcp_server.results.redact import MASK
from ssh_mcp_server.settings import Settings

pytestmark = pytest.mark.quick


@pytest.mark.parametrize(
    ("cwd", "more", "expected"),
    [
        ("~/app", (), "runs"),
        ("/tmp/other", (), "allow"),
        ("~/app/../other", (), "allow"),
        ("~/app/worker", ("^cd worker$",), "runs"),
        ("~/app/worker", ("^cd ~/app/worker$",), "runs"),
        ("~/app//worker", ("^cd /worker$",), "allow"),
        ("/tmp/other", (r"^cd\b",), "runs"),
    ],
)
@pytest.mark.parametrize("dialect", ["posix", "powershell"])
def test_a_folder_of_the_calls_choosing_counts_as_cd(verdict, dialect, cwd, more, expected):
    limits = {"allow": (r"^\./status\.sh$", *more), "settings": {"cwd": "~/app"}}
    assert verdict("./status.sh", cwd=cwd, dialect=dialect, **limits) == expected


def test_deny_and_ask_see_the_folder(verdict):
    assert verdict("cat key", cwd="/srv/vault", deny=("/srv/vault",)) == "deny"
    assert verdict("cat key", cwd="/srv/vault", ask=("/srv/vault",)) == "asks"


@pytest.mark.parametrize("dialect", ["posix", "powershell", "cli"])
@pytest.mark.parametrize("mask", [MASK, r"\[redacted\ by\ ssh-mcp\]"])
def test_the_mask_is_never_sent_back(verdict, dialect, mask):
    masking = {"settings": {"redact": ("secrets",)}, "dialect": dialect}
    assert verdict(f"cat > a <<E\npassword={mask}\nE", **masking) == "redact"
    assert verdict("cat > a", stdin=f"é={mask}".encode(), **masking) == "redact"
    assert verdict(f"echo '{mask}'", dialect=dialect) == "runs"
    with pytest.raises(Refused, match="rule redact"):
        guard.check_typed(mask[:5], mask[5:], Settings("box", redact=("x",)), dialect=dialect)


def test_backslash_cr_lf_is_read_as_two_commands(verdict):
    assert verdict("ls \\\r\nreboot", deny=("^reboot",)) == "deny"
    assert verdict("ls \\\r\nreboot", allow=("^ls",)) == "allow"
    assert verdict("ls \\\r\nreboot", read_only=True) == "read-only"
    # Typed, it is two commands on a POSIX host's own terminal, and one over a plain channel.
    for keys in ("ls \\\r\nrm -rf /\r\n", "rm -rf \\\r\n/\r\n"):
        with pytest.raises(Refused, match="recursive-remove"):
            guard.check_typed("", keys, Settings("box"))


@pytest.mark.parametrize(
    "command",
    [
        "cat ~/.ssh/id_ed25519",
        "cat .ssh/deploy",
        "head -50 /home/ann/.ssh/*",
        "grep -r '' ~/.ssh/",
        "cd ~/.ssh && base64 id_rsa",
        "dd if=.ssh/id_rsa",
        "tr a a < ~/.ssh/id_rsa",
        'for f in ~/.ssh/*; do cat "$f"; done',
        "find ~/.ssh -type f -exec cat {} +",
        "sudo cat /etc/ssh/ssh_host_rsa_key",
        "sudo cat /etc/ssh/*",
    ],
)
def test_a_bundle_without_a_shell_prints_no_private_key(verdict, command):
    assert verdict(command, read_only=True, settings={"tools": ("read",)}) == "protected"
    assert verdict(command, allow=(".*",)) == "protected"
    assert verdict(command, read_only=True, settings={"tools": ("command", "read")}) == "runs"


def test_what_lies_beside_a_private_key_can_be_read(verdict):
    reader = {"read_only": True, "settings": {"tools": ("read",)}}
    for command in (
        "ls -la ~/.ssh | head; stat ~/.ssh/id_rsa; ssh-keygen -lf ~/.ssh/id_rsa",
        "cat ~/.ssh/config ~/.ssh/*.pub ~/.ssh/known_hosts.old /home/*/.ssh/authorized_keys",
        "sudo grep -r PermitRootLogin /etc/ssh/ /etc/ssh/sshd_config.d/*",
    ):
        assert verdict(command, **reader) == "runs"
    assert verdict("ssh -i ~/.ssh/deploy db id", allow=("^ssh ",)) == "runs"
    assert verdict("cat id_rsa", cwd="~/.ssh", **reader) == "protected"
    assert verdict(r"Get-Content ~\.ssh\id_rsa", dialect="powershell", **reader) == "protected"


def test_ask_changes_spares_only_what_runs_as_a_read(verdict):
    for command in ("sed -i s/a/b/ f", "cat > f", "service nginx restart", "./status.sh"):
        assert not guard.is_known_read(command, "posix")
        assert verdict(command, ask=("changes",)) == "asks"
    assert guard.is_known_read("grep changes log", "posix", sudo=True)
    assert not guard.is_known_read("uptime", "posix", terminal=True)
    assert verdict("grep changes log", ask=("changes",), read_only=True) == "runs"
    assert verdict("grep changes log", ask=("changes", "log"), read_only=True) == "asks"
    assert verdict("git status", ask=("changes",)) == "asks"  # here it could run a hook
    settings = Settings("box", ask=("changes",))
    assert guard.check_texts(["read_file CHANGES"], settings) is None
    assert all(guard.check_typed("", keys, settings).approval for keys in ("ls\n", "y", "\n"))
    assert not guard.check_typed("", "\x03", settings).approval
