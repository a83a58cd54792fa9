"""Lays the builder's flags over a host's own settings without loosening its limits."""

from collections.abc import Mapping
from typing import Any

from ..errors import BadInput
from ..settings import Settings, flag
from ..settings.limits import (
    ADDITIVE,
    domains_beyond,
    folders_beyond,
    tools_beyond,
    with_bare_domains,
)
from ..settings.paths import is_within
from ..settings.wrapper import within

Layer = Mapping[str, Any]  # as `layers.as_json` gives it

# What confines a host. Nothing that happens after the build may loosen these.
LIMITS = (
    *("wrapper", "allow_write", "allow_domain", "allow", *ADDITIVE, "permit", "tools", "terminal"),
    *("root", "local_dir", "forward_agent", "audit_log"),
)
ROUTES = {"jump", "proxy_command"}


def limits_of(settings: Layer) -> dict[str, Any]:
    return {key: settings[key] for key in LIMITS if settings.get(key) is not None}


def over(below: Layer, above: Layer) -> dict[str, Any]:
    """`above` wins. Its way to the host, jump or proxy, replaces either kind."""
    rerouted = ROUTES if above.keys() & ROUTES else set()
    return {**{key: value for key, value in below.items() if key not in rerouted}, **above}


def with_patterns_of_both(below: Layer, above: Layer) -> dict[str, Any]:
    merged = over(below, above)
    for key in below.keys() & above.keys() & set(ADDITIVE):
        merged[key] = list(dict.fromkeys(below[key] + above[key]))
    return merged


def with_flags(own: Layer, flags: Layer) -> dict[str, Any]:
    for key, value in flags.items():
        if _loosens(own, key, value):
            cause = f"{flag(key)} would loosen its own limits."
            raise BadInput(cause, "Drop the flag, or edit the source.")
    merged = with_patterns_of_both(own, flags)
    both = own.keys() & flags.keys()
    if "wrapper" in both:
        merged["wrapper"] = within(own["wrapper"], flags["wrapper"])
    if "ssh_options" in both:  # as in ssh, the first value of an option counts
        merged["ssh_options"] = flags["ssh_options"] + own["ssh_options"]
    if "tools" in both:
        merged["tools"] = _common_tools(own["tools"], flags["tools"])
    return merged


def _common_tools(own: list[str], asked: list[str]) -> list[str]:
    """A host that may only read keeps `read` where `command` is asked for."""
    fitted = ["read" if group == "command" and group not in own else group for group in asked]
    return [group for group in dict.fromkeys(fitted) if not tools_beyond([group], own)]


def _loosens(own: Layer, key: str, value: Any) -> bool:
    has_sandbox_limits = bool(own.keys() & {"allow_write", "allow_domain"})
    match key:
        case "allow" if key in own:
            return not set(value) <= set(own[key])
        case "root" | "local_dir" if key in own:
            return not is_within(value, own[key])
        case "tools" if key in own:
            return not _common_tools(own[key], value)
        case "terminal":
            return value and not Settings("", **limits_of(own)).offers_terminals
        case "forward_agent":
            return value and own.get(key) is False
        case "allow_write" if has_sandbox_limits:
            return bool(folders_beyond(value, own.get(key, ())))
        case "allow_domain" if has_sandbox_limits:
            return bool(domains_beyond(value, with_bare_domains(own.get(key, ()))))
    return False
