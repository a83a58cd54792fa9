# Reads jobs' files. Nothing here waits, so no channel is held for long.

report_state() {
    { read -r pid && IFS= read -r born && IFS= read -r title; } <about
    # A job describes itself a moment after a flood makes its folder.
    [ -z "$pid" ] || { [ "$born" ] && [ "$born" = "$(birth "$pid")" ]; } && mark running
    while read -r line; do [ -z "$line" ] || mark $line; done <notes
}

# STREAM FROM TO, out of the files listed in $sizes.
send_range() {
    stream=$1 from=$2 to=$3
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

# STREAM FROM HEAD TAIL: what is new, less its middle if there is much.
send_new() {
    total=0
    for word in $sizes; do
        case $word in "$1".*) end=$((${word#*.} + size)) total=$((end > total ? end : total)) ;; esac
        size=$word
    done
    cut=$(($2 + $3))
    send_range "$1" "$2" $((cut < total ? cut : total))
    send_range "$1" $((total - $4 > cut ? total - $4 : cut)) $total
}

open_job() {
    cd "$mcp_dir/$1" || { mark missing; return 1; }
    report_state
    sizes=$(wc -c [12].*)
    :
}

list_jobs() {
    cd "$mcp_dir" && for job in $(ls -t | grep -v '[.]' | head -n 100); do
        [ -e "$job/about" ] && (
            cd "$job" || exit
            mark job "$job"
            report_state
            mark title "$title"
        )
    done
}
