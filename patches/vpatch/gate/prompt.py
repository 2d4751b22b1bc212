"""One prompt to replay, and the forms that it can take."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Iterator

from . import routes

#: Options that make the output follow a grammar.
STRUCTURING = (
    "response_format",
    "structured_outputs",
    "guided_json",
    "guided_regex",
    "guided_choice",
    "guided_grammar",
)
#: Options that choose a path through the sampler.
SAMPLING = (
    "temperature",
    "top_p",
    "top_k",
    "min_p",
    "seed",
    "n",
    "presence_penalty",
    "frequency_penalty",
    "repetition_penalty",
    "logit_bias",
    "bad_words",
    "allowed_token_ids",
    "logprobs",
    "top_logprobs",
    "prompt_logprobs",
    *STRUCTURING,
)
_TEXTS = ("system", "instructions", "prompt", "input", "query", "queries", "text_1", "text_2")


@dataclass(frozen=True)
class Prompt:
    #: Names it in the log, where its text never appears.
    origin: str
    #: The request's fields that decide its tokens: `messages` or `prompt`, tools and so on.
    fields: dict[str, Any]
    route: str = routes.CHAT
    #: The fields that it can do without, such as those for sampling.
    options: dict[str, Any] = field(default_factory=dict)

    def body(self, max_tokens: int) -> dict[str, Any]:
        if self.route not in routes.GENERATING:
            return {**self.options, **self.fields}
        own: dict[str, Any] = {"max_tokens": max_tokens, "stream": False}
        if self.route == routes.RESPONSES:
            own = {"max_output_tokens": max_tokens, "store": False}
        if self.options.keys().isdisjoint(SAMPLING):
            own["temperature"] = 0
        if self.options.keys().isdisjoint(STRUCTURING):  # past a grammar's end, no token is valid
            own["ignore_eos"] = True
        return {**own, **self.options, **self.fields}

    def length(self) -> int:
        """Characters of text. A token id counts as one."""
        return sum(len(piece) if isinstance(piece, str) else 1 for piece in self._pieces())

    def elsewhere(self) -> Prompt | None:
        """Its nearest form, for a server that lacks its route or a chat template."""
        if self.route == routes.MESSAGES:
            return self.as_chat()
        if self.route == routes.CHAT:
            return self.to(routes.COMPLETIONS)
        if self.route in routes.GENERATING:
            return self.to(routes.EMBEDDINGS)
        following = dict(zip(routes.POOLING, routes.POOLING[1:])).get(self.route)
        return self.to(following) if following else None

    def as_chat(self) -> Prompt:
        """Its `system` becomes the first message, as vLLM would make it."""
        fields = dict(self.fields)
        if system := fields.pop("system", None):
            fields["messages"] = [{"role": "system", "content": system}, *fields["messages"]]
        return Prompt(self.origin, fields, routes.CHAT, self.options)

    def to(self, route: str) -> Prompt:
        """Its plain text, for completions or a route of a pooling model."""
        kept = ("model", "cache_salt", "truncate_prompt_tokens", "add_special_tokens")
        fields = {name: self.fields[name] for name in kept if name in self.fields}
        given = [self.fields[name] for name in ("prompt", "input", "text_2") if name in self.fields]
        text = given[0] if given else "\n".join(map(str, self._pieces()))
        if route == routes.SCORE:
            return Prompt(self.origin, {**fields, "text_1": text, "text_2": text}, route)
        if route != routes.COMPLETIONS:
            return Prompt(self.origin, {**fields, "input": text}, route)
        options = {name: self.options[name] for name in SAMPLING if name in self.options}
        count = options.pop("top_logprobs", 0)
        if options.pop("logprobs", False):
            options["logprobs"] = count
        return Prompt(self.origin, {**fields, "prompt": text}, route, options)

    def _pieces(self) -> Iterator[object]:
        contents = [self.fields.get(name) for name in _TEXTS]
        return _texts_in([*contents, self.fields.get("messages")])


def _texts_in(content: Any) -> Iterator[object]:
    if isinstance(content, list):
        for part in content:
            yield from _texts_in(part)
    elif isinstance(content, dict):
        yield from _texts_in(content.get("content") or content.get("text"))
    elif content is not None:
        yield content
