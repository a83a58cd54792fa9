"""Reads and undoes the changes that a host has recorded under the `track` setting."""
