"""Chooses what carries a login, and sees it through.

The first of these that applies:
1. The user's ControlMaster, if it is live.
2. The system's ssh, if the settings or the ssh config ask for what paramiko lacks.
3. paramiko. If it finds on the way that it lacks something, ssh takes over for good.
"""

import os
from collections.abc import Awaitable, Callable

from ..errors import BadInput, ConnectFailed, Unreachable
from . import config
from .failures import Denied, KeyChanged, NotPinned
from .login import Login, NeedsSsh
from .session import Session
from .via_paramiko.login import log_in as log_in_by_paramiko

# Gives the session to the last jump host. ssh can reach its host only through another ssh, so
# this takes the reason why ssh is needed, if it is.
JumpSession = Callable[[str | None], Awaitable[Session]]

# Options that only ssh can honour, when they have any value but those in UNSET.
ONLY_SSH = (
    "BindInterface",
    "ChannelTimeout",
    "GSSAPIKeyExchange",
    "HostbasedAuthentication",
    "KnownHostsCommand",
    "PKCS11Provider",
    "ProxyUseFdpass",
    "RefuseConnection",
    "RekeyLimit",
    "RevokedHostKeys",
    "VerifyHostKeyDNS",
)
UNSET = ("none", "no", "false", "0 0", "default none")
AGENT_HINT = (
    "Your ssh config forwards the agent to this host, but commands here get it only if the"
    " user turns forward_agent on."
)
FORWARDING_IGNORED = (
    "LocalForward in ssh_options is ignored. The command tool's forward opens a port of the host."
)


async def log_in(login: Login, jump_session: JumpSession, may_borrow: bool) -> Session:
    target = login.target
    jumps = "".join(f" through {stop.target.label}" for stop in reversed(login.jumps))
    proxy = " through a proxy command" if login.route[0].proxy_command else ""
    login.report("settings", target.label + jumps + proxy)
    socket = _control_path(login) if may_borrow else None
    try:
        session = await _borrow(login, socket) or await _own_login(login, jump_session)
    except BadInput as problem:
        raise ConnectFailed("settings", problem.cause, problem.fix) from None
    except Denied as denied:
        raise _explained(denied, login, expected_master=bool(socket)) from None
    session.needed_person = login.questions.needed_person
    if target.option("forwardagent") not in (None, "no", "false") and not login.forwards_agent:
        session.agent_hint = AGENT_HINT
    if any(option.lower().startswith("localforward=") for option in login.settings.ssh_options):
        login.tell(FORWARDING_IGNORED)
    with_what = f", with {used}" if (used := login.credentials.summary()) else ""
    login.report("login", f"{target.user}{with_what}, by {session.carrier}")
    return session


def _control_path(login: Login) -> str | None:
    """Where the user's ControlMaster would listen, if it may carry this session."""
    settings = login.settings
    # A master was opened by the config's own route and host-key rules, not by these settings.
    own_route = settings.proxy_command or (settings.jump[1:] if login.is_jump else settings.jump)
    if own_route or settings.known_hosts or login.pin or settings.via == "paramiko":
        return None
    return login.target.option("controlpath")


async def _borrow(login: Login, socket: str | None) -> Session | None:
    if not (socket and os.path.exists(socket) and config.find_ssh()):
        return None
    from .via_ssh.borrowed import borrow

    return await borrow(login, socket)


async def _own_login(login: Login, jump_session: JumpSession) -> Session:
    """Each turn of the loop knows something that the one before did not."""
    login.ssh_may_take_over = login.settings.via == "auto" and bool(config.find_ssh())
    while True:
        why_ssh = _reason_for_ssh(login)
        through = await jump_session(why_ssh) if login.jumps else None
        try:
            return await _connect(login, through, why_ssh)
        except NeedsSsh as need:
            login.memory.why_ssh = str(need)
        except KeyChanged as change:
            await _have_it_accepted(login, change)
        except ConnectFailed as failure:
            if isinstance(failure, NotPinned) and failure.key_type not in login.unpinned:
                login.unpinned[failure.key_type] = failure
            elif login.unpinned and failure.step != "login":  # the host has no further type
                raise next(iter(login.unpinned.values())) from None
            else:
                raise


