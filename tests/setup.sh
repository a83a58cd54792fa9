# shellcheck shell=bash
# Installs what the tests and the benchmark need. For Debian or Ubuntu, as root: the tests make
# throwaway accounts, so use a container or a virtual machine.
if [ "$(id -u)" != 0 ]; then
    echo "The full tests install packages and make throwaway accounts: run them as root." >&2
    echo "The quick ones need no root: uv run pytest -m quick" >&2
    exit 1
fi

# Outside the checkout, because the throwaway accounts must be able to read it.
parts=${SSH_MCP_BUILD_PARTS:-/opt/ssh-mcp-build-parts}
mkdir -p "$parts" /var/empty # OpenSSH 10 needs the second

packages=(openssh-server openssh-client dropbear-bin bubblewrap socat ripgrep zsh fish tcsh busybox
    sudo procps iputils-ping git wine wine64 gcc-mingw-w64-x86-64 acl attr libpam-oath oathtool
    putty-tools rust-coreutils krb5-kdc krb5-admin-server krb5-user gnome-keyring dbus frr podman runc
    chromium gdb sqlite3 netcat-openbsd vim dialog tmux shellcheck curl python3-venv locales
    ca-certificates iproute2 uidmap opendoas qemu-system-x86 qemu-utils debootstrap e2fsprogs
    rsync make)
if ! dpkg -s "${packages[@]}" >/dev/null 2>&1; then
    apt-get update -q
    DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends "${packages[@]}"
fi

# part NAME COMMAND ...: runs `COMMAND FOLDER ...`, unless an earlier run has finished that folder.
part() {
    local folder=$parts/$1
    if [ ! -e "$folder/.done" ]; then
        echo "Installing $folder" >&2
        "$2" "$folder" "${@:3}"
        touch "$folder/.done"
    fi
}

first_uv() {
    /usr/bin/python3 -m venv "$1"
    "$1/bin/pip" install --quiet uv
}

from_conda() {
    python tests/conda_install.py "$@"
}

from_npm() {
    PATH="$parts/conda/bin:$PATH" npm install --global --no-fund --no-audit --prefix "$@"
}

from_pypi() {
    uv venv --quiet --allow-existing --python .venv/bin/python "$1"
    uv pip install --quiet --python "$1/bin/python" "${@:2}"
}

windows_python() {
    from_conda "$1" --platform win-64 python=3.12
    x86_64-w64-mingw32-gcc -shared -o "$1/bcryptprimitives.dll" \
        tests/builder/bcryptprimitives.c -ladvapi32
    WINEPREFIX="$parts/wine" WINEDEBUG=-all \
        WINEDLLOVERRIDES='mscoree=;mshtml=;wbemprox=;winedbg.exe=' wine winecfg -v win10
    WINEPREFIX="$parts/wine" wineserver --wait
}

booted_debian() {
    tests/booted/build.sh "$1"
    PYTHONPATH=tests python -m support.booted
}

part uv first_uv
"$parts/uv/bin/uv" sync --quiet --frozen
# shellcheck source=/dev/null
source .venv/bin/activate

part conda from_conda nodejs=22 powershell uv
part openssh10 from_conda 'openssh>=10'
# The oldest Python that a host may have, one too old for a bundle, and the newest for both.
for version in 3.6 3.10 3.14; do
    part "python$version" from_conda "python=$version"
done
part windows windows_python
part npm from_npm @anthropic-ai/sandbox-runtime@0.0.84 @anthropic-ai/mcpb@2.1.2 \
    ssh-mcp@2.11.0 mcp-ssh-manager@3.8.5
part vite from_npm vite@8.3.4
part clients from_npm @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.4 \
    @google/gemini-cli@0.72.0
part peers from_pypi execkit-mcp==0.10.1 mcp-ssh-gateway==7.0.0 ansible-core
part booted booted_debian
