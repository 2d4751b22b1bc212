"""The fields that stand for a request's tokens: its blocks' hashes, and its chunks' fingerprints.

A block's hash covers all that came before it. A chunk's covers only its own tokens, and where a
chunk ends depends only on the last few, so the same text gives the same chunks wherever it stands.
All of this runs on the log's thread, and no step of it is a Python loop over tokens.
"""

from __future__ import annotations

import re
import zlib
from array import array
from base64 import b64encode
from itertools import accumulate
from typing import Any, NamedTuple, Sequence

from .key import HASH_BYTES, Key

TOKEN_BYTES = 4
#: One token in this many may end a chunk. With the shortest length, chunks average 32 tokens.
_END_ODDS = 16
#: A chunk, in a string that has a zero byte for each token that may end one.
_CHUNK = re.compile(rb"(?s).{1,16}[^\0]{0,238}.?")

NO_HASHES = b'"hash_encoding":null,"block_hashes":null,"block_positions":null'
NO_CHUNKS = b'"chunks":null,"chunk_positions":null'


class Text(NamedTuple):
    """A request's tokens, of which the first `computed` have been through the model."""

    tokens: Sequence[int]
    computed: int
    #: The offset, length and identifier of each image or the like, whose tokens are placeholders.
    media: list[tuple[int, int, str]]


class Encoder:
    """Writes those fields, and keeps one hash in `sample`."""

    def __init__(self, key: Key, sample: int) -> None:
        self.key, self.sample = key, sample
        self._last_kept = ((2**64 - 1) // sample).to_bytes(HASH_BYTES, "big")
        noise = key.digests(b"boundary", [bytes([number]) for number in range(256)])
        self._scrambled = bytes(sorted(range(256), key=noise.__getitem__))
        self._may_end = bytes(rank % _END_ODDS for rank in self._scrambled)
        self._factor = int.from_bytes(key.digest(b"factor", b"")[:3], "big") | 0x800001

    def blocks(self, hashes: list[Any]) -> bytes:
        """`hashes` are vLLM's own, as bytes or numbers."""
        if hashes and not isinstance(hashes[0], bytes):
            hashes = [(number % 2**64).to_bytes(HASH_BYTES, "big") for number in hashes]
        if self.key.is_secret:
            hashes = self.key.digests(b"block", hashes)
        else:
            hashes = [one[-HASH_BYTES:] for one in hashes]  # the number in vLLM's KV events
        if self.sample == 1:
            fields = b"base64", b64encode(b"".join(hashes)), b"null"
        else:
            kept = self._kept(hashes)
            fields = b"sampled", b64encode(b"".join([hashes[at] for at in kept])), _list(kept)
        return b'"hash_encoding":"%s:8","block_hashes":"%s","block_positions":%s' % fields

    def chunks(self, text: Text, adapter: str | None, salt: str | None) -> bytes:
        """vLLM shares no block between adapters or salts, so neither do fingerprints match."""
        tokens = array("i", text.tokens)
        for offset, length, identifier in text.media:
            mark = ~(zlib.crc32(identifier.encode()) >> 1)
            tokens[offset : offset + length] = array("i", [mark]) * length
        data = tokens.tobytes()[: text.computed * TOKEN_BYTES]
        lengths = bytes(map(len, _CHUNK.findall(self._possible_ends(data))))
        starts = [0, *accumulate(lengths)]
        pieces = [data[a * TOKEN_BYTES : b * TOKEN_BYTES] for a, b in zip(starts, starts[1:])]
        scope = self.key.digest(b"scope", ascii((adapter, salt or None)).encode())
        hashes, positions = self.key.digests(b"chunk", pieces, scope), b"null"
        if self.sample > 1:
            kept = self._kept(hashes)
            hashes, lengths = [hashes[at] for at in kept], bytes([lengths[at] for at in kept])
            positions = _list([starts[at] for at in kept])
        records = bytearray().join(hashes)
        records[HASH_BYTES - 1 :: HASH_BYTES] = lengths
        return b'"chunks":"%s","chunk_positions":%s' % (b64encode(records), positions)

    def _possible_ends(self, data: bytes) -> bytes:
        """A keyed rolling hash. One long multiplication mixes each token with those before it."""
        low_bytes = data[::TOKEN_BYTES].translate(self._scrambled)
        mixed = int.from_bytes(low_bytes, "little") * self._factor
        size = len(low_bytes)
        return mixed.to_bytes(size + 3, "little")[:size].translate(self._may_end)

    def _kept(self, hashes: list[bytes]) -> list[int]:
        """The choice goes by the keyed hash, so a position tells nothing without the key."""
        last = self._last_kept
        return [index for index, one in enumerate(hashes) if one <= last]


def _list(numbers: list[int]) -> bytes:
    return b"[%s]" % ",".join(map(str, numbers)).encode()
