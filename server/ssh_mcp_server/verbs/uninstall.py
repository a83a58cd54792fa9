"""Takes the bundle out of a client's configuration and deletes the copy that `install` made."""

from argparse import Namespace

from ..bundle import Bundle
from ..clients import installing
from ..clients.config_file import ConfigFile
from ..settings.layers import Raw
from .install import add_client_arguments

add_arguments = add_client_arguments


def main(bundle: Bundle, flags: Raw, args: Namespace) -> int:
    with installing.locked(bundle.runtime):
        config = ConfigFile(args.client, args.config)
        removed = installing.remove(config, bundle.name)
    if removed:
        print(f"Removed {bundle.name} from {config.path}\nRestart {config.client.title}.")
        print(*installing.notes_on_leftovers(bundle.name), sep="\n")
    else:
        print(f"{config.path} has no entry for {bundle.name}, so nothing changed.")
    return 0
