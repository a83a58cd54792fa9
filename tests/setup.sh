# Installs what the tests and the benchmark need. For Debian or Ubuntu, as root: the tests make
# throwaway accounts, so use a container or a virtual machine.
if [ "$(id -u)" != 0 ]; then
    echo "The tests install packages and make throwaway accounts: run them as root." >&2
    exit 1
fi
if ! command -v micromamba >/dev/null; then
    echo "Install micromamba first: Node, PowerShell and Windows Python come from conda-forge." >&2
    exit 1
fi

# Outside the checkout, because the throwaway accounts must be able to read it.
parts=/opt/ssh-mcp-build-parts
mkdir -p "$parts"

packages=(openssh-server openssh-client dropbear-bin bubblewrap socat ripgrep zsh fish tcsh busybox
    sudo procps iputils-ping git wine wine64 gcc-mingw-w64-x86-64)
if ! dpkg -s "${packages[@]}" >/dev/null 2>&1; then
    apt-get update -q
    DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends "${packages[@]}"
fi

if [ ! -e "$parts/conda/.done" ]; then
    micromamba create -qy -p "$parts/conda" -c conda-forge nodejs=22 powershell uv
    touch "$parts/conda/.done"
fi

if [ ! -e "$parts/npm/.done" ]; then
    PATH="$parts/conda/bin:$PATH" npm install --global --prefix "$parts/npm" --no-fund --no-audit \
        @anthropic-ai/sandbox-runtime@0.0.84 @anthropic-ai/mcpb@2.1.2 \
        ssh-mcp@2.11.0 mcp-ssh-manager@3.8.5
    touch "$parts/npm/.done"
fi

"$parts/conda/bin/uv" sync --quiet --frozen
source .venv/bin/activate
