"""Starts commands on a host and follows them. docs/architecture.md has the picture."""
