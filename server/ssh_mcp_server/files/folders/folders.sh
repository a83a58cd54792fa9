# shellcheck shell=sh disable=SC2016,SC2154 # inner shells expand for themselves; see files.sh
# Operations on many files at once. This follows files.sh in the same shell.
# Names come on stdin, and lie in the folder that is the first argument.
# Each starts with ./ and ends with a NUL.

unset TAR_OPTIONS
export COPYFILE_DISABLE=1 # or macOS adds a ._ file for each file with attributes

for program in find stat tar xargs; do
    command -v $program >/dev/null || fail "To copy folders, the host needs $program" "$LACKS_TOOLS"
done

enter() { cd -P "$1/" || exit; }

# A row ends with two slashes, which no path holds.
choose_format() {
    if stat -c %f / >/dev/null 2>&1; then
        option=-c format='%f %s %Y %i %n//'
    elif stat -f %Xp / >/dev/null 2>&1; then
        option=-f format='%Xp %z %m %i %N//'
    else
        fail "To copy folders, the host needs a stat that takes a format" "$LACKS_TOOLS"
    fi
}

# Prints at most so many lines of rows, then a NUL and any complaints.
walk() {
    enter "$1"
    choose_format
    { said=$({ find . -exec stat "$option" "$format" {} + | head -n "$2" >&4; } 2>&1); } 4>&1
    printf '\0%s' "$said"
}

# What is missing or unreadable is left out of these answers.
look() {
    choose_format
    xargs -0 true </dev/null || fail "To copy folders, the host needs xargs -0" "$LACKS_TOOLS"
    if cd -P "$1/"; then xargs -0 stat "$option" "$format" || :; fi
}
targets() { enter "$1" && xargs -0 sh -c 'for link; do readlink "$link"; printf "\0"; done' sh; }
pack() { enter "$1"; verdict xargs -0 tar -cf -; }
digests() {
    enter "$1"
    for program in sha256sum 'shasum -a 256' 'sha256 -r'; do
        command -v "${program%% *}" >/dev/null && break
    done
    # shellcheck disable=SC2086 # it has options
    xargs -0 $program || :
}

# As for any new file, the owner is the account and the umask applies.
# Of tar's complaints, the first tells the cause and the rest follow from it.
unpack() {
    said=$(tar --no-same-permissions -xo "$@" -f - 2>&1) ||
        fail "$(printf '%s\n' "$said" | sed '/time stamp/d; s/^tar: //; q')"
}

# Unpacks numbered files into a new private folder, `parcels`.
# Arguments: a file beside which there may be room, and kilobytes needed.
receive() {
    find_room "$1" "$2" || find_room "$1" 0 || fail "There is no writable folder for a backup"
    parcels=$(mktemp -d "$folder/.ssh-mcp-XXXXXX") || exit
    trap '' HUP INT PIPE TERM
    trap 'rm -f "$parcels"/[0-9]*; rmdir "$parcels"' EXIT
    unpack -C "$parcels"
}

# Writes a numbered file as a single write does, and prints its remarks.
# Arguments: the number, the file, the start of a temporary name, kilobytes needed, then as `commit`.
put() {
    (
        stage "$2" "$3" "$4" 666 && append <"$parcels/$1" && shift 4 && commit "$@" && print_remarks
    ) || fail "($2)" $?
    touch -c -r "$parcels/$1" "$2" 2>/dev/null || : # only its owner may
}

relink() { [ -L "$2" ] || fail "$2 is no longer a link"; rm -f "$2" && ln -s -- "$1" "$2"; }
set_time() { TZ=UTC0 touch -c -t "$1" "$2" 2>/dev/null || :; }
