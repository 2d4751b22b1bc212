"""The `cache-trace` patch: one row for each request that ends.

`v0` and `v1` follow requests through their engine's scheduler and fill in a `rows.Record` each.
"""

from __future__ import annotations

from .. import settings

FILE = settings.lookup("VPATCH_CACHE_TRACE")
STDOUT = settings.flag("BI100_CACHE_TRACE")
ENABLED = FILE is not None or STDOUT
RUN = settings.text("VPATCH_TRACE_RUN")
HASHES = ENABLED and settings.flag("VPATCH_TRACE_HASHES", default=True)
