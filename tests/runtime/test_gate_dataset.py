"""Which prompts a dataset file gives."""

import gzip
import io
import json
import random

import pytest
from vpatch.gate import config, dataset, jsonstream

TEXTS = ["Zoë's café \u2028 😀", 'a "quoted"\nline', "third"]
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": {}}}]


def chat(text):
    return {"messages": [{"role": "user", "content": text}]}


def sharegpt(text):
    return {"id": "x", "conversations": [{"from": "human", "value": text}, {"value": "reply"}]}


def lines(records, end="\n"):
    return "".join(json.dumps(record, ensure_ascii=False) + end for record in records)


@pytest.fixture
def load(tmp_path, monkeypatch):
    def load(content, **variables):
        path = tmp_path / "data.json"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        for name, value in {"BENCH": 1, "DATASET": path, **variables}.items():
            monkeypatch.setenv(f"PRECACHE_{name}", str(value))
        return dataset.load(config.from_environment().modes[0])

    return load


def texts(prompts):
    return [prompt.fields["messages"][0]["content"] for prompt in prompts]


def shuffled(items, seed=1):
    items = list(items)
    random.Random(seed).shuffle(items)
    return items


FORMS = {
    "sharegpt": sharegpt,
    "request body": lambda text: {**chat(text), "stream": True, "n": 3, "max_tokens": 900},
    "table export": lambda text: {**chat(text), "id": 7, "tools": None, "conversations": None},
    "prompt column beside messages": lambda text: {**chat(text), "prompt": text},
    "trainer's chat": lambda text: {"prompt": chat(text)["messages"], "completion": "reply"},
    "batch": lambda text: {"custom_id": "1", "url": "/v1/chat/completions", "body": chat(text)},
}
FILES = {
    "array": json.dumps,
    "indented array": lambda records: json.dumps(records, indent=2, ensure_ascii=False),
    "trailing comma": lambda records: json.dumps(records)[:-1] + ",\n]",
    "lines": lines,
    "no last newline": lambda records: lines(records)[:-1],
    "blank lines": lambda records: "\n" + lines(records, "\n  \n"),
    "windows": lambda records: "\ufeff" + lines(records, "\r\n"),
    "jq output": lambda records: "\n".join(json.dumps(record, indent=2) for record in records),
    "two arrays joined": lambda records: json.dumps(records[:1]) + json.dumps(records[1:]),
}


@pytest.mark.parametrize("save", FILES.values(), ids=FILES)
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_saved_in_every_way_gives_the_same_requests(load, form, save):
    prompts = load(save([form(text) for text in TEXTS]))
    assert [prompt.fields for prompt in prompts] == [chat(text) for text in shuffled(TEXTS)]


def test_what_shapes_the_prompt_is_kept(load):
    kept = {**chat("hi"), "tools": TOOLS, "tool_choice": "auto", "cache_salt": "s", "model": "m"}
    extra = {"chat_template_kwargs": {"enable_thinking": False}}
    (prompt,) = load(json.dumps({**kept, "temperature": 0.7, "extra_body": extra}))
    assert prompt.fields == {**kept, **extra}


ANTHROPICS_TOOL = {"name": "weather", "input_schema": {}}
RULES = {"role": "system", "content": "rules"}


@pytest.mark.parametrize(
    ("record", "route", "fields"),
    [
        ({**chat("hi"), "system": "rules"}, "/v1/messages", None),
        ({**chat("hi"), "tools": [ANTHROPICS_TOOL]}, "/v1/messages", None),
        (
            {**chat("hi"), "system": "rules", "tools": TOOLS},
            "/v1/chat/completions",
            {"messages": [RULES, *chat("hi")["messages"]], "tools": TOOLS},
        ),
        ({"input": "hi", "instructions": "rules"}, "/v1/responses", None),
        ({"query": "hi", "documents": ["a"]}, "/v1/rerank", None),
        ({"url": "/v1/embeddings", "body": chat("hi")}, "/v1/embeddings", chat("hi")),
        (
            {"url": "https://a.example/llm/score?v=1", "body": {"text_1": "a"}},
            "/v1/score",
            {"text_1": "a"},
        ),
        ({"url": "/sleep", "body": chat("hi")}, "/v1/chat/completions", chat("hi")),
    ],
)
def test_a_record_goes_whole_to_its_own_route(load, caplog, record, route, fields):
    (prompt,) = load(json.dumps(record))
    assert (prompt.route, prompt.fields, caplog.messages) == (route, fields or record, [])


def test_an_unknown_field_is_sent_if_the_record_is_a_request_and_else_named(load, caplog):
    record = {**chat("hi"), "novel": 1, "top_p": 0.5, "kv_transfer_params": {}}
    assert load(json.dumps({"body": record}))[0].options == {"novel": 1, "top_p": 0.5}
    assert not caplog.messages
    assert load(json.dumps(record))[0].options == {"top_p": 0.5}
    assert caplog.messages[0].endswith("taken for columns, and not sent: novel")


def test_a_required_tool_call_becomes_a_named_one(load):
    (prompt,) = load(json.dumps({**chat("hi"), "tools": TOOLS, "tool_choice": "required"}))
    assert prompt.fields["tool_choice"] == {"type": "function", "function": {"name": "weather"}}


@pytest.mark.parametrize("text", ["Once upon", [1, 2, 3]])
def test_a_plain_prompt_stays_one(load, text):
    (prompt,) = load(json.dumps({"prompt": text, "output_tokens": 9}))
    assert (prompt.route, prompt.fields) == ("/v1/completions", {"prompt": text})


