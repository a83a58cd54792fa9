"""The policy that the `sandbox` verb writes: the old one, with more added and nothing taken."""

import copy
from typing import Any

from .policy import FILE, Policy

WORK_FOLDER = "~/work"
SECRETS = f"""
    {FILE} ~/.ssh ~/.ssh-mcp ~/.gnupg ~/.aws ~/.azure ~/.oci ~/.kube ~/.docker ~/.config/gcloud
    ~/.config/doctl ~/.config/binarylane ~/.config/gh ~/.config/rclone ~/.terraform.d
    ~/.vault-token ~/.netrc ~/.git-credentials ~/.npmrc ~/.pypirc ~/.cargo/credentials.toml
    ~/.pgpass ~/.my.cnf ~/.password-store ~/.local/share/keyrings ~/.claude ~/.codex
    ~/.bash_history ~/.zsh_history"""


def extend(old: Policy, folders: list[str], domains: list[str]) -> dict[str, Any]:
    # Plain srt needs every one of these lists, and then keeps the policy safe as well.
    additions = {
        "network.allowedDomains": domains,
        "network.deniedDomains": [],
        "filesystem.allowWrite": folders,
        "filesystem.denyWrite": [FILE],
        "filesystem.denyRead": SECRETS.split(),
    }
    data = copy.deepcopy(old.data)
    for name, added in additions.items():
        section, key = name.split(".")
        kept = old.items(name)
        new = [item for item in dict.fromkeys(added) if item not in kept]
        data.setdefault(section, {})[key] = [*kept, *new]
    return data
