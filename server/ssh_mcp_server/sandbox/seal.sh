# Runs inside a new sandbox, before it takes a command. Comes after spawn.sh.
# Given: srt_hidden as quoted words, srt_guarded as mountinfo spells paths.

# A hidden folder is an empty tmpfs, which would swallow writes without an error.
eval "find $srt_hidden -maxdepth 0 -type d -fstype tmpfs -empty -exec chmod 0 {} +" 2>/dev/null

# An older sandbox is free to swap a guarded file for a link while we mount it, which would mount
# the link's target, hidden or not. So each must be mounted on itself, in a writable mount.
[ -z "$srt_guarded" ] || guarded=$srt_guarded awk '
    function trim(path) { return path == "/" ? "" : path }
    { above[$1] = $2; source[$1] = $3 trim($4); at[$1] = trim($5); mode[$1] = $6 }
    END {
        for (m in at)
            if (mode[p = above[m]] ~ /^rw/ &&
                source[m] == source[p] substr(at[m], length(at[p]) + 1)) held[at[m]]
        for (n = split(ENVIRON["guarded"], paths, " "); n; n--)
            if (!(paths[n] in held)) {
                print paths[n], "changed while the sandbox was starting; try again"
                exit 1
            }
    }' /proc/self/mountinfo && spawn "$@"