async def _connect(login: Login, through: Session | None, why_ssh: str | None) -> Session:
    try:
        async with login.questions.clock():
            if not why_ssh:
                return await log_in_by_paramiko(login, through)
            from .via_ssh.login import log_in

            return await log_in(login, through, why_ssh)
    except TimeoutError:
        raise _timed_out(login) from None


async def _have_it_accepted(login: Login, change: KeyChanged) -> None:
    """Raises unless the person accepts the key. A typed word, since clients can accept forms."""
    if change.fingerprint != login.memory.declined_host_key:
        question = (
            f"{change.cause}\n\nUnless the host was reinstalled or given a new key, someone may be"
            " in between. Its admin can tell you the right fingerprint.\n\n"
            "Type yes to trust the new key:"
        )
        if await login.questions.confirm(question):
            login.accepted_host_key = change.fingerprint
            return
        if login.questions.can_ask:
            login.memory.declined_host_key = change.fingerprint
    again = "They did not type yes. To ask again, repeat the verb or call with reconnect: true."
    how = again if login.memory.declined_host_key else login.questions.how_to_be_asked
    fix = f"{change.fix} only the user can accept the new key. {how}"
    raise ConnectFailed("host key", change.cause, fix) from None


def _timed_out(login: Login) -> ConnectFailed:
    label = login.target.label
    if login.questions.needed_person:
        cause = f"{label} waits for a person to approve the login, and nobody did in time."
        return ConnectFailed("login", cause, "Try again when the user can approve it.")
    if login.step == "login":
        fix = "Check whether the host is overloaded or an agent waits for your approval."
        return login.credentials.no_verdict("did not finish the login in time", "", fix)
    fix = "Check that this is the SSH port, and the VPN, firewall or proxy command."
    return Unreachable("route", f"{label} did not answer in time.", fix)


def _explained(denied: Denied, login: Login, expected_master: bool) -> Denied:
    cause, fix = denied.cause, denied.fix
    if expected_master:
        alias = login.target.alias
        cause = f"Your ControlMaster for {alias} is not running or does not answer. {cause}"
        fix = f"The user can open it with `ssh {alias}`. Otherwise: {fix}"
    # `check` shows the steps, and in a call to many hosts they would be repeated for each.
    if not (login.on_step or login.settings.fleet or login.is_jump) and "host key" in login.passed:
        found = login.passed
        fix += (
            f"\nThe host was reached as {found['settings']}. It runs {found['route']}, and its"
            f" host key is {found['host key']}."
        )
    return type(denied)(cause, fix)


def _reason_for_ssh(login: Login) -> str | None:
    """Raises BadInput if ssh must carry the session but may not."""
    via = login.settings.via
    reason = "via is ssh" if via == "ssh" else _beyond_paramiko(login) or login.memory.why_ssh
    if reason and via == "paramiko":
        raise BadInput(f"Only ssh can connect, because {reason}.", "Set via to auto.")
    if reason and not config.find_ssh():
        cause = f"The ssh program is needed, because {reason}, and it was not found."
        raise BadInput(cause, "Install OpenSSH's client.")
    return reason


def _beyond_paramiko(login: Login) -> str | None:
    target = login.target
    if login.forwards_agent:
        return "forward_agent is on"
    for option in ONLY_SSH:
        if (target.option(option.lower()) or "none").lower() not in UNSET:
            return f"the ssh config sets {option}"
    if target.says("checkhostip", True) and target.says("stricthostkeychecking", True):
        return "the ssh config sets CheckHostIP"
    if target.option("pubkeyauthentication") == "host-bound":
        return "the ssh config sets PubkeyAuthentication host-bound"
    return None
