# Runs one command, after the other three scripts. Its output goes to the job's files, or if `direct`
# is set, to the channel. One process, `watch`, hears of all that happens and holds the timeout:
#
#   the client's orders, the clock, the command's start and end | watch
#
# Given: script, variables, title, details, limit, size (of stdin), password, direct, least_free,
# whole, most.
# Descriptors: 3, 4 and 5 are the channel, 6 and 7 the command's streams, 8 the way to `watch`.
# shellcheck shell=sh disable=SC2034,SC2154

# A shell that cannot fork exits, unless it is under `command eval`. It cannot sleep then either.
# This gives up after about a minute.
patiently() {
    tries=0
    until command eval "$*; :"; do
        [ $((tries += 1)) -lt 300 ] || return 1
        spins=0
        while [ $((spins += 1)) -lt 100000 ]; do :; done
    done
}

refuse() {
    mark refused "$1"
    leave
}

# All of it comes first, so that a cut link cannot feed the command half. It is a format for printf,
# because a variable cannot hold NUL and a file would put sudo's password on the disk.
read_input() {
    input=$(head -c "$size")
    [ ${#input} = "$size" ] || exit
    [ "$size" -lt 100000 ] || [ "$(command -v printf)" = printf ] || refuse long-input
}

# The files take at most a tenth of the free space.
make_folder() {
    command -v dd >/dev/null && [ -d "$HOME" ] || return
    [ -d "$jobs" ] || (umask 077 && mkdir -p "${jobs%/*}" && is_ours "${jobs%/*}/." && mkdir "$jobs")
    has_our_jobs || return
    free=$(df -Pk "$jobs" | awk '{ for (n = 2; n <= NF; n++) if ($n ~ /%$/) kb = $(n - 1) } END { print kb }')
    [ "${free:=999999}" -ge "$least_free" ] || return
    piece=$((free < 262144 ? free * 8 : 2097152))
    mkdir -m 700 "$folder" && echo >"$folder/notes" && printf '%s\n' "$details" >"$folder/details"
}

# Only on the client's word, since the folder is what lets it prove that a command has not run.
do_without_files() {
    mark no-room
    read -r direct && [ "$direct" = direct ] || exit
}

# Only dd stops after so many bytes with none held back or lost. Each run of it gets a new file,
# because uutils' dd empties a file that it should append to.
fill_piece() {
    dd bs=$((piece / 512)) count=512 >"$stream.$at"
    failed=$?
}

measure_piece() { stored=$(wc -c <"$stream.$at"); }

# The client removes each piece that it has got. It has ten minutes to come back after a cut.
await_reader() {
    naps=0
    while [ "$whole" ] && [ -e "$1" ] && [ ! -e "$folder/stop" ]; do
        if [ $((naps += 1)) -lt 50 ]; then patiently nap 0.02; else patiently nap 1; fi
        [ $naps -lt 650 ] || whole=
    done
}

# Stores the start and the end of a stream.
store() {
    stream=$folder/$1 at=0 start=0 failures=0
    set --
    while [ $failures -lt 1000 ] && true >"$stream.$at" && patiently fill_piece; do
        patiently measure_piece
        stored=$((${stored:-0}))
        [ "$failed" != 1 ] || echo full >&8
        [ "$failed$stored" != 00 ] || return
        [ "$stored" != 0 ] || { failures=$((failures + 1)) && continue; }
        failures=0
        # A file also takes a block of its own. The arguments are the files that may go.
        if [ "$start" -lt "$piece" ]; then start=$((start + stored + 4096)); else set -- "$@" "$at"; fi
        at=$((at + stored))
        while [ $# -gt 1 ] && [ $((at - $2 + $# * 4096)) -gt "$piece" ]; do
            await_reader "$stream.$1"
            patiently rm -f "\$stream.$1"
            shift
        done
    done
    echo full >&8
}

# This never stops reading, so the command never meets SIGPIPE.
keep_stream() {
    exec 4>&- 5>&-
    umask 077
    if [ "$direct" ]; then patiently cat; else store "$1"; fi
    exec cat >/dev/null
}

# In a process group of its own, so that `kill 0` spares us. Never with `&`, which ignores SIGINT.
run_command() {
    exec 4>&- 5>&- 8>&-
    # shellcheck disable=SC2059
    { [ -z "$size" ] || { printf "$input" 6>&- 7>&- & }; } | (
        trap - HUP PIPE TERM
        if [ "$user_locale" ]; then LC_ALL=$user_locale; else unset LC_ALL; fi
        setsid=$(command -v setsid) || set -m
        shell=$(command -v sh)
        export SSH_MCP_JOB="$id" PATH="$known_path"
        eval "export $variables"
        $setsid "$shell" -c "echo pid \$\$; exec >&6 2>&7 6>&- 7>&-; $script" sh
        exit
    )
    echo exit $?
    tag=$id
    mark end >&6
    mark end >&7
}

tick() {
    trap 'kill -9 $!; wait; exit' USR1
    failures=0
    while [ $failures -lt 100 ] && patiently 'sleep 1 & :'; do
        if wait $!; then failures=0 && echo tick || exit; else failures=$((failures + 1)); fi
    done
    echo starved
}

send_events() {
    exec 8>&1
    { while read -r order; do echo "$order"; done; echo bye; } <&3 4>&- 5>&- &
    exec 3<&-
    [ "$direct" ] || exec 4>/dev/null 5>&4
    tick 4>&- 5>&- &
    { run_command 6>&1 >&8 | keep_stream 1 >&4; } 7>&1 | keep_stream 2 >&5
    kill -USR1 $!
    echo closed
    wait
}

# To the client too, in case the disk is full.
note() {
    [ "$direct" ] || echo "$*" >>"$folder/notes"
    mark "$*"
}

send_result() { [ "$direct$gone" ] || patiently report 0 "$most" 0 "$most" "$most"; }

on_tick() {
    [ $((age += 1)) = "$limit" ] && [ -z "$status" ] && wanted=timeout
    [ -e "$folder/stop" ] && [ -z "$why" ] && wanted=stop
    [ $((age % 3600)) = 0 ] && patiently touch -c "\$folder"
    [ -z "$status" ] || [ "$lingers" ] || patiently check_leftovers
}

# It has ended and its streams are open. They are given a while if nothing is seen to hold them.
check_leftovers() {
    if [ "$(family "$group $(carrying_our_id)")" ] || [ $((since_end += 1)) = 10 ]; then
        lingers=1
        note lingering
        send_result
    fi
}

watch() {
    exec 3<&- 4>&- 5>&-
    umask 077
    pid='' status='' why='' wanted='' closed='' gone='' full='' lingers='' age=0 since_end=0
    read -r me _ </proc/self/stat || me=$(exec sh -c 'echo $PPID')
    [ "$direct" ] || { echo "$me" && birth "$me" && printf '%s\n' "$title"; } >"$folder/about"
    while read -r event value; do
        case $event in
        pid) pid=$value group=$value ;;
        exit) pid='' status=$value && note end "$status${why:+ $why}" ;;
        tick) [ "$closed" ] || on_tick ;;
        full) [ "$full" ] || note full; full=1 ;;
        closed) closed=1; note closed; send_result ;;
        stop) wanted=stop; ask_to_stop ;;
        starved) note starved; wanted=stop ;; # without a clock it would outlive its timeout
        forget) remove_job "$id" ;;
        # The host frees the channel only when its own child has gone.
        bye) gone=1; exec >/dev/null; [ "$closed" ] || kill -9 $$ ;;
        esac
        if [ "$wanted" ] && [ "$pid$status" ]; then
            why=$wanted wanted=
            patiently kill_tree || kill -9 "-$group" "$group"
            note halted "$left"
        fi
    done
}

exec 3<&0 4>&1
[ -z "$size" ] || read_input
use_login_path
[ "$direct" ] || make_folder || do_without_files
trap '' HUP PIPE TERM
mark started
exec </dev/null
send_events | watch
