"""Reads and renders the files of `ssh_mcp_templates`."""

from importlib.resources import files

import jinja2

from ssh_mcp_server import __version__

from .platforms import PYTHONS

_environment = jinja2.Environment(
    loader=jinja2.PackageLoader("ssh_mcp_templates", "."),
    undefined=jinja2.StrictUndefined,
    keep_trailing_newline=True,
)
_environment.policies["json.dumps_kwargs"] = {}  # the form keeps its order
_environment.globals.update(version=__version__, pythons=PYTHONS)


def render(template: str, /, **values: object) -> bytes:
    return _environment.get_template(f"{template}.j2").render(values).encode()


def verbatim(name: str) -> bytes:
    return (files("ssh_mcp_templates") / name).read_bytes()
