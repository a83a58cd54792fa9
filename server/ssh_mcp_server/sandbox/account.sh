# Finds srt and what it needs, and reads the policy. Given: srt, and login_path of login.sh.

# NAME FOLDERS
search() {
    IFS=:
    for folder in $2; do
        case $folder in /*) [ -f "$folder/$1" ] && [ -x "$folder/$1" ] && echo "$folder/$1" ;; esac
    done
}

# nvm and fnm put their folders on the PATH of interactive shells only.
folders() {
    printf '%s\n' "$PATH" "$(login_path)"
    ls -dvr ~/.nvm/versions/node/*/bin ~/.config/nvm/versions/node/*/bin \
        ~/.local/share/fnm/node-versions/*/installation/bin
    sed -n "s/^prefix *= *//p" ~/.npmrc | sed "s|^~|$HOME|; s|^\${HOME}|$HOME|; s|\$|/bin|"
    printf '%s\n' ~/.local/bin ~/.npm-global/bin ~/.npm-packages/bin ~/.volta/bin /usr/local/bin
}

cd || exit
folders=$(folders | tr '\n' :)
case $srt in
"~/"*) srt=$HOME/${srt#??} ;;
*/*) ;;
*) srt=$(search "$srt" "$folders" | head -n 1) ;;
esac
mark system "$(uname)"
mark home "$HOME"
mark uid "$(id -u)"
mark tmp "$(cd -P /tmp && pwd)"
mark folders "$folders"
[ -x "$srt" ] && mark srt "$srt" || mark missing srt
search node "${srt%/*}:$folders" | while IFS= read -r node; do
    version=$("$node" --version </dev/null)
    case $version in v[2-9][0-9].*) mark node "$node" && exit 1 ;; esac
done && mark missing node
for program in bwrap socat rg bash which; do
    command -v "$program" >/dev/null || mark missing "$program"
done
if command -v bwrap >/dev/null; then
    said=$(bwrap --unshare-user --unshare-net --ro-bind / / true 2>&1) || mark no-userns $said
    mark apparmor "$(cat /proc/sys/kernel/apparmor_restrict_unprivileged_userns)"
fi
if [ -e .srt-settings.json ]; then
    sum=$(cksum <.srt-settings.json) && mark sum $sum && head -c 65537 .srt-settings.json ||
        mark unreadable
fi
