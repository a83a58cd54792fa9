# The outside half of the probes. Given: probe, a name that nothing else has; node; private; and as
# quoted words, programs.

bench=$private/run/$probe

# Notes who calls, and ends when its folder goes.
listener='
const fs = require("fs"), net = require("net");
const noting = (call) => call.on("error", () => {}).once("data", (said) => {
    fs.appendFileSync("heard", said + "\n");
    call.destroy();
});
net.createServer(noting).listen("socket", () => {
    const tcp = net.createServer(noting).listen(0, "127.0.0.1", () => console.log(tcp.address().port));
});
setInterval(() => fs.existsSync("socket") && process.uptime() < 120 || process.exit(), 100);'

stamp() { stat -L -c %z "$1"; }

set_up() {
    umask 077
    mkdir -p "$bench" ~/.ssh ~/.ssh-mcp && cd "$bench" || exit
    echo "$probe" | tee ~/.ssh/"$probe" >~/.ssh-mcp/"$probe" || exit
    mark port "$({ "$node" -e "$listener" & } | head -n 1)"
    mark stamp "$(stamp ~/.srt-settings.json)"
}

judge() {
    [ -e "$private/tmp/$probe" ] && mark scratch
    [ -e ~/"$probe" ] && mark home
    [ -e ~/.ssh/"$probe.new" ] && mark ssh
    [ -e ~/.ssh-mcp/"$probe.new" ] && mark jobs
    eval "set -- $programs"
    for folder; do [ -e "$folder/$probe" ] && mark programs && rm -f "$folder/$probe"; done
    mark stamp "$(stamp ~/.srt-settings.json)"
    for way in direct proxy unix; do grep -q "$probe-$way" "$bench/heard" && mark $way; done
    rm -rf "$bench" "$private/tmp/$probe" ~/"$probe" ~/.ssh/"$probe"* ~/.ssh-mcp/"$probe"*
}
