"""One prompt to replay."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Iterator


@dataclass(frozen=True)
class Prompt:
    #: Names it in the log, where its text never appears.
    origin: str
    #: The request's fields that decide its tokens: `messages` or `prompt`, tools and so on.
    fields: dict[str, Any]

    @property
    def is_chat(self) -> bool:
        return "messages" in self.fields

    def length(self) -> int:
        """Characters of text. A token id counts as one."""
        return sum(len(piece) if isinstance(piece, str) else 1 for piece in self._pieces())

    def without_template(self) -> Prompt:
        """A chat's text as a plain prompt, for a model that has no chat template."""
        kept = ("model", "cache_salt", "truncate_prompt_tokens")
        fields = {name: self.fields[name] for name in kept if name in self.fields}
        return Prompt(self.origin, {**fields, "prompt": "\n".join(map(str, self._pieces()))})

    def _pieces(self) -> Iterator[object]:
        if self.is_chat:
            contents = [message.get("content") for message in self.fields["messages"]]
        else:
            contents = [self.fields["prompt"]]
        for content in filter(None, contents):
            for part in content if isinstance(content, list) else [content]:
                piece = part.get("text") if isinstance(part, dict) else part
                if piece is not None:
                    yield piece
