"""Shows the settings in force and where each came from."""

import json
from argparse import Namespace

from ..bundle import Bundle
from ..records.secrets import Secrets
from ..settings import SECRETS, SPECS, Settings, flag, variable
from ..settings.layers import Raw, as_json


def main(bundle: Bundle, flags: Raw, args: Namespace) -> int:
    hosts = bundle.resolve_all(flags)
    for settings in hosts:
        if bundle.fleet:
            print(f"[{settings.name}]")
        print(describe(settings))
    return 0


def describe(settings: Settings) -> str:
    rows, secrets = [], Secrets(settings)
    for key, value in as_json({key: getattr(settings, key, None) for key in SPECS}).items():
        origin = settings.origins.get(key, "default")
        if key in SECRETS and secrets.has(key):
            value, origin = "***", "variable" if secrets.from_variable(key) else "keychain"
        origin += {"flag": f" {flag(key)}", "variable": f" {variable(settings.name, key)}"}.get(
            origin, ""
        )
        if limit := getattr(settings, f"built_in_{key}", None):
            origin += f", within the built-in {_show(limit)}"
        rows.append(f"{key:<16}{secrets.mask(_show(value)):<32} ({origin})")
    return "\n".join(rows)


def _show(value: object) -> str:
    if value in (None, "", []):
        return "-"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