def test_usable_records_are_shuffled_and_then_cut(load):
    usable = [f"prompt {number}" for number in range(300)]
    unusable = [sharegpt(""), {"conversations": []}, {"conversations": [{"value": "alone"}]}]
    content = json.dumps([*unusable, *map(sharegpt, usable), *unusable])
    assert texts(load(content)) == shuffled(usable)[:128]
    assert texts(load(content, SEED=7, NUM_PROMPTS=5)) == shuffled(usable, 7)[:5]


def test_the_subset_is_the_longest_of_those_chosen_in_their_order(load):
    usable = ["x" * length for length in range(1, 21)]
    chosen = shuffled(usable)[:10]
    longest = sorted(chosen, key=len)[-3:]
    prompts = load(lines(map(sharegpt, usable)), NUM_PROMPTS=10, SUBSET_N=3)
    assert texts(prompts) == [text for text in chosen if text in longest]


def test_length_counts_the_text_of_every_message_but_no_image(load):
    parts = [{"type": "text", "text": "12345"}, {"type": "image_url", "image_url": {"url": "long"}}]
    messages = [{"role": "system", "content": "123"}, {"role": "user", "content": parts}]
    (prompt,) = load(json.dumps({"messages": [*messages, {"role": "assistant", "content": None}]}))
    assert prompt.length() == 8


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ("secret", "it is not a JSON object"),
        ({"text": "secret"}, 'it has no "conversations", "messages", "prompt" or "input"'),
        ({"url": "/sleep", "body": {"level": "secret"}}, 'it has no "conversations"'),
        ({"instruction": "secret", "input": ""}, '"input" is empty'),
        ({"conversations": "secret"}, '"conversations" is not a list'),
        ({"conversations": [{"content": "secret"}, {}]}, 'its first turn has no "value"'),
        (sharegpt(["secret"]), 'the "value" of its first turn is not text'),
        ({"messages": "secret"}, '"messages" is not a list of messages'),
        ({"messages": [{"content": "secret"}]}, 'its message 1 has no "role"'),
        ({"prompt": 3}, '"prompt" is empty, or is neither text nor a list'),
        ({**chat("secret"), "tool_choice": "required"}, '"tool_choice" is "required", but'),
    ],
)
def test_a_malformed_record_is_named_and_the_rest_are_used(load, caplog, record, cause):
    assert texts(load(lines([chat("good"), record], "\n\n"))) == ["good"]
    assert f"data.json: record 2 (line 3) is left out: {cause}" in caplog.text
    assert "secret" not in caplog.text


def test_many_malformed_records_do_not_flood_the_log(load, caplog):
    caplog.set_level("INFO")
    load(lines([chat("good"), *[{}] * 1000]))
    assert len(caplog.records) == dataset.MALFORMED_TO_NAME + 1
    assert "1001 records, 1 usable, 1000 malformed" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no usable record"),
        ("[]", "has no usable record"),
        ('{"prompt": "a"}\n{"prompt" "b"}\n', "line 2, column 11: Expecting ':' delimiter"),
        ('[{"prompt": "a"}\n {"prompt": "b"}]', "line 2, column 2: Expecting ',' or ']'"),
        ('[{"prompt": "a"},\n', "line 2, column 1: The file ends too soon"),
        ('{"prompt": "a"}\n{"prompt": "cut sho', "line 2, column 12: Unterminated string$"),
        ("version https://git-lfs.example/spec/v1\n", "line 1, column 1: .*Git LFS pointer"),
        ('// mine\n{"prompt": "a"}', "line 1, column 1: .*no comments"),
        ('```json\n{"prompt": "a"}\n```', "line 1, column 1: .*Markdown fence"),
        ("{'prompt': 'a'}", "line 1, column 2: .*plain double quotes"),
        ('{"prompt": "a", "echo": True}', "line 1, column 25: .*lower case"),
        ('{"prompt": "a",}', "line 1, .*comma"),
        ('{"a":' * 100_000, "Nested too deeply"),
        ('{"prompt": "a"}'.encode("utf-16"), "is not UTF-8 text"),
        (gzip.compress(b'{"prompt": "a"}'), "is not UTF-8 text: unpack it"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_an_unreadable_file_is_named_with_its_cause(load, content, message):
    with pytest.raises(dataset.Unreadable, match=f"data.json .*{message}"):
        load(content)


@pytest.mark.parametrize(
    ("path", "message"),
    [("", "PRECACHE_DATASET is not set"), ("absent", "absent: No such file"), (".", "directory")],
)
def test_a_missing_file_is_named(load, path, message):
    with pytest.raises(dataset.Unreadable, match=message):
        load("", DATASET=path)


@pytest.mark.parametrize("chunk", range(1, 40))
def test_a_chunk_may_end_anywhere(monkeypatch, chunk):
    monkeypatch.setattr(jsonstream, "CHUNK_CHARS", chunk)
    values = [chat(TEXTS[0]), 12345.678e-9, {"a": [True, None, -float("inf")]}, "😀" * 9, 10**30]
    text = "[\n" + ",\n".join(map(json.dumps, values)) + "\n]"
    assert list(jsonstream.records(io.StringIO(text))) == list(enumerate(values, 2))


def test_a_fault_is_reported_without_reading_on():
    file = io.StringIO('{"prompt": oops}\n' + lines([chat("x" * 1000)]) * 1000)
    with pytest.raises(jsonstream.InvalidJson, match="line 1, column 12"):
        list(jsonstream.records(file))
    assert file.tell() == jsonstream.CHUNK_CHARS


def test_an_endless_record_is_refused_at_the_limit(monkeypatch):
    monkeypatch.setattr(jsonstream, "MAX_RECORD_CHARS", 900_000)
    file = io.StringIO('{"prompt": "' + "x" * 2_000_000)
    with pytest.raises(jsonstream.InvalidJson, match=r"line 1, .*longer than 900,000 characters"):
        list(jsonstream.records(file))
    assert file.tell() == 900_000
