"""The ways in which a login fails, in the same words for both carriers."""

from ..errors import ConnectFailed, Unreachable
from .config import Target
from .text import printable

BLOCKED = "Not allowed at this time"
ML_KEM = "mlkem768x25519-sha256"  # paramiko has it, and ssh before 9.9 does not


class Denied(ConnectFailed):
    def __init__(self, cause: str, fix: str) -> None:
        super().__init__("login", cause, fix)


class Unanswered(Denied):
    """The host asked for something that only a person can give."""


class TurnedAway(Unreachable):
    """As while the host boots. sshd counts it as a failed login."""


class NotPinned(ConnectFailed):
    """The host may have another type of key that fits."""

    def __init__(self, key_type: str, cause: str, fix: str) -> None:
        super().__init__("host key", cause, fix)
        self.key_type = key_type


class KeyChanged(ConnectFailed):
    """The person may accept the new key."""

    def __init__(self, fingerprint: str, cause: str, fix: str) -> None:
        super().__init__("host key", cause, fix)
        self.fingerprint = fingerprint


def no_handshake(target: Target, reason: str, greeting: str, was_cut: bool) -> ConnectFailed:
    """`greeting` is what came in place of SSH's version line."""
    if BLOCKED in greeting:
        return ConnectFailed(
            "route",
            f'{target.label} has blocked this address after failed logins ("{BLOCKED}").'
            " That is OpenSSH's PerSourcePenalties, and it also stops your own ssh.",
            "Correct the key or password, then wait. The block ends within ten minutes.",
        )
    said = f' It said "{greeting}".' if greeting else ""
    may_pass = "MaxStartups" in greeting if greeting else was_cut
    return (Unreachable if may_pass else ConnectFailed)(
        "route",
        f"No SSH handshake with {target.label}: {reason}.{said}",
        "Check that this is the SSH port, and that the host has not blocked you (fail2ban,"
        " MaxStartups).",
    )


def no_common_algorithm(
    target: Target, option: str, offered: list[str], usable: list[str]
) -> ConnectFailed:
    """`usable` are those that only need turning on."""
    offered = [name for name in offered if not name.startswith(("kex-strict", "ext-info"))]
    if usable:
        fix = f"Put `{option} +{usable[0]}` under `Host {target.alias}` in the ssh config."
    elif ML_KEM in offered:
        fix = (
            "Install OpenSSH's client 9.9 or later. Or pass `--ssh-config none` with the host's"
            " address, user and key, so that this ssh's list of algorithms does not apply."
        )
    else:
        fix = "Install OpenSSH's client or a newer one, and leave via at auto."
    cause = f"{target.label} offers only these {option}: {printable(','.join(offered))}."
    return ConnectFailed("route", cause, fix)
