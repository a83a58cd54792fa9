"""Records what jobs change in the folders of the `track` setting. Only such bundles send this.

recorder.py is the way in. It has the folders scanned (scan.py) before and after a job, and
spans.py turns the difference into a change, which archive.py stores. undoable.py says what of
it may be put back, and restore.py does that.
"""
