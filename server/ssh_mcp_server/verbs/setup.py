"""Asks for what is missing, trades a password for a key, and keeps the answers and secrets."""

import asyncio
import contextlib
import sys
from argparse import ArgumentParser, Namespace
from dataclasses import replace

from ..bundle import Bundle
from ..clients.paths import LOCAL_PATHS
from ..errors import BadInput, ConnectFailed, Problem
from ..person import Terminal
from ..records import logs, state
from ..records.secrets import Secrets
from ..settings import LOGIN, SPECS, Settings, layers, validate, variable
from ..ssh import config, route
from ..ssh.host import Host
from ..ssh.identities import installed_key_file
from ..ssh.install import install_key, remove_key

# The login's settings, less its switches, which say what a bundle may do and not how to get in.
SAVED = [key for key, spec in SPECS.items() if spec.group == LOGIN and spec.value_name]


def add_arguments(parser: ArgumentParser) -> None:
    help = "take the key that setup installed off the host, and delete it"
    parser.add_argument("--remove-key", action="store_true", help=help)


def main(bundle: Bundle, flags: layers.Raw, args: Namespace) -> int:
    if args.remove_key:
        asyncio.run(_remove_key(bundle.resolve(flags)))
        return 0
    try:
        settings = _ask_for_the_account(bundle, flags)
        validate.check(settings)
        logs.start(settings)
        asyncio.run(_set_up(settings))
    except ConnectFailed as failure:
        if sys.stdin.isatty():
            raise
        fix = failure.fix.replace("run `setup`", "run `setup` in a terminal")
        raise Problem(failure.cause, fix) from None
    except EOFError:
        raise Problem("The question got no answer.", "Run setup again.") from None
    if bundle.fleet is None:  # a fleet's hosts are described by its inventory alone
        _save(settings)
    print("Ready. The `check` verb tests every step.")
    return 0


def _ask_for_the_account(bundle: Bundle, flags: layers.Raw) -> Settings:
    settings = bundle.resolve(flags)
    if bundle.fleet is not None or not sys.stdin.isatty():
        return settings
    while not settings.host:
        try:
            answer = {"host": input("Host (name, address, user@host:port or ssh alias): ")}
            settings = bundle.resolve({**flags, **answer})
            flags = {**flags, **answer}
        except BadInput as problem:
            print(problem)
    if not (settings.user or Secrets(settings).from_variable("password")):
        usual = config.resolve(settings.host, settings.ssh_config).user
        if usual == config.local_user():  # a guess, not something that the ssh config says
            settings = bundle.resolve({**flags, "user": input(f"User [{usual}]: ")})
    return settings


async def _remove_key(settings: Settings) -> None:
    logs.start(settings)
    target = route.plan(settings)[-1].target
    if not installed_key_file(target).exists():
        raise Problem(f"setup has installed no key for {target.label} from this machine.")
    host = Host(replace(settings, install_key=False))
    try:
        print(await remove_key(host, await host.session(Terminal())))
    finally:
        host.hang_up()
    if settings.install_key:
        print("install_key is on, so the next login by password installs a new one.")


async def _set_up(settings: Settings) -> None:
    person = Terminal()
    for key, secret in (await _log_in(settings, person)).items():
        await _offer_to_keep(settings, person, key, secret)
    if sys.stdin.isatty() and settings.shell not in ("raw", "powershell"):
        await _offer_root(settings, person)


async def _log_in(settings: Settings, person: Terminal) -> dict[str, str]:
    """Returns the secrets that were typed and that the next login will need again."""
    shown: dict[str, str] = {}

    def show(step: str, detail: str) -> None:
        shown[step] = detail
        print(f"{step}: {detail}", flush=True)

    host = Host(replace(settings, install_key=False), show)
    with contextlib.ExitStack() as stack:
        stack.callback(host.hang_up)
        try:
            session = await host.session(person)
        finally:
            for notice in host.take_notices():  # a jump host has no step of its own
                if shown.get("host key", "\n") not in notice:
                    print(notice)
        assert host.last_login
        used = host.last_login.credentials
        typed = dict(used.typed)
        if session.through and session.through.needed_person:
            print(
                "The jump host will ask again at each login. For unattended use, give it a key"
                " that needs no typing."
            )
        if not used.used_password:
            print("This host needs no password, so there is no key to install.")
        elif used.accepted_keys:
            print("This host wants the password as well as a key.")
        else:
            try:
                print(await install_key(host, session))
                typed.clear()
            except Problem as problem:
                if not typed:
                    raise
                print(problem)
        return typed


async def _offer_to_keep(settings: Settings, person: Terminal, key: str, secret: str) -> None:
    secrets = Secrets(settings)
    otherwise = (
        f"You will be asked for it at each login, unless {variable(settings.name, key)} is set."
    )
    if not secrets.can_store:
        print(f"This machine has no keychain, so the {key} was not stored. {otherwise}")
    elif await person.approve(f"Keep the {key} for {settings.host} in this machine's keychain."):
        secrets.store(key, secret)
        print(f"The {key} is in the keychain.")
    else:
        print(otherwise)


async def _offer_root(settings: Settings, person: Terminal) -> None:
    key = "enable_password" if settings.shell == "cli" else "sudo_password"
    name = key.replace("_", " ")
    secrets = Secrets(settings)
    if secrets.from_variable(key):
        return
    if not secrets.can_store:
        print(f"This machine has no keychain for a {name}. Use {variable(settings.name, key)}.")
        return
    if key in secrets.in_keychain:
        if not await person.approve(f"Change or remove the {name} in the keychain."):
            return
        secrets.forget(key)
    question = (
        f"A {name} in the keychain lets the model run privileged commands on {settings.host}."
        "\nType it, or press Enter for none:"
    )
    if secret := await person.ask(question):
        secrets.store(key, secret)
        print(f"The {name} is in the keychain.")


def _save(settings: Settings) -> None:
    given = [key for key in SAVED if settings.origins.get(key) in ("flag", "setup")]
    # Answers count only for the host that they name.
    answers = {key: getattr(settings, key) for key in ("host", *given)}
    for key in answers.keys() & LOCAL_PATHS:
        if answers[key].lower() != "none":
            answers[key] = str(state.local_path(answers[key]).absolute())
    file = state.answers_file(settings.name)
    try:
        state.write_json(file, {"settings": layers.as_json(answers)})
    except OSError as error:
        raise Problem(f"Cannot save {file}: {error.strerror}.", "Make it writable.") from None
    print(f"Saved the login's settings, which hold no secret, in {file}.")
