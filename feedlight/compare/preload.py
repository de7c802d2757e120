"""Imports that the fork server runs once for all workers.

The imported objects are frozen, because garbage collection would copy their pages into each fork.
"""

from feedlight.utilities.imports import freeze_gc_after_imports

with freeze_gc_after_imports():
    import feedlight.compare.worker  # noqa: F401
