"""Finds what runs outside the sandbox on this host, which no command may be able to change."""

import os
import re
import sys
from typing import Dict, NamedTuple, Optional

from ..login import LOGIN_FILES
from .account import Account
from .login_scan import LoginScan
from .paths import POLICY, Way, follow, lies_in, links_in, steps
from .policy import PROGRAMS, Policy
from .watch import stamp_of

# Programs outside the sandbox act on these, as on the login's files, so none may be writable.
PLACES = f"""
    {POLICY} ~/.ssh ~/.ssh-mcp ~/.gitconfig ~/.npmrc ~/.forward ~/.xprofile ~/.xsessionrc ~/.vimrc
    ~/.vim ~/.emacs.d ~/.tmux.conf ~/.oh-my-zsh ~/.claude ~/.vscode-server ~/.nvm ~/.volta
    ~/node_modules ~/.node_modules ~/.config/autostart ~/.config/environment.d ~/.config/fish
    ~/.config/git ~/.config/nvim ~/.config/nvm ~/.config/systemd ~/.config/systemd/user
    ~/.config/tmux ~/.local/lib ~/.local/share/applications ~/.local/share/bash-completion
    ~/.local/share/fnm ~/.local/share/ssh-mcp ~/.local/share/systemd
    /boot /etc/cron.d /etc/cron.daily /etc/cron.hourly
    /etc/cron.monthly /etc/cron.weekly /etc/crontab /etc/init.d /etc/ld.so.conf.d
    /etc/ld.so.preload /etc/pam.d /etc/passwd /etc/ssh /etc/sudoers /etc/sudoers.d /etc/systemd
    /lib /lib64 /proc /run/systemd /sys /usr/lib /usr/local/lib /var/spool/cron"""


class Place(NamedTuple):
    path: str
    why: str  # ends the sentence "... lets a command change PATH, which"


class Places:
    def __init__(self, account: Account, policy: Policy) -> None:
        home = account.home
        whole = account.paths(*PLACES.split(), *LOGIN_FILES, f"/run/user/{os.getuid()}/systemd")
        shim = [] if account.package else [os.path.realpath(account.srt)]
        login = LoginScan(home, [*map(os.path.expanduser, LOGIN_FILES), *shim])
        helpers = [p for p in map(policy.get, PROGRAMS) if isinstance(p, str) and "/" in p]
        programs = [account.srt, account.node, sys.executable, *account.folders, *helpers, "~/bin"]
        read = [*account.paths(POLICY, *programs), *login.scripts]

        ways = {path: follow(path) for path in [*whole, *read, *login.named]}
        # Links in the home itself are mostly shortcuts, and those that matter are among PLACES.
        folders = sorted({way.real for way in ways.values()} - {os.path.realpath(home)})
        ways.update((link, follow(link)) for folder in folders for link in links_in(folder))

        why = dict.fromkeys(account.folders, "is searched for programs outside the sandbox")
        why.update((path, f"is used by {file}") for path, file in login.named.items())
        why[os.path.expanduser(POLICY)] = "is the policy"
        self.above: Dict[str, Place] = {}  # by each folder that is or holds one
        self.whole: Dict[str, Place] = {}  # those in which nothing may change either
        for path, way in ways.items():
            self._add(Place(path, why.get(path, "is used outside the sandbox")), way, path in whole)
        libraries = [
            os.path.realpath(os.path.dirname(os.__file__)),
            os.path.normpath(os.path.realpath(account.node) + "/../../lib"),
            *([re.sub("(/node_modules)/.*", r"\1", account.package)] if account.package else []),
        ]
        for path in libraries:
            self._add(Place(path, "holds code of srt, node or Python"), Way(path, [], True), True)

        # This holds until one of `contents` is written to, or one of `names` comes or goes.
        self.contents = sorted({ways[path].real for path in read})
        self.stamp = stamp_of(*self.contents)
        self.names = steps(ways[p] for p in [*read, *(p for p in whole if lies_in(p, home))])

    def reached_from(self, folder: str) -> Optional[Place]:
        """What a command could change if this folder were writable, and must not."""
        around = (place for real, place in self.whole.items() if lies_in(folder, real))
        return self.above.get(folder) or next(around, None)

    def _add(self, place: Place, way: Way, is_whole: bool) -> None:
        if is_whole:
            self.whole.setdefault(way.real, place)
        for step in [way.real, *way.links]:
            while step not in self.above:
                self.above[step] = place
                step = os.path.dirname(step)
