# Finds the login's PATH, and notices when the login's files change.

# Changes when one of these files does.
checksums() {
    for file; do
        shift
        [ -e "$file" ] && set -- "$@" "$file"
    done
    echo $(cksum /dev/null "$@" 2>&1)
}

# Whether one may have changed since the session's last command began. It starts no process.
touched() {
    for file; do
        [ -e "$file" ] && ! [ "$mcp_dir/${mcp_ledger:-none}" -nt "$file" ] && return
    done
    false
}

# A login that fails, or takes over ten seconds, adds nothing.
login_path() {
    found=$(
        exec 3<&- 4>&- 6>&- 7>&-
        {
            { printf 'echo\nenv\n' | "$SHELL" -l; printf '\nPATH=\n'; } &
            { sleep 10; printf '\nPATH=\n'; } &
        } | sed -n '/^PATH=/{s///p;q;}'
    )
    IFS=:
    for entry in $PATH; do
        case :$found: in *:"$entry":*) ;; *) found=${found:+$found:}$entry ;; esac
    done
    printf %s "$found"
}
