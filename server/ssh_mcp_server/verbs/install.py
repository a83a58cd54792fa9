"""Copies the bundle to a stable place and names it in a client's configuration."""

import os
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Iterator

from ..bundle import Bundle
from ..clients import CLIENTS, Client, copies, entries, installing
from ..clients.config_file import ConfigFile
from ..clients.contents import Contents
from ..records import state
from ..records.secrets import Secrets
from ..settings import Settings, flag, layers, validate, values, variable


def add_arguments(parser: ArgumentParser) -> None:
    add_client_arguments(parser)
    parser.add_argument(
        "--replace",
        action="store_true",
        help="Go on even if a limit, host or version is lost.",
    )
    # For the builder, which installs many at a time and gives its advice once.
    parser.add_argument("--brief", action="store_true", help=SUPPRESS)


def add_client_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "client", metavar="CLIENT", type=str.lower, choices=CLIENTS, help=", ".join(CLIENTS)
    )
    parser.add_argument(
        "--config",
        metavar="FILE",
        type=lambda text: state.local_path(values.path(text)),
        help="The file to edit, such as a project's. Default: the client's own.",
    )


def main(bundle: Bundle, flags: layers.Raw, args: Namespace) -> int:
    settings = bundle.resolve_own(flags)
    validate.check(settings)
    client, built = CLIENTS[args.client], Contents(bundle.name, bundle.settings, bundle.fleet)
    words = entries.as_words(client, flags)
    with installing.locked(bundle.runtime):
        config = ConfigFile(args.client, args.config)
        key = installing.key_of(config, bundle.name)
        old_flags = entries.flags_of(config.servers[key]) if key else {}
        old_host = installing.host_of(config.servers[key]) if key else ""
        copy = copies.path_for(args.client, config.path, bundle.name)
        launch = entries.launch_fields(client, copy, words)
        if not args.replace:
            installing.refuse_looser(config, key, built, entries.flags_of(launch))
        entry = installing.put(config, key, bundle.archive, bundle.platform, launch)
    new_flags = entries.flags_of(entry)

    print(f"{'Updated' if key else 'Added'} {bundle.name} in {config.path}")
    if old_host and (host := installing.host_of(entry)) not in ("", old_host):
        print(f"It reached {old_host}, and now reaches {host}.")
    if dropped := [flag(key) for key in old_flags if key not in new_flags]:
        print(f"No longer set there: {', '.join(dropped)}. Give them again to keep them.")
    if not (settings.host or bundle.fleet):
        print("It has no host yet: run its setup verb, or install again with --host.")
    lines = list(_about_secrets(client, built, settings))
    if not (lines or key or settings.key or args.brief):
        lines.append(_about_passwords(client, built))
    if not args.brief:
        lines += [f"Restart {client.title} to load it.", *installing.notes_on_other_copies([built])]
    for line in lines:
        print(line)
    return 0


def _about_secrets(client: Client, built: Contents, settings: Settings) -> Iterator[str]:
    stored = Secrets(settings).in_keychain
    set_here = [name for name in entries.secret_variables(built) if os.environ.get(name)]
    use_keychain = "Run the bundle's setup verb to keep the secret in your system's keychain."
    if stored:
        yield f"The bundle will read these from your system's keychain: {', '.join(stored)}."
    for name in set_here:
        if client.lists_variables_in == "env" and "$" in os.environ[name]:
            yield f"{name} holds a $, which {client.title} would rewrite. {use_keychain}"
        elif client.runs_in_a_shell:
            yield f"{name} is not saved. Set it wherever you start {client.title}."
        else:
            yield f"{name} is not saved, and {client.title} does not see this shell's variables."
            yield use_keychain


def _about_passwords(client: Client, built: Contents) -> str:
    name = "MCP_<HOST>_PASSWORD" if built.fleet else variable(built.name, "password")
    other_way = f", or set {name} where {client.title} starts" if client.runs_in_a_shell else ""
    return (
        "If a login needs a password or passphrase, run the bundle's setup verb to keep it in "
        f"your system's keychain{other_way}."
    )
