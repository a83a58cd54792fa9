# Puts the launcher's command shell in a sandbox of its own. Comes after watch.sh.
# Given: srt_program, srt_path, srt_settings, srt_basis, srt_seal, and as quoted words srt_denied.

# A sandbox hides a file by mounting over it, which holds only while that same file is there.
mounts() { eval "stat -L -c '%i %z' $srt_denied"; }

# Without its id, a mark is the same in every script.
is_as_checked() { [ "$(mcp_id=; basis)" = "$srt_basis" ]; }

{ is_as_checked && srt_mounts=$(mounts; echo .) || srt_mounts=; } 2>/dev/null

is_fresh() {
    [ "$srt_mounts" ] || return
    [ -z "$mcp_spare" ] || { is_as_checked && [ "$(mounts; echo .)" = "$srt_mounts" ]; }
}

# srt reads the policy that we checked from a pipe, so no file can stand in for it.
enclose() {
    # Waits for `control`, so that it can report a stale policy before the launcher ends.
    [ "$srt_mounts" ] && cd "$srt_private/run" || { cat >/dev/null; exit 1; }
    mcp_naps=0 # seal.sh has waited inside
    unset SSH_CLIENT SSH2_CLIENT NODE_OPTIONS
    export PATH="$srt_path:$PATH" TMPDIR="$srt_private/run" CLAUDE_CODE_TMPDIR="$srt_private/tmp"
    spawn "$srt_program" --settings /dev/fd/5 -- sh -c "$srt_seal" sh "$@" 5<<EOF
$srt_settings
EOF
}
