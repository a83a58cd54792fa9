"""Given to `python -c` on the host. Reads the supervisor's modules from stdin and starts it.

Arguments: the bundle's name, the supervisor's id, and LC_CTYPE as it was before Python started.
"""

import sys

# A Python that is too old or lacks one of these fails before it reads, and the next is tried.
assert sys.version_info >= (3, 6)
for needed in ("fcntl", "selectors", "socket", "subprocess", "termios", "typing"):
    __import__(needed)

import binascii  # noqa: E402
import json  # noqa: E402
import os  # noqa: E402
import zlib  # noqa: E402
from importlib.machinery import ModuleSpec  # noqa: E402
from typing import Any  # noqa: E402


class Importer:
    """Compiles each module only when it is first needed."""

    def find_spec(self, name: str, path: object, target: object = None) -> Any:
        if name not in sources:
            return None
        is_package = any(other.startswith(name + ".") for other in sources)
        return ModuleSpec(name, importer, is_package=is_package)

    def create_module(self, spec: object) -> None:
        return None

    def get_source(self, name: str) -> str:
        return str(sources[name])

    def exec_module(self, module: Any) -> None:
        exec(compile(self.get_source(module.__name__), module.__name__, "exec"), vars(module))


# The client sends nothing more until it has our hello, so no later byte is left in this buffer.
sources = json.loads(zlib.decompress(binascii.a2b_base64(sys.stdin.buffer.readline())))
importer: Any = Importer()
sys.meta_path.insert(0, importer)
os.setsid()
try:
    __import__("remote.start").start.main(*sys.argv[1:])
finally:
    os._exit(0)  # any other status would make start.sh try another Python
