"""Decides whether a command may run, without I/O. `verdict.check` is the way in."""

# The rules that refuse a command unless the build lifts them with --permit.
PERMITS = {
    "recursive-remove": "recursive removal of /, a home folder or a system folder",
    "mkfs": "making a file system, which erases what the device held",
    "raw-disk": "writing to a raw disk",
    "fork-bomb": "a function that starts copies of itself without end",
}
