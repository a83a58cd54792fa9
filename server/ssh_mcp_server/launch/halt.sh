# Kills a command and all that it started. Part of the launcher.

# Never with an empty password, which would count towards locking the account.
as_root() {
    [ "$password" ] || { sudo -n "$@"; return; }
    printf '%s\n' "$password" | sudo -S -p '' "$@"
}

marked() { "$@" grep -l "SSH_MCP_JOB=$mcp_id" /proc/[0-9]*/environ | tr -c 0-9 ' '; }

# The supervisor's descendants, their groups and sessions, daemons that carry our variable, and
# those found before. Rows are: pid state parent group session.
victims() {
    set -- "$*" "$(marked)"
    if [ -e /proc/self/stat ]; then
        cat /proc/[0-9]*/stat
    else
        ps -A -o pid= -o state= -o ppid= -o pgid=
    fi | awk -v me="$mcp_me" -v known="$*" '
        { sub(/ \(.*\)/, "") }
        $2 !~ /^Z/ { parent[$1] = $3; group[$1] = $4; session[$1] = $5 }
        END {
            for (n = split(known, ids); n; n--) hit[ids[n]]
            do {
                more = 0
                for (p in parent)
                    if (!(p in hit) && (parent[p] == me || parent[p] in hit ||
                        group[p] in hit || session[p] in hit)) { hit[p]; more = 1 }
            } while (more)
            for (p in hit) if (p in parent) print p
        }'
}

# The signal tells the supervisor why. TERM, two seconds' grace, then KILL.
halt() {
    kill -"$1" "$mcp_me" || return
    all=${password:+$(marked as_root)} round=0
    while left=$(victims $all) && [ "$left" ] && [ $((round += 1)) -le 14 ]; do
        all="$all $left"
        case $round in
        1) kill -STOP $left; kill $left; kill -CONT $left; nap 0.01 ;; # all at one moment
        3) kill -0 $left || as_root kill $left; nap 0.1 ;;
        ?) nap 0.25 ;;
        12) as_root kill -9 $left; nap 0.02 ;;
        *) kill -9 $left; nap 0.05 ;;
        esac
    done
    note halted $left
}
