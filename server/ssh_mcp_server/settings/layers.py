"""Combines flags, variables, built-in values and saved answers into the settings in force."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from ..errors import BadInput
from . import SECRETS, SPECS, Settings, flag, from_form, limits, names, values, variable, wrapper

Raw = Mapping[str, object]
ROUTES = {"jump", "proxy_command"}


def read(raw: Raw, label: Callable[[str], str] = flag) -> dict[str, Any]:
    """Checks one layer and drops what is unset. `label` names a key as its user wrote it."""
    layer: dict[str, Any] = {}
    for key, value in raw.items():
        if key not in SPECS:
            raise BadInput(f"{label(key)} is not a setting.", _suggestion(key))
        if is_unset(value):
            continue
        try:
            layer[key] = SPECS[key].read(value)
        except ValueError as error:
            raise BadInput(f"{label(key)} {error}.", "Correct it and try again.") from None
    if "host" in layer:
        parts = values.address(layer["host"])._asdict()
        layer.update({key: part for key, part in parts.items() if part is not None})
    return layer


def as_json(layer: Mapping[str, Any]) -> dict[str, Any]:
    """A checked layer in the form that `read` takes back."""
    plain = {key: list(v) if isinstance(v, tuple) else v for key, v in layer.items()}
    if "jump" in plain:
        plain["jump"] = [
            {"host": host, "key": key} | ({"options": list(options)} if options else {})
            for host, key, options in plain["jump"]
        ]
    return plain


def resolve(
    name: str,
    built_in: Raw,
    flags: Raw | None = None,
    environ: Mapping[str, str] | None = None,
    saved: Raw | None = None,
) -> Settings:
    """`saved` holds the answers that `setup` stored; they only fill gaps."""
    run_time = [key for key, spec in SPECS.items() if not (spec.build_only or spec.secret)]
    as_user_knows_it = Settings(name).named if from_form() else lambda key: variable(name, key)
    variables = {key: (environ or {}).get(variable(name, key)) for key in run_time}
    built = read(built_in, lambda key: f"The built-in {key}")
    given = {
        "built in": built,
        "variable": read(variables, as_user_knows_it),
        "flag": read(flags or {}),
    }
    chosen = {key: value for layer in given.values() for key, value in layer.items()}
    origins = {key: origin for origin, layer in given.items() for key in layer}
    for key, value in _answers_for(chosen, saved or {}).items():
        chosen[key], origins[key] = value, "setup"
    if secrets := sorted(chosen.keys() & SECRETS):
        fix = f"Remove it, and set {variable(name, secrets[0])}."
        raise BadInput(f"A {secrets[0]} cannot be kept among the settings.", fix)
    limits.keep_built_in(chosen, built)
    # Whoever fills in a form's sandbox fields wants the sandbox.
    asks_for_sandbox = "variable" in (origins.get("allow_write"), origins.get("allow_domain"))
    if asks_for_sandbox and not wrapper.parse(inner := chosen.get("wrapper", "none")).srt:
        chosen["wrapper"] = wrapper.under_srt_of("srt", inner)
        origins["wrapper"] = "turned on by allow_write or allow_domain"
    tools = chosen.get("tools", Settings.tools)
    chosen["tool_name"] = names.tool_name(name, tools, chosen.get("tool_name"))
    return Settings(name, **chosen, origins=origins)


def _answers_for(chosen: Mapping[str, Any], saved: Raw) -> dict[str, Any]:
    """Answers about one host say nothing of another, and a host has only one route."""
    answers = read(saved, lambda key: f"The {key} saved by setup")
    if chosen.get("host") not in (None, answers.get("host")):
        return {}
    taken = chosen.keys() | (ROUTES if chosen.keys() & ROUTES else set())
    return {key: value for key, value in answers.items() if key not in taken}


def is_unset(value: object) -> bool:
    if isinstance(value, str):
        return bool(re.fullmatch(r"\s*(\$\{user_config\.\w+\}\s*)?", value))
    return value is None or value in ([], ())


def _suggestion(key: str) -> str:
    import difflib  # not on the path of a normal start

    close = difflib.get_close_matches(key, SPECS, n=1)
    return f"Did you mean {close[0]}?" if close else "docs/settings.md lists them."
