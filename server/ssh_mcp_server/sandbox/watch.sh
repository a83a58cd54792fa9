# Shows whether the host is still as it was when the policy was checked.
# Given: srt_private, srt_depth, and as quoted words srt_watched, srt_listed, srt_roots, srt_pinned.

# Private folders must be ours alone: /tmp is anyone's.
prepare() (
    umask 077
    set -- "$srt_private" "$srt_private/run" "$srt_private/tmp"
    for folder in "$@" ~/.ssh-mcp; do [ -d "$folder" ] || mkdir "$folder"; done
    for folder; do [ -O "$folder" ] && [ ! -L "$folder" ] || mark unusable "$folder"; done
    eval "set -- $srt_pinned"
    for folder; do
        [ -d "$folder" ] || mkdir "$folder"
        [ -d "$folder" ] && [ ! -L "$folder" ] || mark unusable "$folder"
    done
)

# Editors and git run what these hold. srt guards them only near its start folder.
guarded() {
    eval "set -- $srt_roots"
    [ $# = 0 ] || LC_ALL=C find "$@" -maxdepth "$srt_depth" \
        \( -name node_modules -o -name "*$_n*" -o -path "$srt_private" \) -prune -o \
        \( -name .git -o -name .mcp.json -o -name .vscode -o -name .idea -o -name .claude \) \
        -prune ! -type l -print |
        while IFS= read -r found; do
            if [ "${found##*/}" = .git ] && [ -d "$found" ]; then
                [ -f "$found/config" ] || continue
                [ -e "$found/hooks" ] || mkdir "$found/hooks"
                set -- "$found/hooks" "$found/config"
            else
                set -- "$found"
            fi
            for file; do
                [ -w "$file" ] || [ -w "${file%/*}" ] && [ -e "$file" ] && [ ! -L "$file" ] &&
                    mark guarded "$file"
            done
        done
}

basis() {
    prepare
    guarded
    for file in ~/.srt-settings.json?*; do [ -f "$file" ] && mark copy "$file"; done
    mark sum $(cksum <~/.srt-settings.json)
    mark stamp $({
        eval "stat -c '%i %z' $srt_watched"
        eval "stat -c '%i %w' $srt_listed"
    } | cksum)
}
