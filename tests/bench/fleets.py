"""One command on many hosts. They are all one sshd, which shares this machine's cores."""

import re
import time

from .commands import ANSWER, ECHO, tally
from .report import Row
from .servers import PEERS, Manager, Ours
from .timing import PACE, median


def many(count, link):
    return {f"h{n:03}": link.port for n in range(count)}


async def right_answers(server):
    text = await server.everywhere(ECHO)
    if not isinstance(server, Ours):
        return text.count(ANSWER)
    groups = re.findall(rf"(?m)^== (.*) ==\n{ANSWER}$", text)
    return sum(len(names.split(", ")) for names in groups)


async def fleet(stage):
    ports, figures = many(20, stage.link(40)), {}
    for server in [stage.fleet(ports), *(stage.peer(kind, ports) for kind in PEERS)]:

        async def everywhere(server=server):
            return f"{await right_answers(server)} right"

        async with server:
            await everywhere()
            figures[server.name] = await median(everywhere, "20 right", 3, PACE)
    yield Row("`echo` on 20 hosts, logged in, 40 ms", figures, charted=True)


async def bastion(stage):
    """The jump host has OpenSSH's stock limit on logins. Only one peer gets through it."""
    gate = stage.new_sshd("MaxStartups 10:30:100")
    jump = stage.link(40, to=gate).port
    for count, kinds in [(40, [Manager]), (200, [])]:
        ports, results = many(count, stage.sshd), {}
        for server in [stage.fleet(ports, jump), *(stage.peer(k, ports, jump) for k in kinds)]:
            async with server:
                logins, began = gate.logins(), time.perf_counter()
                right = await right_answers(server)
                results[server.name] = right, time.perf_counter() - began, gate.logins() - logins
        yield tally(f"First `echo` on {count} hosts behind a bastion, 40 ms", results)
