"""What first_stage.py calls: gets the process ready, and starts the supervisor."""

import os
import queue
import threading

from .login import Login


def main(name: str, supervisor_id: str, lc_ctype: str) -> None:
    # Python sets this variable in the C locale, and commands would inherit it.
    os.environ.pop("LC_CTYPE", None)
    if lc_ctype:
        os.environ["LC_CTYPE"] = lc_ctype
    channel = os.dup(0), os.dup(1)
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(nothing, 2)
    # The login shell runs while the rest is compiled.
    logins: queue.Queue[Login] = queue.Queue()
    threading.Thread(target=lambda: logins.put(Login())).start()
    from . import greeting

    greeting.send(name)
    os.dup2(nothing, 1)
    from . import identity
    from .supervisor import Supervisor

    identity.rename()
    identity.adopt_orphans()
    Supervisor(name, supervisor_id, lambda: logins.get(timeout=60), *channel).serve()
