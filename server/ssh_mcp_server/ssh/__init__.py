"""Reaches a host as `ssh` would. Start at `connection`; importing this package loads nothing."""
