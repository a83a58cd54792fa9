"""The files that a build renders."""
