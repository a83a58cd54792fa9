"""Has Ansible read its own inventories: INI, YAML, folders, plugins and scripts."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter

from ..errors import BadInput
from ..ssh.config import child_environment
from . import ansible
from .inventory import TABLE, Inventory, parse_json, shaped

BOM_BEFORE_INI = re.compile(rb"(?ms)\xef\xbb\xbf(?:.*?^)?\[[\w:]+\]\s*?$")
TIMEOUT = 120  # seconds; a plugin may have to ask a cloud
UNPARSED = re.compile(r"Unable to parse (.*?) as an inventory source")
ENVIRONMENT = {
    "LC_ALL": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8",  # it runs in no other kind
    "ANSIBLE_INVENTORY_UNPARSED_FAILED": "1",  # or it would only warn, and list no hosts
    "ANSIBLE_INVENTORY_EXPORT": "0",
    "ANSIBLE_VERBOSITY": "0",
    "ANSIBLE_NOCOLOR": "1",
    "ANSIBLE_FORCE_COLOR": "0",
    "PYTHONWARNINGS": "ignore",
}
# The settings of ansible.cfg that matter to a login, and the variables that override them.
CONFIGURED = {
    "remote_user": "ansible_user",
    "port": "ansible_port",
    "private_key_file": "ansible_private_key_file",
    "ssh_args": "ansible_ssh_args",
    "ssh_common_args": "ansible_ssh_common_args",
    "ssh_extra_args": "ansible_ssh_extra_args",
}


class Option(BaseModel):
    name: str
    value: Any = None


CONFIG_DUMP = TypeAdapter(list[dict[str, list[Option]]])


def read(path: str) -> Inventory:
    if Path(path).is_file() and BOM_BEFORE_INI.match(Path(path).read_bytes()):
        cause = "it starts with a byte order mark, which Ansible misreads in an INI file."
        raise BadInput(cause, "Save it as UTF-8 without one.")
    folder = _project_folder(Path(path))
    listed, warnings = _run(folder, "ansible-inventory", "--list", "--inventory", path)
    notes = [_note_on_unparsed(Path(file)) for file in UNPARSED.findall(" ".join(warnings.split()))]
    inventory = ansible.read(shaped(TABLE, listed, "Ansible's output"), _configured(folder))
    inventory.folder = str(folder)
    inventory.notes += notes
    return inventory


def _note_on_unparsed(file: Path) -> str:
    """A plugin that cannot run only costs its own hosts. Half of any other file could give the
    rest a wrong user or port."""
    if file.is_file() and re.search(rb"(?m)^plugin *:", file.read_bytes()):
        return f"the hosts of {file.name} are left out, because Ansible cannot run its plugin."
    raise BadInput(f"ansible-inventory failed to parse {file}.", "Run it yourself to see why.")


def _project_folder(path: Path) -> Path:
    """Where its owner runs Ansible: beside ansible.cfg, as for inventories/prod/hosts."""
    nearby = [path, *path.parents[:3]]
    return next((folder for folder in nearby if _has_own_config(folder)), path.parent)


def _has_own_config(folder: Path) -> bool:
    """A config can name programs to run, so one that another user has put above us is not used."""
    config = folder / "ansible.cfg"
    return config.is_file() and config.stat().st_uid in (0, Path.home().stat().st_uid)


def _configured(folder: Path) -> dict[str, Any]:
    arguments = ("dump", "--only-changed", "--format", "json", "--type", "connection", "ssh")
    dump = shaped(CONFIG_DUMP, _run(folder, "ansible-config", *arguments)[0], "Ansible's config")
    options = [option for plugin in dump for option in plugin.get("ssh", [])]
    return {CONFIGURED[o.name]: o.value for o in options if o.name in CONFIGURED}


def _run(folder: Path, name: str, *arguments: str) -> tuple[Any, str]:
    """Its output, parsed, and its warnings."""
    fallback = "give --from the saved output of `ansible-inventory -i FILE --list`"
    if not (program := shutil.which(name)):
        raise BadInput(
            f"it looks like an Ansible inventory, and {name} is not on the PATH.",
            f"Install it with `uv tool install ansible-core` or pipx. On Windows, {fallback}.",
        )
    try:
        done = subprocess.run(
            [os.path.abspath(program), *arguments],
            cwd=folder,
            env=child_environment() | ENVIRONMENT,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=TIMEOUT,
            start_new_session=True,  # with no terminal it cannot wait for a vault's password
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise BadInput(f"{name} did not finish ({error}).", f"Instead, {fallback}.") from None
    errors = done.stderr.decode(errors="replace")
    if done.returncode:
        # The rest of its message can quote the file, passwords included.
        said = re.findall(r"(?m)^\[?ERROR[]!:]+ *(.*)", errors)
        raise BadInput(
            f"{name} failed: {said[-1].rstrip('.')[:300] if said else 'it gave no reason'}.",
            "Run it yourself to see more; the fault may be in group_vars or host_vars."
            " For a vault, set ANSIBLE_VAULT_PASSWORD_FILE.",
        )
    return parse_json(done.stdout), errors
