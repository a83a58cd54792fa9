"""Uploads and downloads of whole folders. `transfer.py` has the order of the work."""
