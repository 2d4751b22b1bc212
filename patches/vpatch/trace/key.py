"""The secret under which hashes are written, so that a guessed prompt cannot be tested."""

from __future__ import annotations

import os
from hashlib import blake2s

from .. import settings

VARIABLE = "VPATCH_TRACE_KEY"
HASH_BYTES = 8
#: A shorter key may be found by trying, since each row has its id.
SAFE_LENGTH = 16


class Key:
    """With no `secret`, anyone can compute the hashes."""

    def __init__(self, secret: str | None) -> None:
        self.is_secret = secret is not None
        self._bytes = blake2s(os.fsencode(secret or "")).digest()
        self.id = self.digest(b"id", b"").hex() if self.is_secret else "none"

    def digest(self, purpose: bytes, data: bytes) -> bytes:
        return blake2s(data, key=self._bytes, person=purpose, digest_size=HASH_BYTES).digest()

    def digests(self, purpose: bytes, items: list[bytes], scope: bytes = b"") -> list[bytes]:
        """Keyed BLAKE2s of each item. Another `scope`, of up to 8 bytes, gives unrelated hashes."""
        start = blake2s(key=self._bytes, person=purpose, salt=scope, digest_size=HASH_BYTES).copy
        digests = []
        for item in items:
            one = start()
            one.update(item)
            digests.append(one.digest())
        return digests


def from_environment() -> Key:
    """Where none is set, a random one goes into the environment, for the engines to inherit."""
    secret = settings.text(VARIABLE)
    if secret is None:
        os.environ[VARIABLE] = secret = os.urandom(32).hex()
    if secret.lower() in settings.SWITCH:
        raise settings.SettingError(VARIABLE, secret, "a secret, or `none`")
    if secret.lower() == "none":
        return Key(None)
    if len(secret) < SAFE_LENGTH:
        settings.logger("log").warning(
            "vllm-patch: %s is short enough to guess; `openssl rand -hex 32` makes one", VARIABLE
        )
    return Key(secret)
