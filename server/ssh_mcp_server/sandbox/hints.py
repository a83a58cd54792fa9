"""Tells the model when an error is likely the sandbox's doing. srt itself does not say."""

import re

from .plan import Plan

# What programs print, and what it means here.
SIGNS = {
    r"Read-only file system|Device or resource busy|EROFS|EBUSY": (
        "The srt sandbox blocked a write. Writable: {writable}, less what the policy denies and"
        " git's hooks and config"
    ),
    r"\.git/(config|hooks).*(busy|Read-only)|could not (lock|write|set).*config": (
        "Once a repository exists, its config and hooks are locked, since they run outside the"
        " sandbox. Use `git -c name=value ...`, or configure it in the call that creates it. Only"
        " the user can remove it, or set filesystem.allowGitConfig in the policy"
    ),
    r"blocked.by.(network )?allowlist|(CONNECT|[Tt]unnel|[Pp]roxy).{0,60}\b403\b|\b403\b.{0,40}"
    r"(CONNECT|proxy)|Network is unreachable|failure in name resolution|[Cc]ould not resolve|"
    r"EAI_AGAIN|ENETUNREACH|Connection refused|(Failed to|[Cc]ould(n't| not)) connect": (
        "The srt sandbox blocks the network, this host's own ports included. Allowed through its"
        " proxy: {domains}"
    ),
    r"Permission denied|Operation not permitted|no new privileges|EACCES|EPERM": (
        "The srt sandbox may have blocked this: it hides secrets and allows no sudo, raw sockets"
        " or Unix sockets"
    ),
}


def explain(output: str, plan: Plan) -> list[str]:
    facts = {
        "writable": ", ".join([*plan.protection.writable[:10], "$TMPDIR"]),
        "domains": ", ".join(map(str, plan.policy.items("network.allowedDomains")[:10])) or "none",
    }
    hints = [hint.format(**facts) for sign, hint in SIGNS.items() if re.search(sign, output)]
    missing = "\n".join(line for line in output.splitlines() if "No such file" in line)
    if hidden := next((path for path in plan.hidden if path in missing), None):
        hints.append(f"The srt sandbox hides {hidden}")
    return hints
