"""How cache-trace, in the engine, knows that precache-gate sent a request: by its id."""

#: Stands somewhere in the engine's id of every replayed request, in every release.
REPLAY_MARK = "vpatch-replay"
