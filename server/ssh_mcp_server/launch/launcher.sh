# Runs one command, then ends. Its other parts are login.sh, spawn.sh, relay.sh and halt.sh.
#
#   channel -> control | command | relay (one a stream) -> channel, or the job's files
#
# Given: mcp_ledger, mcp_first, mcp_background, mcp_reads, mcp_inner, mcp_spare, and mcp_path,
# the login's PATH as it was when its files had the checksums mcp_seen.
# Descriptors: 3 and 4 the channel's input and an output of it, 6 and 7 the command's two streams.

mcp_job=$mcp_dir/$mcp_id

# A sandbox replaces these two.
enclose() { spawn "$@"; }
is_fresh() { :; }

alive() { kill -0 "$mcp_me"; }
nap() { sleep "$1" || sleep 1; }

# A mark on a pipe that the command may have left full and non-blocking.
tell() {
    naps=0
    until mark "$@" || [ $((naps += 1)) = 500 ]; do nap 0.01; done
}

note() {
    [ -d "$mcp_job" ] && echo "$*" >>"$mcp_job/notes"
    tell "$@" >&7
}

# A shell that cannot fork exits, unless under `command eval`. It cannot sleep then either.
patiently() {
    tries=0
    until command eval "$*; :" || [ $((tries += 1)) = 9999 ]; do
        spins=0
        while [ $((spins += 1)) -lt 100000 ]; do :; done
    done
}

# The write proves that the disk has room.
make_job() {
    (umask 077 && mkdir -p "$mcp_job" && echo >>"$mcp_job/notes") && return
    rm -rf "$mcp_job"
    false
}

# Takes the request and hands it to the waiting command shell. Every way out before that is safe
# to retry. The request sets: size, limit, title, password.
control() {
    TMOUT=0
    # What shapes a login's environment.
    set -- ~/.profile ~/.bash_profile ~/.bash_login ~/.bashrc ~/.zshenv ~/.zprofile ~/.cshrc \
        ~/.tcshrc ~/.login ~/.config/fish/config.fish ~/.config/fish/conf.d/* ~/bin ~/.local/bin \
        /etc/profile /etc/profile.d /etc/profile.d/*
    sums=$(checksums "$@")
    if [ "$sums" != "$mcp_seen" ] && [ -z "$mcp_spare" ]; then
        mcp_seen=$sums mcp_path=$(login_path)
        note profile "$sums|$mcp_path"
    fi
    printf '%s\n' "$mcp_path"
    IFS= read -r request && eval "$request" && IFS= read -r line || exit
    [ "$mcp_spare" ] && touched "$@" && sums=$(checksums "$@")
    [ "$sums" = "$mcp_seen" ] && is_fresh || { note stale; exit; }
    # All of stdin first: a cut link must not feed the command half of it.
    if [ "$size" ]; then
        LC_ALL=C
        data=$(head -c "$size")
        case $data in *"$mcp_id") ;; *) exit ;; esac
    fi
    # That may have taken long. If the client has called it off, this write fails.
    if [ "$size" ] || [ -z "$mcp_spare" ]; then mark there >&4 || exit; fi
    exec 4>&-
    # We write, then look; a client that lost its link closes the ledger, then looks (revoke.sh).
    # So either it sees this command or this command never starts.
    if [ "$mcp_ledger" ]; then
        echo "$mcp_id" >>"$mcp_dir/$mcp_ledger" || { note no-ledger; exit; }
        [ -e "$mcp_dir/$mcp_ledger.closed" ] && { note stale; exit; }
    fi
    [ -z "$mcp_background" ] || describe_job || { note no-room; exit; }
    printf '%s\n' "$line"
    [ "$size" ] && { printf %b "$data" & }
    exec >/dev/null
    trap '' HUP PIPE TERM
    age=0
    patiently timer &
    timer=$!
    listen
}

describe_job() {
    make_job && printf '%s\n' "$mcp_me" "$(birth "$mcp_me")" "$title" >"$mcp_job/about"
}

listen() {
    while read -r order && [ "$order" != bye ]; do
        case $order in
        stop) patiently halt USR2 ;;
        detach) patiently detach ;;
        esac
    done
    alive || kill -9 "$timer"
    # The server frees the channel's slot only when its own child has gone.
    kill -9 $$
    [ "$order" = bye ] || ! alive || patiently detach
}

# Holds the timeout whatever becomes of the link. Nobody else ever signals a job by its id.
timer() {
    while sleep 1 3<&- 6>&- 7>&-; alive; do
        [ $((age += 1)) -ge "${limit:-999999999}" ] && halt USR1
        [ -e "$mcp_job/stop" ] && halt USR2
        [ $((age % 3600)) = 0 ] && touch -c "$mcp_job"
        if [ -e "$mcp_dir/$mcp_ledger.closed" ]; then
            mcp_ledger=
            detach &
        fi
    done
}

supervise() {
    trap 'mcp_why=timeout' USR1
    trap 'mcp_why=stop' USR2
    trap : HUP PIPE TERM
    read -r mcp_me _ </proc/self/stat || mcp_me=$(exec sh -c 'echo $PPID')
    { control <&3 & } | {
        export SSH_MCP_JOB="$mcp_id"
        exec >&6 2>&7 3<&- 4>&- 6>&- 7>&-
        enclose sh -c "$mcp_inner"
    }
    set -- end $? $mcp_why
    note "$@"
    tell "$@" >&6
}

launch() {
    # If the client has given up waiting, this write fails and nothing runs.
    mark hello || exit
    exec 3<&0 4>&2 2>/dev/null
    trap : HUP TERM
    if [ "$mcp_first" ]; then
        (umask 077 && mkdir -p "$mcp_dir" && boot >>"$mcp_dir/$mcp_ledger")
        find "$mcp_dir" -mindepth 1 -maxdepth 1 -mtime +6 -exec rm -rf {} + >&2 3<&- 4>&- &
    fi
    { supervise 7>&1 >/dev/null | relay 2 >&4; } 6>&1 | relay 1
    # The client picks the moment at which we end (ssh/turns.py).
    mark over
    while read -r _; do :; done
}
