"""Recognises sudo and shells. The client and the supervisor must agree on both."""

import re

NAMES_SUDO = re.compile(rb"\b(?:sudo|doas)\b")
# The programs that ask for a password in order to change the user, by the name that `ps` shows.
ASKERS = {"sudo": "sudo", "sudo.ws": "sudo", "sudo-rs": "sudo", "doas": "doas", "su": "su"}
SHELL = re.compile(r"-?(?:\w*sh|busybox)[\d.]*")


def may_be_shell(reader: str) -> bool:
    """`reader` is the name of the program that reads a terminal, or empty if that is unknown."""
    return not reader or bool(SHELL.fullmatch(reader))
