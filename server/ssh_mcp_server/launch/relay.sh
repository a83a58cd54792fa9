# Carries a command's output. Part of the launcher.

# Streams to the client until the command becomes a job, floods or loses its link, and then to
# files. It never stops reading, so the command never meets SIGPIPE.
relay() {
    trap '' HUP PIPE TERM USR1
    export LC_ALL=C POSIXLY_CORRECT=1 TMOUT=0
    exec 3<&- 4>&1 6>&-
    while [ "$mcp_background" ] && IFS= read -r line; do
        printf '%s\n' "$line"
        case $line in *"$mcp_id go"*) break ;; esac
    done
    blocks=0 at=0 size=0 old=0
    patiently stream
    # Under another id, because this may land inside a mark that dd has cut in two.
    mcp_id=$mcp_id-relay
    mark spool
    exec >/dev/null 4>&-
    patiently spool "$1"
    exec cat
}

stream() {
    until [ -d "$mcp_job" ]; do
        counts=$(dd bs=16384 count="$mcp_reads" 2>&1 >&4) || { sleep 1; break; }
        counts=${counts%% records in*}
        counts=${counts##*[!0-9+]} # whole blocks + part blocks
        [ $(($counts)) -lt "$mcp_reads" ] && exit
        [ $((blocks += ${counts%+*})) -lt 32 ] || make_job || mcp_reads=999999999
    done
}

# Files are named STREAM.OFFSET. The first and the last two are kept, each under 6 MiB.
spool() {
    umask 077
    while dd bs=65536 count=64 >>"$mcp_job/$1.$at" && now=$(wc -c <"$mcp_job/$1.$at") &&
        [ $now -gt $size ]; do
        size=$now
        if [ $size -ge 2097152 ]; then
            [ $old = 0 ] || rm -f "$mcp_job/$1.$old"
            old=$at at=$((at + size)) size=0
        fi
    done
}

# Moves both streams to the job's files. A relay looks up only between runs of dd, and killing dd
# could lose a block, so we feed it marks until its run ends.
detach() {
    [ -e "$mcp_job/about" ] || describe_job || return
    nudges=0
    while alive && [ $((nudges += 1)) -lt 1000 ]; do
        [ -e "$mcp_job/1.0" ] && [ -e "$mcp_job/2.0" ] && break
        [ -e "$mcp_job/1.0" ] || mark nudge >&6
        [ -e "$mcp_job/2.0" ] || mark nudge >&7
        nap 0.002
    done
}
