"""Logs in by paramiko: the route, the key exchange, the host key, and then the credentials."""

import asyncio
import threading

from ...threads import in_thread, on_loop
from .. import failures, identities
from ..known_hosts import KnownHosts
from ..login import Login
from ..public_keys import family
from ..session import Session
from ..text import printable
from . import algorithms, sockets
from .auth import Authentication, HungUp
from .session import ParamikoSession
from .transport import Transport

MAX_CONNECTIONS = 8  # in one attempt: each tries a few more keys
MAX_FAILED_ON_OPENSSH = 3  # a fourth gets this address blocked


async def log_in(login: Login, through: Session | None) -> Session:
    authentication = Authentication(login, await in_thread(identities.Keyring, login))
    for connections in range(1, MAX_CONNECTIONS + 1):
        known = await in_thread(KnownHosts, login)
        types = known.best_first(algorithms.enabled(login.target, "HostKeyAlgorithms"))
        types = [name for name in types if family(name) not in login.unpinned]
        session = ParamikoSession(login.target, through)
        try:
            transport = await _exchange_keys(login, session, through, types, authentication)
            login.step = "host key"
            login.trusted(*known.verify(transport.host_key_blob))
            await authentication.run(transport)
        except HungUp:
            session.close()
            if connections == MAX_FAILED_ON_OPENSSH and "OpenSSH" in session.server_version:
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
        raise failures.no_handshake(login.target, reason, transport.greeting, transport.was_cut)
    session.server_version = printable(transport.remote_version)
    login.report("route", session.server_version)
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
        raise failures.no_common_algorithm(login.target, option, offered, usable)
