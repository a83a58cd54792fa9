"""Commands that we give the user to run on the host. docs/sandbox.md shows the same ones."""

SRT_VERSION = "0.0.84"
INSTALL_SRT = f"npm install -g --prefix ~/.local @anthropic-ai/sandbox-runtime@{SRT_VERSION}"
INSTALL_NODE = (
    "curl -fsSL https://raw.githubusercontent.com/nvm-sh/nvm/v0.40.3/install.sh | bash"
    " && . ~/.nvm/nvm.sh && nvm install 22"
)
ALLOW_NAMESPACES = "sudo sysctl user.max_user_namespaces=15000 kernel.unprivileged_userns_clone=1"
# Ubuntu's own profile for /usr/bin/bwrap denies the namespace that srt makes inside bubblewrap's.
# Other programs rely on that profile, so srt gets a copy of bwrap with a profile of its own.
OWN_BWRAP_FOLDER = "/usr/local/lib/ssh-mcp"
ALLOW_BWRAP = f"""sudo install -D /usr/bin/bwrap {OWN_BWRAP_FOLDER}/bwrap
  echo 'abi <abi/4.0>, profile ssh-mcp-bwrap {OWN_BWRAP_FOLDER}/bwrap
    flags=(unconfined) {{ userns, }}' | sudo tee /etc/apparmor.d/ssh-mcp-bwrap
  sudo apparmor_parser -r /etc/apparmor.d/ssh-mcp-bwrap"""
REPAIR = f"Install srt again on the host, with no script in front of it: {INSTALL_SRT}"
