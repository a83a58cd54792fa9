# After a lost link: bars that link's launchers from starting, then says whether one had.
# Given: ledger, job. A missing ledger or a reboot proves nothing.

read -r first <"$mcp_dir/$ledger" && true >"$mcp_dir/$ledger.closed" &&
    [ "$first" = "$(boot)" ] && { grep -q "$job" "$mcp_dir/$ledger"; [ $? = 1 ]; } &&
    mark unstarted
