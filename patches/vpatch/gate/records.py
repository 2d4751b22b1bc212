"""The forms that a dataset's record may take, and the request that each stands for."""

from __future__ import annotations

from typing import Any

# What decides a request's tokens or where they are cached. Anything else in a record is a sampling
# option, which the replay sets itself, or a dataset's own column, which old releases refuse.
_COMMON_FIELDS = (
    "model",
    "add_special_tokens",
    "cache_salt",
    "truncate_prompt_tokens",
    "truncation_side",
)
_COMPLETION_FIELDS = ("prompt", *_COMMON_FIELDS)
_CHAT_FIELDS = (
    "messages",
    "tools",
    "tool_choice",
    "documents",
    "chat_template",
    "chat_template_kwargs",
    "add_generation_prompt",
    "continue_final_message",
    "reasoning_effort",
    "media_io_kwargs",
    "mm_processor_kwargs",
    *_COMMON_FIELDS,
)


class Malformed(ValueError):
    """A record of no known form. The message quotes nothing from it."""


def request_fields(record: object) -> dict[str, Any] | None:
    """The fields to send, or `None` for a ShareGPT conversation that is too short to use."""
    if not isinstance(record, dict):
        raise Malformed("it is not a JSON object")
    # Exports from tables write null for a column that a record lacks.
    record = {name: value for name, value in record.items() if value is not None}
    if "conversations" in record:
        return _sharegpt(record["conversations"])
    if isinstance(record.get("body"), dict):  # a line of an OpenAI batch
        return request_fields(record["body"])
    if isinstance(record.get("extra_body"), dict):  # the OpenAI client's keyword arguments
        return request_fields({**record.pop("extra_body"), **record})
    if "messages" in record:
        return _chat(record)
    if "prompt" in record:
        return _completion(record)
    raise Malformed('it has no "conversations", "messages" or "prompt"')


def _sharegpt(turns: object) -> dict[str, Any] | None:
    if not isinstance(turns, list):
        raise Malformed('"conversations" is not a list')
    if len(turns) < 2:
        return None
    if not isinstance(turns[0], dict) or "value" not in turns[0]:
        raise Malformed('its first turn has no "value"')
    text = turns[0]["value"]
    if not text:
        return None
    if not isinstance(text, str):
        raise Malformed('the "value" of its first turn is not text')
    return {"messages": [{"role": "user", "content": text}]}


def _chat(record: dict[str, Any]) -> dict[str, Any]:
    messages = record["messages"]
    if not isinstance(messages, list) or not messages:
        raise Malformed('"messages" is not a list of messages')
    for number, message in enumerate(messages, 1):
        if not isinstance(message, dict) or "role" not in message:
            raise Malformed(f'its message {number} has no "role"')
    fields = {name: record[name] for name in _CHAT_FIELDS if name in record}
    if fields.get("tool_choice") == "required":
        fields["tool_choice"] = _first_tool(fields.get("tools"))
    return fields


def _first_tool(tools: Any) -> dict[str, Any]:
    """The same prompt as "required", whose output vLLM fails to parse when it is cut short."""
    try:
        return {"type": "function", "function": {"name": tools[0]["function"]["name"]}}
    except (LookupError, TypeError):
        raise Malformed('"tool_choice" is "required", but "tools" names no function') from None


def _completion(record: dict[str, Any]) -> dict[str, Any]:
    prompt = record["prompt"]
    if not isinstance(prompt, (str, list)) or not prompt:
        raise Malformed('"prompt" is empty, or is neither text nor a list')
    if isinstance(prompt, list) and isinstance(prompt[0], dict):  # a chat, as trainers save it
        return _chat({**record, "messages": prompt})
    return {name: record[name] for name in _COMPLETION_FIELDS if name in record}
