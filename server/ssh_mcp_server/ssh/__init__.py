"""Reaches a host as `ssh` would. Start at `host`; importing this package loads nothing."""
