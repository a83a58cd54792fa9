# Finds a Python and gives it first_stage.py. Given: first_stage, name, supervisor.
# shellcheck shell=sh disable=SC2154

try() {
    [ -x "$1" ] || return
    # On a Mac without the developer tools, this one only opens a dialog.
    if [ "$1" = /usr/bin/python3 ] && [ -x /usr/bin/xcode-select ]; then
        /usr/bin/xcode-select -p >/dev/null 2>&1 || return
    fi
    # Not by exec: the channel is freed when this shell ends, and the supervisor may outlive it.
    "$1" -I -S -c "$first_stage" "$name" "$supervisor" "${LC_CTYPE-}"
    status=$?
    if [ $status = 0 ] || [ $status -gt 128 ]; then exit; fi
}

# Every folder counts, because the first may hold a broken shim, as pyenv leaves them.
set -f
IFS=:
for folder in $PATH; do try "${folder%/}/python3"; done
try /usr/libexec/platform-python
for folder in $PATH; do try "${folder%/}/python"; done
printf '\n\036{"kind":"no-python"}\n'
