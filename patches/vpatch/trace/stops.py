"""Finds where a stop string ended a request.

V1 looks for stop strings in the front end, which then aborts the request. The engine learns of
that a few tokens late and is not told why, so its own count and reason differ from the response's.
"""

from __future__ import annotations

from typing import Any

#: How far back to look: the engine's lead over the front end, plus the stop string's own length.
WINDOW_TOKENS = 128


def tokens_until_stop(tokenizer: Any, params: Any, output_token_ids: Any) -> int | None:
    """The length of the output up to the token that completes a stop string, if one does."""
    start = max(len(output_token_ids) - WINDOW_TOKENS, 0)
    window = list(output_token_ids[start:])

    def stops_in(count: int) -> int:
        text = tokenizer.decode(window[:count], skip_special_tokens=params.skip_special_tokens)
        return sum(text.count(stop) for stop in params.stop)

    # A stop string does not count until `min_tokens` are out.
    ignored = stops_in(params.min_tokens - start) if params.min_tokens > start else 0
    count = len(window)
    while count and stops_in(count) > ignored:
        count -= 1
    return start + count + 1 if count < len(window) else None
