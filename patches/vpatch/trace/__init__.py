"""The `cache-trace` patch: one row for each request that ends.

`v0` and `v1` follow requests through their engine's scheduler and fill in a `rows.Record` each.
"""

from __future__ import annotations

from .. import settings
from . import info, key

FILE = settings.lookup("VPATCH_CACHE_TRACE")
STDOUT = settings.flag("BI100_CACHE_TRACE")
ENABLED = FILE is not None or STDOUT
RUN = settings.text("VPATCH_TRACE_RUN")
HASHES = ENABLED and settings.flag("VPATCH_TRACE_HASHES", default=True)
SAMPLE = settings.integer("VPATCH_TRACE_SAMPLE", default=1, minimum=1) if ENABLED else 1
# The front end imports this before it starts any engine, so they all get one key.
KEY = key.from_environment() if ENABLED else key.Key(None)
# They are read as the code is imported, since others may be applied while it runs.
PATCHES = info.applied_patches() if ENABLED else None
