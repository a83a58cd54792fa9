"""The platforms and Pythons that a bundle can run on."""

from collections.abc import Sequence

from ssh_mcp_server.errors import BadInput
from ssh_mcp_templates.start import this_platform

PYTHONS = ("3.11", "3.12", "3.13", "3.14")
# Our names and uv's. The oldest glibc that has wheels, so that a bundle runs on the most systems.
TRIPLES = {
    "windows-x64": "x86_64-pc-windows-msvc",
    "windows-arm64": "aarch64-pc-windows-msvc",
    "macos-arm64": "aarch64-apple-darwin",
    "macos-x64": "x86_64-apple-darwin",
    "linux-x64": "x86_64-manylinux_2_17",
    "linux-arm64": "aarch64-manylinux_2_17",
}
CHOICES = ", ".join([*TRIPLES, "here", "all"])


def choose(asked: Sequence[str]) -> list[str]:
    """In one fixed order, so that the order of flags does not change a bundle's bytes."""
    here = this_platform()
    words = {word.strip().lower() for item in asked for word in item.split(",")}
    names = {here if word == "here" else word for word in words}
    if unknown := names - {*TRIPLES, "all"}:
        raise BadInput(f"Cannot build for the platform {min(unknown)!r}.", f"Use {CHOICES}.")
    names = names or {here, "windows-x64", "macos-arm64"}
    return [name for name in TRIPLES if name in names or "all" in names]
