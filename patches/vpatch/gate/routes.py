"""The routes that a prompt may be sent to. A dataset can name no other."""

from __future__ import annotations

CHAT = "/v1/chat/completions"
COMPLETIONS = "/v1/completions"
MESSAGES = "/v1/messages"
RESPONSES = "/v1/responses"
EMBEDDINGS = "/v1/embeddings"
SCORE = "/v1/score"
RERANK = "/v1/rerank"

GENERATING = (CHAT, COMPLETIONS, MESSAGES, RESPONSES)
#: Those of pooling models that take any text, in the order that they are tried.
POOLING = (EMBEDDINGS, "/classify", SCORE, "/pooling")
ALL = (*GENERATING, *POOLING, RERANK, "/v2/rerank", "/v2/embed")
#: Every route, of any release, that gives the model work. The gate can hold them all.
INFERENCE = (
    *ALL,
    "/cohere/v2/chat",
    "/generate",
    "/generative_scoring",
    "/inference/v1/generate",
    "/invocations",
    "/rerank",
    "/score",
    "/v1/audio/transcriptions",
    "/v1/audio/translations",
    "/v1/chat/completions/batch",
    "/v1/decisions",
    "/v1/realtime",
    "/v1/systemone",
)


def named_by(url: object) -> str | None:
    """The route of a saved request, whatever host and prefix it had."""
    path = str(url).partition("?")[0].rstrip("/")
    exact = (route for route in ALL if path.endswith(route))
    bare = (route for route in ALL if route.startswith("/v1/") and path.endswith(route[3:]))
    return next(exact, None) or next(bare, None)
