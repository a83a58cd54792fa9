# Runs a program in a process group of its own, so that `kill 0` spares us, and exits as it did.
spawn() {
    exec 6>&1 7>&2 8<&0 2>/dev/null
    if command -v setsid >/dev/null; then
        mcp_group=$(
            read -r mcp_pid _ </proc/self/stat
            echo "$mcp_pid"
            exec setsid "$@" >&6 2>&7 6>&- 7>&- 8<&-
        )
    else
        set -m
        "$@" <&8 2>&7 6>&- 7>&- 8<&- &
        mcp_group=$!
        wait $!
    fi
    status=$? naps=0
    # What it leaves behind gets a moment to print, as `tee` must in `exec > >(tee log)`.
    while kill -0 -"$mcp_group" && [ $((naps += 1)) -le "${mcp_naps:-20}" ]; do
        sleep 0.01 || { sleep 1; break; }
    done
    exit $status
}
