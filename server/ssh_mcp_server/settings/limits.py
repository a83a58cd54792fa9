"""Keeps the limits that are built into a bundle: at run time they can only be tightened."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..errors import BadInput
from . import Settings, wrapper
from .paths import is_within

# More items in these lists can only refuse, ask, hide or record more.
ADDITIVE = ("deny", "ask", "redact", "track")
WORK_FOLDER = "~/work"  # writable under srt if no other folder is named


def keep_built_in(chosen: dict[str, Any], built: Mapping[str, Any]) -> None:
    """`chosen` is `built` with the run-time values laid over it. Mends it, or refuses it."""
    for key in ADDITIVE:
        if key in built:
            chosen[key] = tuple(dict.fromkeys(built[key] + chosen[key]))
    for key in ("allow", "root"):
        if key in built and built[key] != chosen[key]:
            chosen[f"built_in_{key}"] = built[key]
    if "wrapper" in built:
        chosen["wrapper"] = wrapper.within(built["wrapper"], chosen["wrapper"])
    _keep_local_paths(chosen, built)

    as_built = Settings("", **built)
    if built.keys() & {"tools", "allow", "ask"}:
        added = tools_beyond(chosen.get("tools", ()), as_built.tools)
        _refuse(f"with the tools {', '.join(as_built.tools)}", added)
    if chosen.get("terminal") and not (as_built.terminal or as_built.offers_terminals):
        _refuse("with limits that turn terminals off", ["terminal"])
    if chosen.get("forward_agent") and built.get("forward_agent") is False:
        _refuse("with --no-forward-agent", ["forward_agent"])
    if as_built.allow_write or as_built.allow_domain:
        folders, domains = chosen.get("allow_write", ()), chosen.get("allow_domain", ())
        _refuse("with other writable folders", folders_beyond(folders, as_built.allow_write))
        allowed = with_bare_domains(as_built.allow_domain)
        _refuse("with other allowed domains", domains_beyond(domains, allowed))


def _keep_local_paths(chosen: dict[str, Any], built: Mapping[str, Any]) -> None:
    if (log := built.get("audit_log")) and _local(chosen["audit_log"]) != _local(log):
        raise BadInput(
            f"This bundle was built to record every call in {log}.",
            f"Leave audit_log unset, or build it again with --audit-log {chosen['audit_log']}.",
        )
    folder = built.get("local_dir")
    if folder and not _local(chosen["local_dir"]).is_relative_to(_local(folder)):
        _refuse(f"with the local folder {folder}", [chosen["local_dir"]])


def _local(path: str) -> Path:
    return Path(os.path.realpath(os.path.expandvars(os.path.expanduser(path))))


def tools_beyond(asked: Iterable[str], offered: Sequence[str]) -> list[str]:
    """`read` runs only some of what `command` runs, so it adds nothing to it."""
    covered = {*offered, "read"} if "command" in offered else set(offered)
    return [group for group in asked if group not in covered]


def folders_beyond(asked: Iterable[str], writable: Sequence[str]) -> list[str]:
    outer = [from_home(folder) for folder in writable or [WORK_FOLDER]]
    return [path for path in asked if not any(is_within(from_home(path), o) for o in outer)]


def domains_beyond(asked: Iterable[str], allowed: Sequence[str]) -> list[str]:
    return [domain for domain in asked if not any(_covers(rule, domain) for rule in allowed)]


def from_home(folder: str) -> str:
    return folder if folder.startswith(("/", "~", "$")) else f"~/{folder}"


def with_bare_domains(domains: Iterable[str]) -> list[str]:
    """What allow_domain opens: whoever writes *.example.com nearly always wants example.com too."""
    return [name for domain in domains for name in (domain, domain.removeprefix("*."))]


def _covers(rule: str, domain: str) -> bool:
    """As in srt, *.example.com does not cover example.com."""
    if ":" not in rule:
        domain = domain.partition(":")[0]
    return domain.endswith(rule[1:]) if rule.startswith("*.") else domain == rule


def _refuse(how: str, added: Sequence[str]) -> None:
    if added:
        raise BadInput(
            f"This bundle was built {how}.", f"Build it again to add {', '.join(added)}."
        )
