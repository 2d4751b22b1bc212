"""The forms that a dataset's record may take, and the request that each stands for."""

from __future__ import annotations

from typing import Any

from . import routes
from .prompt import SAMPLING, Prompt

# What decides a request's tokens or where they are cached, by route.
_COMMON = "model add_special_tokens cache_salt truncate_prompt_tokens truncation_side "
_TEMPLATE = (
    "chat_template chat_template_kwargs add_generation_prompt continue_final_message "
    "media_io_kwargs mm_processor_kwargs mm_payload "
)
_CHAT = "messages tools tool_choice documents reasoning_effort parallel_tool_calls "
_MESSAGES = (
    "system messages tools tool_choice thinking output_config chat_template_kwargs mm_payload "
)
_POOLING = (
    "input messages query queries documents items text_1 text_2 data_1 data_2 texts images inputs "
    "input_type instruction task dimensions padding max_tokens_per_query max_tokens_per_doc "
)
_RESPONSES = (
    "input instructions tools tool_choice reasoning text truncation previous_response_id "
    "previous_input_messages "
)
_SHAPING = {
    route: frozenset((_COMMON + names).split())
    for route, names in {
        **dict.fromkeys(routes.ALL, _POOLING + _TEMPLATE),
        routes.CHAT: _CHAT + _TEMPLATE,
        routes.COMPLETIONS: "prompt prompt_embeds suffix mm_payload",
        routes.MESSAGES: _MESSAGES,
        routes.RESPONSES: _RESPONSES + _TEMPLATE,
    }.items()
}
# What the replay decides itself, or what belonged to the request that was saved.
_LENGTHS = "max_tokens max_completion_tokens max_output_tokens min_tokens ignore_eos stop "
_DELIVERY = (
    "stop_sequences stream stream_options store background request_id priority user metadata "
    "kv_transfer_params ec_transfer_params url"
)
_NOT_REPLAYED = frozenset((_LENGTHS + _DELIVERY).split())
_ONLY_CHAT = _SHAPING[routes.CHAT] - _SHAPING[routes.MESSAGES]


class Malformed(ValueError):
    """A record of no known form. The message quotes nothing from it."""


def prompt_of(record: object, origin: str, unsent: set[str]) -> Prompt | None:
    """`None` for a ShareGPT conversation that is too short to use.

    The names of its fields that may be a dataset's own columns are added to `unsent`.
    """
    if not isinstance(record, dict):
        raise Malformed("it is not a JSON object")
    route = routes.named_by(record.get("url"))
    is_request = isinstance(record.get("body"), dict)  # a line of an OpenAI batch
    fields = record["body"] if is_request else record
    if isinstance(fields.get("extra_body"), dict):  # the OpenAI client's keyword arguments
        fields = {**fields["extra_body"], **fields, "extra_body": None}
    # Exports from tables write null for a column that a record lacks.
    fields = {name: value for name, value in fields.items() if value is not None}
    if "conversations" in fields:
        unsent.update(fields.keys() & {"system", "tools"})
        chat = _sharegpt(fields["conversations"])
        return Prompt(origin, chat) if chat else None
    turns = None if "messages" in fields else fields.get("prompt")
    if isinstance(turns, list) and turns and isinstance(turns[0], dict):
        fields["messages"] = fields.pop("prompt")  # a chat, as trainers save it
    route = route or _route_of(fields)
    _check(fields, route)
    if route == routes.MESSAGES and (fields.keys() & _ONLY_CHAT or _has_tool(fields, "function")):
        route, fields = routes.CHAT, Prompt(origin, fields).as_chat().fields
    shaping = {name: value for name, value in fields.items() if name in _SHAPING[route]}
    others = [name for name in fields if name not in shaping and name not in _NOT_REPLAYED]
    options = {name: fields[name] for name in others if is_request or name in SAMPLING}
    unsent.update(name for name in others if name not in options)
    if route == routes.CHAT and shaping.get("tool_choice") == "required":
        shaping["tool_choice"] = _first_tool(shaping.get("tools"))
    return Prompt(origin, shaping, route, options)


def _route_of(fields: dict[str, Any]) -> str:
    if "messages" in fields:
        is_anthropics = "system" in fields or _has_tool(fields, "input_schema")
        return routes.MESSAGES if is_anthropics else routes.CHAT
    by_field = {
        "prompt": routes.COMPLETIONS,
        "prompt_embeds": routes.COMPLETIONS,
        "input": routes.RESPONSES,  # or for a pooling model, embeddings
        "text_1": routes.SCORE,
        "queries": routes.SCORE,
        "query": routes.RERANK,
    }
    for name, route in by_field.items():
        if name in fields:
            return route
    raise Malformed('it has no "conversations", "messages", "prompt" or "input"')


def _check(fields: dict[str, Any], route: str) -> None:
    if route in (routes.CHAT, routes.MESSAGES):
        messages = fields.get("messages")
        if not isinstance(messages, list) or not messages:
            raise Malformed('"messages" is not a list of messages')
        for number, message in enumerate(messages, 1):
            if not isinstance(message, dict) or "role" not in message:
                raise Malformed(f'its message {number} has no "role"')
    name = {routes.COMPLETIONS: "prompt", routes.RESPONSES: "input"}.get(route)
    if name and "prompt_embeds" not in fields:
        text = fields.get(name)
        if not isinstance(text, (str, list)) or not text:
            raise Malformed(f'"{name}" is empty, or is neither text nor a list')


def _has_tool(fields: dict[str, Any], key: str) -> bool:
    tools = fields.get("tools")
    return isinstance(tools, list) and any(isinstance(one, dict) and key in one for one in tools)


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


def _first_tool(tools: Any) -> dict[str, Any]:
    """The same prompt as "required", whose output vLLM fails to parse when it is cut short."""
    try:
        return {"type": "function", "function": {"name": tools[0]["function"]["name"]}}
    except (LookupError, TypeError):
        raise Malformed('"tool_choice" is "required", but "tools" names no function') from None
