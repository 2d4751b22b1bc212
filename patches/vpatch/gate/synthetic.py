"""Made-up prompts, which warm the kernels and give no real request a cache hit."""

from __future__ import annotations

import random

from .config import DEFAULT_LONGEST_TOKENS, Warmup
from .prompt import Prompt

SHORTEST_TOKENS = 16
#: An eighth of the context, up to this, is left for templates that vLLM adds after truncating.
MARGIN_TOKENS = 1024

# Each is one token in common vocabularies.
WORDS = (
    "air bank bird boat book bridge city cloud door field fire fish garden glass gold hand "
    "hill horse house island key king lake light map market moon music night paper rain river "
    "road rock room salt school sea ship snow song star stone street sun table town train tree "
    "wall water wind window wood"
)


def prompts(mode: Warmup, max_model_len: int) -> list[Prompt]:
    """Chats whose lengths in tokens rise geometrically. The same settings give the same chats."""
    room = max_model_len - mode.max_tokens
    longest = max(1, min(mode.longest_tokens, max(room * 7 // 8, room - MARGIN_TOKENS)))
    is_long_one_asked = mode.num_prompts == 1 and mode.longest_tokens != DEFAULT_LONGEST_TOKENS
    shortest = longest if is_long_one_asked else min(SHORTEST_TOKENS, longest)
    steps = max(1, mode.num_prompts - 1)
    rng, words = random.Random(mode.seed), WORDS.split()
    made = []
    for index in range(mode.num_prompts):
        tokens = round(shortest * (longest / shortest) ** (index / steps))
        fields = {
            "messages": [{"role": "user", "content": " ".join(rng.choices(words, k=tokens))}],
            # A word is at least one token, so this makes the length exact with any tokenizer.
            "truncate_prompt_tokens": tokens,
        }
        made.append(Prompt(f"synthetic prompt {index + 1}", fields))
    return made
