import json
import re
import shutil
import sys
from pathlib import Path

import pytest

from ssh_mcp_server.remote.sandbox import remedies
from ssh_mcp_server.remote.sandbox.probes import SIGNALS, WAYS_OUT
from ssh_mcp_server.sandbox.description import describe_sandbox
from ssh_mcp_server.settings import Settings
from support.bundles import login_flags
from support.hosts import NPM_BIN, sh, wait_until

PROBES = len(WAYS_OUT) + len(SIGNALS)


def test_it_writes_a_policy_that_holds_and_that_plain_srt_accepts(host):
    policy = host.home / ".srt-settings.json"
    policy.unlink()
    shutil.rmtree(host.home / "work")
    host.write(".aws/credentials", "secret")
    before = {*host.home.iterdir(), *(host.home / ".ssh").iterdir()}
    done = host.verb("sandbox")
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("\nok ") == PROBES and "Network: none" in done.stdout
    after = {*host.home.iterdir(), *(host.home / ".ssh").iterdir()}
    assert {path.name for path in after - before} == {policy.name, "work", ".ssh-mcp"}
    assert policy.stat().st_mode & 0o777 == 0o600
    plain = f"PATH={host.bin}:$PATH srt -c 'cat .aws/* .srt*; touch work/a && echo made'"
    assert host.outside(plain) == "made\n"
    wait_until(lambda: not host.account.processes("node"))


def test_it_keeps_and_backs_up_what_a_policy_says(host):
    policy = host.policy(denyRead=["~/tax"], more={"network": {"deniedDomains": ["a.invalid"]}})
    old = policy.read_bytes()
    flags = [
        "--allow-write",
        "~/it's $x",
        "--allow-domain",
        "*.B.invalid",
        "--deny-read",
        "work/**/.env",
    ]
    assert host.verb("sandbox", *flags).returncode == 0
    new = json.loads(policy.read_bytes())
    assert new["network"] == {
        "deniedDomains": ["a.invalid"],
        "allowedDomains": ["*.b.invalid", "b.invalid"],
    }
    assert new["filesystem"]["allowWrite"] == ["~/work", "~/it's $x"]
    assert new["filesystem"]["denyRead"][0] == "~/tax" and (host.home / "it's $x").is_dir()
    assert new["filesystem"]["denyRead"][-1] == "~/work/**/.env"
    assert "needs no change" in host.verb("sandbox", *flags).stdout
    assert [path.read_bytes() for path in host.home.glob(".srt-settings.json.*.bak")] == [old]


def test_a_bad_request_changes_nothing(host):
    old = (host.home / ".srt-settings.json").read_bytes()
    for flags, message in {
        ("--allow-write", "~"): 'Nothing was written: allowWrite "~" lets a command change',
        ("--allow-write", "/Users/me/work"): "quote a ~",
        ("--deny-read", "/**/.env"): "Nothing was written",
        ("--allow-domain", "https://a.invalid"): "domain",
        ("--allow-domain", "*.com"): "domain",
    }.items():
        done = host.verb("sandbox", *flags)
        assert done.returncode and message in done.stderr, flags
    assert [path.read_bytes() for path in host.home.glob(".srt-settings*")] == [old]


def test_it_prints_the_commands_for_what_is_missing(host):
    shutil.rmtree(host.home / ".nvm")
    tools = host.write("few/node", "#!/bin/sh\necho v18.19.0\n", 0o755).parent
    for name in ("sh", "env", "python3", "bash", "which", "rg"):
        (tools / name).symlink_to(shutil.which(name, path="/usr/bin"))
    host.write(".bashrc", f"PATH={tools}\n")
    done = host.verb("sandbox")
    assert done.returncode == 1
    assert "  sudo apt-get install -y bubblewrap socat\n" in done.stderr
    assert "  npm install -g --prefix ~/.local @anthropic-ai/sandbox-runtime" in done.stderr


