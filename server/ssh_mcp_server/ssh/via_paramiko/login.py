"""Logs in by paramiko: the route, the key exchange, the host key, and then the credentials."""

import asyncio
import threading

from ...threads import in_thread, on_loop
from .. import identities
from ..known_hosts import KnownHosts, NotPinned
from ..login import Login
from ..public_keys import family, key_type
from ..session import Session
from ..text import printable
from . import algorithms, sockets
from .auth import Authentication, HungUp
from .session import ParamikoSession
from .transport import HUNG_UP, Transport

MAX_CONNECTIONS = 8  # in one attempt: each tries a few more keys, or another type of host key
MAX_FAILED_ON_OPENSSH = 3  # a fourth gets this address blocked


async def log_in(login: Login, through: Session | None) -> Session:
    ring = await in_thread(
        identities.Keyring, login.settings, login.secrets, login.stop, login.is_jump
    )
    authentication = Authentication(login, ring)
    unpinned: dict[str, NotPinned] = {}
    failed = 0
    for _ in range(MAX_CONNECTIONS):
        known = await in_thread(KnownHosts, login.settings, login.target, login.pin)
        types = known.best_first(algorithms.enabled(login.target, "HostKeyAlgorithms"))
        types = [name for name in types if family(name) not in unpinned]
        session = ParamikoSession(login.target, through)
        try:
            transport = await _exchange_keys(login, session, through, types, authentication)
            login.step = "host key"
            login.trusted(*known.verify(transport.host_key_blob))
            await authentication.run(transport)
        except NotPinned as problem:
            unpinned[family(key_type(transport.host_key_blob))] = problem
            session.close()
            offered = set(types) & set(transport.offers["HostKeyAlgorithms"])
            if all(family(name) in unpinned for name in offered):
                raise next(iter(unpinned.values())) from None
        except HungUp:
            session.close()
            failed += 1
            if failed == MAX_FAILED_ON_OPENSSH and "OpenSSH" in session.server_version:
                break
        except BaseException:
            session.close()
            raise
        else:
            session.health.start()
            return session
    raise authentication.denied()


async def _exchange_keys(
    login: Login,
    session: ParamikoSession,
    through: Session | None,
    host_key_types: list[str],
    authentication: Authentication,
) -> Transport:
    loop = asyncio.get_running_loop()
    login.step = "route"
    transport = session.transport = Transport(
        await sockets.connect(login.stop, through),
        login.target,
        host_key_types,
        session.health,
        lambda banner: on_loop(loop, authentication.on_banner, banner),
        session.end_soon,
    )
    finished = threading.Event()
    transport.start_client(finished)

    def wait() -> None:
        while transport.is_alive() and not finished.wait(0.1):
            pass
        if not transport.note_host_key():
            transport.join()  # by then it has said why

    await in_thread(wait)
    if reason := session.ended:
        _refuse_a_mismatch(login, transport)
        raise login.no_handshake(reason, transport.greeting, reason == HUNG_UP)
    session.server_version = printable(transport.remote_version)
    login.passed("route", session.server_version)
    return transport


def _refuse_a_mismatch(login: Login, transport: Transport) -> None:
    ours = {
        "KexAlgorithms": transport.preferred_kex,
        "HostKeyAlgorithms": transport.preferred_keys,
        "Ciphers": transport.preferred_ciphers,
        "MACs": transport.preferred_macs,
    }
    for option, offered in transport.offers.items():
        if set(offered) & set(ours[option]):
            continue
        login.prefer_ssh(f"paramiko has none of the host's {option}")
        usable = [name for name in algorithms.TABLE[option][1].split() if name in offered]
        raise login.no_common_algorithm(option, offered, usable)
