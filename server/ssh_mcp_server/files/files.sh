# shellcheck shell=sh
# File operations on a POSIX host, with tools that GNU, uutils, busybox, macOS and FreeBSD have.
# Every path is absolute, so none is taken for an option. over_shell.py appends the steps to run.

export LC_ALL=C
unset BLOCK_SIZE LS_BLOCK_SIZE QUOTING_STYLE TIME_STYLE CLICOLOR_FORCE
CHANGED=75 DAMAGED=76 LACKS_TOOLS=77

fail() { printf '%s\n' "$1" >&2; exit "${2:-1}"; }
has_size() { [ $(($(wc -c <"$2"))) = "$1" ]; }
flush() { dd if=/dev/null of="$1" conv=notrunc,fsync 2>/dev/null || :; }

hash_input() { sha256sum || shasum -a 256 || sha256; } 2>/dev/null
has_digest() { digest=$(hash_input) && [ "${digest%% *}" = "$1" ]; }

# Prints the home folder.
probe() {
    { head -c 1 && hash_input && command -v mktemp && command -v readlink; } \
        </dev/null >/dev/null ||
        fail "The file tools need head -c, sha256sum, mktemp and readlink" $LACKS_TOOLS
    printf %s "$HOME"
}

# Reading

# Sets `real` to where a path leads. The dots keep a name's last newlines.
resolve() {
    path=$1 rest='' links=0
    until cd -P "$path/" 2>/dev/null; do
        if [ -L "$path" ]; then
            [ $((links += 1)) -le 40 ] || fail "Too many levels of symbolic links"
            target=$(readlink "$path" && echo .) || exit
            case $target in /*) path=${target%??} ;; *) path=${path%/*}/${target%??} ;; esac
        else
            case $path in */*) ;; *) fail "No such file or directory" ;; esac
            rest=/${path##*/}$rest path=${path%/*}
        fi
    done
    real=$PWD$rest
    # This shell may be gone when the file is read.
    case $real/ in
    "/proc/$$/task/$$"/*) real=/proc/thread-self${real#"/proc/$$/task/$$"} ;;
    "/proc/$$"/*) real=/proc/self${real#"/proc/$$"} ;;
    esac
}

# For each path: where it leads, and `d` for a folder or else its row. Sets `first`.
locate() {
    first=
    for given; do
        resolve "$given"
        first=${first:-$real}
        printf '%s\0' "$real"
        if [ -d "$real" ]; then printf d; elif [ -e "$real" ]; then ls -ldn "$real"; fi
        printf '\0'
    done
}

# Each prefetch prints its data, and then a plus sign if all went well.
# A file that claims to be empty is left alone: reading some of those in /proc has effects.
prefetch_start() { if [ -f "$first" ] && [ -s "$first" ]; then verdict head -c "$1" "$first"; fi; }
prefetch_rows() { if [ -d "$first" ]; then verdict rows "$first" "$1"; fi; }
verdict() { if ("$@"); then printf +; else printf %s -; fi; }

part() { exec <"$1" && tail -c "+$2" | head -c "$3"; }

# The first line tells whether names are escaped. A blank last line means that ls complained.
rows() {
    [ -r "$1" ] || fail "Permission denied"
    [ -x "$1" ] || fail "Permission denied: this account may read the folder but not search it"
    if ls -db / >/dev/null 2>&1; then options=-lAb; else options=-lA; fi
    printf '%s\n' $options
    { ls $options "$1" || echo; } | head -n "$2"
}

# Writing

remarks=
remark() { remarks="$remarks$1
"; }
print_remarks() { printf %s "$remarks"; }
print_staged() { printf %s "$staged"; }

# Creates `staged`, which will hold the new content.
# Arguments: the file, the start of the name, kilobytes needed, the mode for a new file.
stage() {
    if [ -e "$1" ]; then
        [ -w "$1" ] || fail "Permission denied, or the disk is read-only"
        find_room "$1" "$3" || find_room "$1" 0 || fail "There is no writable folder for a backup"
        staged=$(mktemp "$folder/$2.XXXXXX") || exit
    else
        staged=${1%/*}/$2.part
        make_folder "${1%/*}/"
        if [ "$4" = 666 ]; then # as `cat >` makes it, so that a default ACL applies
            create_staged "$(umask)"
        else
            create_staged 077
            chmod "$(printf %o $((0$4 & ~0$(umask))))" "$staged" 2>/dev/null
        fi
    fi
}

# uutils' mkdir -p would set the mode of a folder that exists.
make_folder() { [ -d "$1" ] || mkdir -p "$1" || exit; }

# Only the reason of a failure is passed on, since the temporary name means nothing to the caller.
create_staged() {
    said=$({ umask "$1" && set -C && true >"$staged"; } 2>&1) || fail "${said##*: }"
}

# Sets `folder` to the first that is writable and has so many kilobytes free.
find_room() {
    for folder in "${1%/*}" /var/tmp "${TMPDIR:-/tmp}"; do
        [ -w "$folder/" ] || continue
        [ "$2" = 0 ] && return
        df -Pk "$folder/" | { read -r _ && read -r _ _ _ free _ && [ "$free" -ge "$2" ]; } && return
    done 2>/dev/null
    return 1
}

resume() { staged=$1; [ -f "$staged" ] || fail "Its temporary file has disappeared"; }
append() { cat >>"$staged" || { rm -f "$staged"; exit 1; }; }

# Removes what `stage` made, with the same first two arguments.
discard() {
    rm -f "${1%/*}/$2.part" "${1%/*}/$2".* "/var/tmp/$2".* "${TMPDIR:-/tmp}/$2".*
}

# Puts the staged content into the file.
commit() {
    file=$1 stem=$2 size=$3 old_size=$4 old_digest=$5 lock_tries=$6 # the digest may be `any`
    trap '' HUP INT PIPE TERM
    backup='' near_lock='' far_lock=''
    trap 'rm -f "$staged" "$backup" "$near_lock" "$far_lock" 2>/dev/null' EXIT
    exec 3<"$staged"
    has_size "$size" "$staged" || fail "The wrapper did not pass on all of the data"
    # Two clients share at least one of these, unless they differ in both account and sandbox.
    lock "${file%/*}/$stem.lock" && near_lock=${file%/*}/$stem.lock
    lock "/tmp/$stem.tmp-lock" && far_lock=/tmp/$stem.tmp-lock
    for earlier in "${staged%/*}/$stem".old.*; do
        [ -f "$earlier" ] && remark "An earlier write was cut short; its backup is $earlier"
    done
    if [ ! -e "$file" ]; then
        [ "$old_digest" = any ] || exit $CHANGED
        mv -f "$staged" "$file"
    elif true 2>/dev/null >>"$file"; then
        rewrite
    else
        replace_running
    fi
}

# Fails if no lock can be made there. Takes over one that outlasts all tries.
# Anyone can foresee its name, so what is not an empty file is neither opened nor removed.
lock() {
    tries=0 misses=0
    until [ ! -e "$1" ] && [ ! -L "$1" ] && (set -C && true >"$1") 2>/dev/null; do
        is_lock "$1" || [ $((misses += 1)) -lt 3 ] || return 1
        is_lock "$1" || continue
        [ $((tries += 1)) -lt "$lock_tries" ] || return 0
        sleep 0.02 2>/dev/null || { sleep 1 && tries=$((tries + 49)); }
    done
}

is_lock() { [ -f "$1" ] && [ ! -L "$1" ] && [ ! -s "$1" ]; }

rewrite() {
    if true 2>/dev/null <"$file"; then
        backup=$(mktemp "${staged%/*}/$stem.old.XXXXXX") || exit
        exec 4<"$file"
        cat <&4 >"$backup" || exit
        flush "$backup"
    fi
    special=
    [ -u "$file" ] && special=u+s # the kernel clears these on a write
    [ -g "$file" ] && special=${special:+$special,}g+s
    [ "$old_digest" = any ] || has_digest "$old_digest" <"$backup" || exit $CHANGED
    # The size that a file in /proc or /sys claims is not that of its content.
    if [ "$old_digest" != any ] && [ "$size" -ge "$old_size" ] &&
        has_size "$old_size" "$backup"; then
        grow_and_overwrite
    else
        empty_and_fill
    fi
    status=$?
    [ $status = 0 ] || restore
    [ -z "$special" ] || chmod "$special" "$file" 2>/dev/null
    flush "$file"
    return $status
}

# No program starts between this and the first change to the file, so little can slip in.
check_nothing_appended() {
    [ "$old_digest" != any ] || return 0
    if IFS= read -r more <&4 || [ -n "$more" ]; then exit $CHANGED; fi
}

# Whatever another process appends meanwhile lands after the new content.
grow_and_overwrite() {
    check_nothing_appended
    printf "%$((size - old_size))s" '' >>"$file" && cat <&3 1<>"$file"
}

# Appending overwrites nothing that another process adds meanwhile.
empty_and_fill() {
    check_nothing_appended
    true >"$file" || exit
    cat <&3 >>"$file" || return
    if [ "$old_digest" != any ] && [ -s "$file" ] && [ "$(wc -c <"$file")" -gt "$size" ]; then
        remark "Another process added text meanwhile, which may now be at the file's start"
    fi
}

restore() {
    [ -n "$backup" ] || fail "It could not be read, so there is no backup" $DAMAGED
    exec 3<&-
    rm -f "$staged"
    cat "$backup" >"$file" && return
    kept=$backup backup=
    fail "Its old content is in $kept" $DAMAGED
}

# A running program cannot be written to, but a copy with the same metadata can take its place.
replace_running() {
    [ "$old_digest" = any ] || has_digest "$old_digest" <"$file" || exit $CHANGED
    backup=$(mktemp "${file%/*}/.ssh-mcp-XXXXXX") || exit
    cp -af "$file" "$backup" && cat <&3 >"$backup" || exit
    [ "$(metadata "$file")" = "$(metadata "$backup")" ] ||
        fail "It is in use, and replacing it would change its owner, mode or links"
    flush "$backup"
    mv -f "$backup" "$file"
}

# shellcheck disable=SC2012 # stat's options differ between systems
metadata() { ls -ldn "$1" | { read -r mode links uid gid _ && echo "$mode $links $uid $gid"; }; }
