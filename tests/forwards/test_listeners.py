"""The person's end of a forward."""

import socket

import pytest

from ssh_mcp_server.forwards.listeners import listen
from ssh_mcp_server.person.visitors import is_another_account
from support.hosts import free_port

pytestmark = pytest.mark.quick


def test_a_free_number_is_taken_on_both_loopbacks_and_nowhere_else(cleanup):
    port = free_port()
    places = [cleanup(listener).getsockname()[:2] for listener in listen(port)]
    assert places == [("127.0.0.1", port), ("::1", port)]


@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
def test_a_number_that_is_held_on_either_is_left_alone(cleanup, address):
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    held = cleanup(socket.create_server((address, 0), family=family)).getsockname()[1]
    first, second = (cleanup(listener).getsockname()[1] for listener in listen(held))
    assert first == second != held


def test_a_visitor_that_has_left_is_nobodys(cleanup):
    for listener in map(cleanup, listen(0)):
        listener.setblocking(True)
        visitor = socket.create_connection(listener.getsockname()[:2])
        connection = cleanup(listener.accept()[0])
        visitor.sendall(b"request")
        visitor.shutdown(socket.SHUT_WR)
        assert not is_another_account(connection)
        visitor.close()
        assert is_another_account(connection)