def test_every_probe_notices_a_sandbox_that_does_nothing(host):
    host.fake_srt('#!/bin/sh\nshift 3\nexec "$@"\n')
    done = host.verb("sandbox")
    # There is no proxy to get through, and the other is our own doing and not srt's.
    held = [line[6:] for line in done.stdout.splitlines() if line.startswith("ok ")]
    assert held == [WAYS_OUT["proxy"][0], WAYS_OUT["impersonate"][0]], done.stderr
    assert done.returncode == 1 and done.stdout.count("FAIL") == PROBES - 2
    assert not list(host.home.rglob(".ssh-mcp-probe*"))
    assert host.verb("check").returncode == 1
    (host.home / ".srt-settings.json").unlink()
    refused = host.verb("run", "touch ran")
    assert "does not hold on this host. Failed: home is read-only" in refused.stderr
    assert not (host.home / "ran").exists()


def test_the_proxy_probe_notices_an_srt_that_allows_more_than_the_policy(host):
    lists = {
        "allowWrite": [f"/tmp/ssh-mcp-{host.account.uid}/tmp"],
        "denyWrite": [],
        "denyRead": [],
    }
    network = {"allowedDomains": ["127.0.0.1"], "deniedDomains": []}
    other = host.write("other.json", json.dumps({"filesystem": lists, "network": network}))
    host.fake_srt(f'#!/bin/sh\nshift 2\nexec {NPM_BIN}/srt --settings {other} "$@"\n')
    done = host.verb("check")
    assert done.returncode == 1 and "the proxy refuses what is not listed" in done.stdout


def test_a_bwrap_that_denies_srts_own_namespace_has_a_remedy_that_is_then_used(host, new_sshd):
    """As under Ubuntu's AppArmor profile, plain bubblewrap works but srt cannot start in it."""
    denying = '#!/bin/sh\nexec /usr/bin/bwrap --unshare-user --disable-userns "$@"\n'
    host.write("bin/bwrap", denying, 0o755)
    said = host.verb("run", "true").stderr
    assert "apply-seccomp" in said and "profile ssh-mcp-bwrap" in said
    # The remedy's first step, seen by one sshd alone.
    install = re.search(r"sudo (install .*)", said)[1]
    script = f'mount -t tmpfs none /usr/local/lib && {install} && exec "$@"'
    sshd = new_sshd(prefix=["unshare", "--mount", "sh", "-c", script, "sh"])
    ran = host.bundle.verb("run", "echo $SANDBOX_RUNTIME", *login_flags(host.account, sshd))
    assert ran.stdout == "1\n", ran.stderr


@pytest.mark.quick
def test_the_manual_gives_the_same_commands_as_the_errors():
    manual = " ".join((Path(__file__).parents[2] / "docs/sandbox.md").read_text().split())
    for remedy in (remedies.INSTALL_SRT, remedies.ALLOW_BWRAP, *remedies.INSTALL_NODE.split("&&")):
        assert " ".join(remedy.split()) in manual


@pytest.mark.quick
def test_the_description_names_the_folders_and_domains():
    assert "Writable: ~/work and $TMPDIR. Network: none." in describe_sandbox(Settings("box"))
    domains = ("*.a.invalid", *(f"{n}.invalid" for n in range(12)))
    said = describe_sandbox(Settings("box", allow_write=("site", "/srv"), allow_domain=domains))
    assert "~/site, /srv and $TMPDIR. Network: *.a.invalid, a.invalid, 0.invalid" in said
    assert "7.invalid and 4 more." in said


@pytest.mark.quick
def test_the_client_imports_only_those_of_the_hosts_modules_that_windows_can_load():
    code = "import sys, ssh_mcp_server.sandbox.hints, ssh_mcp_server.sandbox.probes;"
    loaded = sh(sys.executable, "-c", code + "print(*sys.modules)").split()
    remote = {name.partition("remote.")[2] for name in loaded if ".remote." in name}
    portable = ("guarded", "paths", "remedies", "text")
    assert remote == {"protocol", "sandbox", *(f"sandbox.{name}" for name in portable)}
