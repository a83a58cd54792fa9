# Reads jobs. POSIX sh, with the programs that busybox, FreeBSD and macOS all have.
#
# A job is the folder ~/.ssh-mcp/NAME/ID (format 1):
#   about          the id of the process that watches it, that process's birth, and a title
#   details        a line of JSON with its owner, folder and times; earlier releases wrote none
#   notes          what has happened, a line each, such as `end STATUS [WHY]`
#   STREAM.OFFSET  a piece of stream 1 or 2, which starts at that offset
#   stop           made to ask for its end
#
# Given: tag, name, id.
# shellcheck shell=sh disable=SC2034,SC2154

jobs=$HOME/.ssh-mcp/$name
folder=$jobs/$id
user_locale=${LC_ALL-}
export LC_ALL=C
unset TMOUT

# A line to the client, which output cannot forge because it does not know the tag.
mark() { printf '\036%s %s\n' "$tag" "$*"; }

# The client chooses when we exit, since an exit at the wrong moment crashes Dropbear.
leave() {
    mark over
    while read -r _; do :; done
    exit
}

find_boot() {
    read -r boot </proc/sys/kernel/random/boot_id || boot=$(sysctl -n kern.boottime)
}

# Tells a live process from any other that had or will have its id.
birth() {
    if read -r stat <"/proc/$1/stat"; then
        # shellcheck disable=SC2086
        set -- ${stat##*") "}
        [ "$1" = Z ] || echo "$boot ${20}"
    else
        TZ=UTC ps -o lstart= -p "$1"
    fi
}

# Nothing is read, written or removed in a folder that another account could have put there.
# Every sh knows -O, though POSIX lacks it.
# shellcheck disable=SC3067
is_ours() { [ -d "$1" ] && [ -O "$1" ] && [ ! -L "$1" ]; }

# The folder above may be a link of the user's, to another disk.
has_our_jobs() { is_ours "${jobs%/*}/." && is_ours "$jobs"; }

enter_job() { has_our_jobs && is_ours "$jobs/$1" && cd "$jobs/$1" || return; }

send_state() {
    if { read -r watcher && IFS= read -r born && IFS= read -r title; } <about; then
        mark title "$title"
        if [ "$born" ] && [ "$born" = "$(birth "$watcher")" ]; then
            mark running
        elif [ -e /proc/self/stat ]; then
            case $born in "$boot "*) mark cause killed ;; ?*) mark cause restart ;; esac
        fi
    fi
    read -r line <details && mark details "$line"
    while read -r line; do [ -z "$line" ] || mark "$line"; done <notes
}

describe() (enter_job "$id" && send_state)

ask_to_stop() (enter_job "$id" && true >stop)

# STREAM FROM TO, out of the files in $sizes.
send_range() {
    stream=$1 from=$2 to=$3
    # shellcheck disable=SC2086
    set -- $sizes
    while [ $# -gt 1 ]; do
        case $2 in "$stream".*)
            at=${2#*.}
            first=$((from > at ? from : at)) last=$((to < at + $1 ? to : at + $1))
            if [ $first -lt $last ]; then
                mark data "$stream" $first
                tail -c +$((first - at + 1)) "$2" | head -c $((last - first))
            fi
            ;;
        esac
        shift 2
    done
}

# STREAM FROM HEAD TAIL: what is new, less its middle if there is much. Where the `whole` output is
# wanted, the job waits for us to remove the pieces that the client has got.
send_new() {
    total=0
    for word in $sizes; do
        case $word in "$1".*)
            end=$((${word#*.} + bytes)) total=$((end > total ? end : total))
            [ "$whole" ] && [ $end -lt "$2" ] && rm -f "$word"
            ;;
        esac
        bytes=$word
    done
    cut=$(($2 + $3))
    send_range "$1" "$2" $((cut < total ? cut : total))
    send_range "$1" $((total - $4 > cut ? total - $4 : cut)) "$total"
}

# FROM HEAD for each stream, then TAIL. The state comes first, so an end means that all is there.
report() (
    if enter_job "$id"; then
        send_state
        sizes=$(wc -c [12].*)
        send_new 1 "$1" "$2" "$5"
        send_new 2 "$3" "$4" "$5"
    else
        mark missing
    fi
    mark reported
)

# Only the kinds of file that we make, in a folder with a name that we give.
remove_job() (
    case $1 in *[!0-9a-f]*) return ;; ????????????) enter_job "$1" || return ;; *) return ;; esac
    pieces=
    for file in [12].*; do case ${file#?.} in *[!0-9]*) ;; ?*) pieces="$pieces $file" ;; esac; done
    # shellcheck disable=SC2086
    rm -f about details notes stop $pieces && cd .. && rmdir "$1"
)

# A running job touches its folder every hour.
remove_old_jobs() {
    find "$jobs" -mindepth 1 -maxdepth 1 -mtime +6 | while read -r old; do remove_job "${old##*/}"; done
}

list_jobs() {
    read -r up _ </proc/uptime && mark uptime "${up%.*}"
    remove_old_jobs
    # shellcheck disable=SC2045
    for job in $(ls -t "$jobs"); do
        enter_job "$job" && [ -e about ] && mark job "$job" && send_state
    done
}

# A command starts only if it makes its folder, so whoever makes it first settles the matter.
# After a restart the folder may have been lost, and then nothing is proved.
call_off() {
    [ "$boot" = "$1" ] && has_our_jobs && mkdir -m 700 "$folder" && mark unstarted &&
        echo unstarted >"$folder/notes"
}

exec 5>&2 2>/dev/null
find_boot
# On both streams, since either may arrive first. What comes before it is a login file's noise.
mark hello "$boot" >&5
mark hello "$boot" || exit
