# Shared by every script that we send. POSIX sh and tools that macOS, FreeBSD and busybox have.
# Given: mcp_id, mcp_name.

mcp_dir=$HOME/.ssh-mcp/$mcp_name

# One line to the client, in among the output.
mark() { printf '\036%s %s\n' "$mcp_id" "$*"; }

boot() { cat /proc/sys/kernel/random/boot_id || sysctl -n kern.boottime; }

# Tells a live process from any other that had or will have its id.
birth() {
    if read -r stat <"/proc/$1/stat"; then
        set -- ${stat##*") "}
        read -r stat </proc/sys/kernel/random/boot_id
        [ "$1" = Z ] || echo "$stat ${20}"
    else
        LC_ALL=C TZ=UTC ps -o lstart= -p "$1"
    fi
}
