# File operations for hosts with a wrapper or without SFTP. POSIX sh and tools that macOS, FreeBSD
# and busybox have. Every path is absolute, so none is taken for an option.
# Arguments: an id, then steps in shell text. Marks set our output apart from a wrapper's.

export LC_ALL=C
unset BLOCK_SIZE LS_BLOCK_SIZE QUOTING_STYLE CLICOLOR_FORCE
fail() { echo "$1" >&2; exit 1; }

# For each path: where it leads, then its row. The dots keep a name's last newlines.
locate() {
    for path; do
        case $path in "~"*) path=${HOME%/}${path#?} ;; esac
        rest= links=0
        until real=$(cd -P "$path/" 2>/dev/null && pwd -P && echo .); do
            if [ -L "$path" ]; then
                [ $((links += 1)) -le 40 ] || fail "Too many levels of symbolic links"
                target=$(readlink "$path" && echo .) || exit
                case $target in /*) path=${target%??} ;; *) path=${path%/*}/${target%??} ;; esac
            else
                case $path in */*) ;; *) fail "No such file or directory" ;; esac
                rest=/${path##*/}$rest path=${path%/*}
            fi
        done
        real=${real%??}$rest
        printf '%s\0%s\0' "$real" "$(ls -ldn "$real" 2>/dev/null)"
    done
}

part() { exec <"$1" && tail -c "+$2" | head -c "$3"; }
rows() { [ -r "$1" ] || fail "Permission denied"; ls -lA "$1" | head -n "$2"; }

# Arguments: the temporary file, the file.
begin() {
    [ ! -e "$2" ] || [ -w "$2" ] || fail "Permission denied"
    mkdir -p "${1%/*}/" && (umask 077 && set -C && true >"$1")
}
append() { [ -f "$1" ] && cat >>"$1"; }
has_size() { [ $(wc -c <"$1") = "$2" ] || fail "The wrapper did not pass on all of the data"; }
new_mode() { chmod "$(printf %o $(($2 & ~0$(umask))))" "$1" 2>/dev/null || :; }
traits() { ls -ldn "$1" | { read -r mode _ uid gid _ && printf '%.10s %s' "$mode" "$uid:$gid"; }; }

# Arguments: the temporary file, the file, its owner, its mode.
keep_traits() {
    chown "$3" "$1" 2>/dev/null
    chmod "$4" "$1" 2>/dev/null
    [ "$(traits "$1")" = "$(traits "$2")" ] || exit 77
    dd if=/dev/null of="$1" conv=notrunc,fsync 2>/dev/null || :
}

printf '\036%s begin\n' "$1"
eval "$2" && printf '\036%s done\n' "$1"
